"""The kernel behind the sorts and top_k: items in order within their groups, each with what it carries along."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from .. import _types as types
from .._call import Call
from .._kernel import BY_LESS, BY_OFFSETS, BY_ROWS, FIRST_ONLY, UNFUSED, Sizes, Stage
from .._layout import Shape
from .._nodes import Node
from .._options import flag, integer, some_axes
from . import _ordering as ordering
from . import _sort_loops as loops
from ._groups import Grouped, Segments, check_one_grouping, position
from ._reduce_loops import count_shares

if TYPE_CHECKING:
    from .._compiler.emitter import Emitter, Value

MOST_MERGED = 2**20  # a longer row fills a GPU by itself, and its radix sort takes fewer passes
ORDER_FAULTS = {  # `bad_order` in operators.cuh
    str((1 << 29) + 1): ["ValueError", "less contradicts itself, as `a < b` does with NaN: the result is not in order"]
}


class Sorting(Grouped):
    """The input is the items, zipped with the values that they carry if there are any."""

    loop = staticmethod(loops.groups)
    order_by: Node | None  # `key`, or `less`
    descending: tuple[bool, ...]  # for each number of a key, or once for `less`
    absolute = False

    @property
    def faults(self) -> dict[str, list[str]]:
        return super().faults | (ORDER_FAULTS if self.mode & BY_LESS else {})

    @property
    def functions(self) -> tuple[str, ...]:  # type: ignore[override]
        optional = ("carry",) * bool(self.kept) + ("offset", "count") * bool(self.offsets)
        return "load", "less" if self.mode & BY_LESS else "rank", "place", *optional

    def item(self, g: Emitter, index: Value) -> Value:
        return self.input.node.children[0].load(g, index)

    def _as_loaded(self, g: Emitter, item: Value) -> Value:
        return g.convert(item, self.input.node.children[0].type)

    def rank(self, g: Emitter, item: Value, limb: Value) -> Value:
        key = g.call(self.order_by.load(g, limb), self._as_loaded(g, item)) if self.order_by else item
        return ordering.rank(g, key, limb, self.descending)

    def less(self, g: Emitter, a: Value, b: Value) -> Value:
        assert self.order_by
        a, b = self._as_loaded(g, a), self._as_loaded(g, b)
        return g.convert(
            g.call(self.order_by.load(g, g.integer(0)), *((b, a) if self.descending[0] else (a, b))), types.BOOL
        )

    def offset(self, g: Emitter, group: Value) -> Value:
        if self.offsets:
            return position(g, self.offsets[0], group)
        return group * (g.call_size("num_items") // g.call(max, g.call_size("num_groups"), 1))

    def carry(self, g: Emitter, index: Value) -> Value:
        return g.convert(index, self.kept)

    def index(self, g: Emitter, kept: Value, start: Value) -> Value:
        """From its low bits, which is all that an item carries. Outside all segments a relative index is -1."""
        relative = g.convert(kept, types.INT64) - start
        if not self.offsets:
            relative = g.convert(g.convert(relative, self.kept), types.INT64)
        return start + relative if self.absolute else relative

    def count(self, g: Emitter, group: Value, rank: Value) -> None:
        """Only top_k has ranks that a segment can lack."""

    def cpu_constants(self) -> dict[str, Any]:
        first_only = {"first_only": bool(self.mode & FIRST_ONLY)}
        if self.mode & BY_LESS:
            return {**first_only, "precedes": loops.by_less, "long_sort": loops.merge_sort}
        return {**first_only, "precedes": loops.by_rank, "long_sort": loops.radix_sort, "key_bytes": self.key_bytes}

    def cpu_plan(self, sizes: Sizes) -> tuple[list[Stage], int]:
        items, groups, ranks, _ = sizes
        sorting = Stage(count_shares(items, groups), 8 * items if groups > 1 else 0, 32 * items + groups * ranks)
        return [Stage(1, items + groups), sorting], 2 * items


class Order:
    """Checks what is sorted, by what, and in which groups."""

    def __init__(
        self, call: Call, x: Node, shape: Shape, count: int, offsets: Node | None, axis: Any, num_segments: Any
    ) -> None:
        self.call, self.x, self.count = call, x, count
        if offsets and axis == -1:
            axis = None
        if call.of_samples and axis is not None:
            shape = call.sample_shape(x, axis)
            self.count = count = math.prod(shape)
        self.shape = shape
        along = None if axis is None else some_axes(integer("axis", axis), max(len(shape), 1))[0]
        self.axis = along if len(shape) > 1 else None
        check_one_grouping(self.axis if not offsets else axis, offsets, num_segments, count, shape)
        self.segments = Segments.of(call, offsets, num_segments) if offsets else None
        self.order = None if self.axis is None else [*(i for i in range(len(shape)) if i != self.axis), self.axis]
        self.length = count if self.axis is None else shape[self.axis]
        rows = 1 if self.axis is None else math.prod(n for i, n in enumerate(shape) if i != self.axis)
        self.groups = self.segments.total if self.segments else rows
        self.index_type = types.INT64 if self.is_longer_than(2**32) else types.SCALARS["uint32"]

    def is_longer_than(self, length: int) -> bool:
        return (self.call.sample_length if self.call.of_samples else self.length) > length

    def result_shape(self, length: int) -> Shape:
        if self.axis is None:
            return (length,)
        return (*self.shape[: self.axis], length, *self.shape[self.axis + 1 :])

    def parts(
        self, key: Node | None, less: Node | None, descending: Any, keyword: str = "descending"
    ) -> dict[str, Any]:
        """Call it after all outputs exist."""
        call, item = self.call, types.strong(self.x.type)
        if key and less:
            raise TypeError("key and less cannot both be given")
        check_size(item, f"an item of {self.x.name}")
        if less and not isinstance(returned := call.returned(less, self.x.type, self.x.type), types.Scalar):
            raise TypeError(f"less returns {returned}: expected true or false")
        key_type = None if less else call.returned(key, self.x.type) if key else item
        types.refuse_own_methods(key_type, *ordering.METHODS)
        key_bytes = ordering.key_size(key_type) if key_type else 0
        if key_bytes > ordering.MOST_KEY_BYTES:
            raise ValueError(f"a key takes {key_bytes} bytes, and the limit is {ordering.MOST_KEY_BYTES}: use less=")
        mode = UNFUSED | BY_LESS * bool(less) | (BY_OFFSETS if self.segments else BY_ROWS * (self.axis is not None))
        function = key or less
        is_by_radix = not (less or self.segments) and (self.axis is None or self.is_longer_than(MOST_MERGED))
        return {
            "algorithm": "sort" if is_by_radix else "merge_sort",
            "value": item,
            "key_bytes": key_bytes,
            "mode": mode,
            "descending": _directions(keyword, descending, key_type),
            "order_by": function and call.bind(function),
            "offsets": self.segments.bind(call) if self.segments else (),
        }

    def out_shape(self, out: Node, shape: Shape) -> Shape:
        return self.call.check_shape(out, shape, exact=self.axis is not None)


def _directions(keyword: str, given: Any, key: types.Type) -> tuple[bool, ...]:
    if not isinstance(given, tuple):
        return (flag(keyword, given),) * len([*types.scalars(key)])
    if len(given) != len(getattr(key, "fields", ())) or not given:
        raise ValueError(f"{keyword} is {given}, a direction for each field, but the order is by {key or 'less'}")
    return tuple(one for part in zip(given, key.fields, strict=True) for one in _directions(keyword, *part))


def check_size(type_: types.Type, what: str) -> None:
    types.check_value(type_, what)
    if (size := types.slot_bytes(type_)) > ordering.MOST_ITEM_BYTES:
        raise ValueError(
            f"{what} takes {size} bytes, and a sort's limit is {ordering.MOST_ITEM_BYTES}: use argsort on its key"
        )
