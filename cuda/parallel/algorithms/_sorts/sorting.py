"""The kernel behind the sorts and top_k: items in order within their groups, each with what it carries along."""

from typing import Any

from ..._core import modes, types
from ..._core.options import flag
from ..._ir import Emitter, Kernel, Node, Sizes, Value, Walk, zipped
from ..._runtime import Arguments, Call
from .._groups import Cuts, Groups
from .._groups.cuts import is_range
from . import ordering


class Sorting(Kernel):
    """The input is the items, zipped with the values that they carry if there are any.

    Where offsets cut several lines, the kernel sees one sequence: the segments of each line in turn, then all the rest.
    """

    pattern = "sort"
    cuts: Cuts
    loaded: types.Type  # an item as an operator sees it
    order_by: Node | None  # `key`, or `less`
    descending: tuple[bool, ...]  # for each number of a key, or once for `less`
    absolute = False

    def _covered(self, g: Emitter) -> tuple[Value, Value, Value]:
        """The first row of a line's segments, how many they have, and whether those bounds are sound."""
        low, high = self.cuts.offset(g, g.integer(0)), self.cuts.offset(g, self.cuts.groups(g))
        is_sound = is_range(low, high, self.cuts.length(g))
        return g.select(is_sound, low, 0), g.select(is_sound, high - low, 0), is_sound

    def _line_and_row(self, g: Emitter, index: Value) -> tuple[Value, Value]:
        if not self.has_lines:
            return g.integer(0), self.cuts.real_row(g, index)
        (low, covered, _), length = self._covered(g), self.cuts.length(g)
        is_inside = index < (inside := covered * self.cuts.lines(g))
        index, each = g.select(is_inside, index, index - inside), g.select(is_inside, covered, length - covered)
        row = index - (line := index // each) * each + g.select(is_inside, low, low + covered)
        return line, self.cuts.real_row(g, g.select(row < length, row, row - length))

    def real(self, g: Emitter, index: Value) -> Value:
        line, row = self._line_and_row(g, index)
        return line * self.cuts.length(g) + row

    def offset(self, g: Emitter, group: Value) -> Value:
        if not self.has_lines:
            return self.cuts.offset(g, group)
        (low, covered, is_sound), line = self._covered(g), group // g.call(max, self.cuts.groups(g), 1)
        return g.select(is_sound, line * covered + self.cuts.offset(g, group - line * self.cuts.groups(g)) - low, -1)

    def item(self, g: Emitter, index: Value) -> Value:
        return self.input.node.children[0].load(g, self.real(g, index))

    def rank(self, g: Emitter, item: Value, limb: Value) -> Value:
        key = g.call(self.order_by.load(g, limb), g.convert(item, self.loaded)) if self.order_by else item
        return ordering.rank(g, key, limb, self.descending)

    def less(self, g: Emitter, a: Value, b: Value) -> Value:
        assert self.order_by
        a, b = g.convert(a, self.loaded), g.convert(b, self.loaded)
        return g.convert(
            g.call(self.order_by.load(g, g.integer(0)), *((b, a) if self.descending[0] else (a, b))), types.BOOL
        )

    def carry(self, g: Emitter, index: Value) -> Value:
        return g.convert(index, self.kept or types.INT64)

    def index(self, g: Emitter, kept: Value, start: Value) -> Value:
        """From its low bits, which is all that an item carries. Outside all segments a relative index is -1."""
        index = g.convert(kept, types.INT64)
        if not self.has_segments:
            return g.convert(self.carry(g, index - start), types.INT64)
        return self._line_and_row(g, index)[1] if self.absolute else index - start

    def count(self, g: Emitter, group: Value, rank: Value) -> None:
        """Only top_k has ranks that a segment can lack."""


class Order:
    """Checks what is sorted, by what, and in which groups."""

    def __init__(self, call: Call, given: Arguments, x: Node, values: Node | None = None) -> None:
        self.call, self.given, self.sources = call, given, [x, values] if values else [x]
        self.groups = groups = Groups(call, values if values and x.shape is None else x, given, by_line=True)
        self.sizes = Sizes(groups.count, groups.lines * (groups.num_segments if groups.bounds else 1))
        self.index_type = types.INT64 if (groups.count if groups.bounds else groups.length) > 2**32 else types.UINT32
        self.moved = True

    def parts(self, keyword: str = "descending", may_overlap: bool = False) -> dict[str, Any]:
        """Binds the input and the order for the next kernel."""
        call, groups, x, key, less = self.call, self.groups, self.sources[0], self.given.key, self.given.less
        if key and less:
            raise TypeError("key and less cannot both be given")
        for source in self.sources:
            _check_size(types.strong(source.type), f"an item of {source.name}")
        if less and not isinstance(returned := call.returned(less, x.type, x.type), types.Scalar):
            raise TypeError(f"less returns {returned}: expected true or false")
        key_type = None if less else call.returned(key, x.type) if key else types.strong(x.type)
        types.refuse_own_methods(key_type, *ordering.METHODS)
        key_bytes = ordering.key_size(key_type) if key_type else 0
        if key_bytes > ordering.MOST_KEY_BYTES:
            raise ValueError(f"a key takes {key_bytes} bytes, and the limit is {ordering.MOST_KEY_BYTES}: use less=")
        self.moved = not (groups.pack(may_overlap) or groups.has_lines)
        grouping = modes.BY_OFFSETS if groups.bounds else modes.BY_ROWS * (groups.along is not None)
        return {
            "input": call.port(zipped(*self.sources), groups.walk, self.moved),
            "value": types.strong(x.type),
            "loaded": x.type,
            "key_bytes": key_bytes,
            "mode": modes.UNFUSED | modes.BY_LESS * bool(less) | grouping,
            "descending": _directions(keyword, getattr(self.given, keyword), key_type),
            "order_by": (function := key or less) and call.bind(function),
            "cuts": groups.cuts(),
            "has_segments": bool(groups.bounds),
            "has_lines": groups.has_lines,
        }

    def into(self, out: Node, walk: Walk) -> Walk:
        return self.call.into(out, walk, exact=self.groups.along is not None)


def _directions(keyword: str, given: Any, key: Any) -> tuple[bool, ...]:
    if not isinstance(given, tuple):
        return (flag(keyword, given),) * len([*types.scalars(key)])
    if len(given) != len(getattr(key, "fields", ())) or not given:
        raise ValueError(f"{keyword} is {given}, a direction for each field, but the order is by {key or 'less'}")
    return tuple(one for part in zip(given, key.fields, strict=True) for one in _directions(keyword, *part))


def _check_size(type_: types.Type, what: str) -> None:
    types.check_value(type_, what)
    if (size := types.slot_bytes(type_)) > ordering.MOST_ITEM_BYTES:
        raise ValueError(
            f"{what} takes {size} bytes, and a sort's limit is {ordering.MOST_ITEM_BYTES}: use argsort on its key"
        )
