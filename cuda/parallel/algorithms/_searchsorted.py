"""searchsorted: a transform whose function is a binary search."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from .. import _promotion
from .. import _types as types
from .._algorithm import Plan, one_call
from .._call import Call
from .._kernel import Kernel, Sizes
from .._nodes import Node
from .._options import integer, some_axes
from . import _ordering as ordering
from ._groups import Segments, absolute_flag, position
from ._reduce_loops import BAD_OFFSETS
from ._transform import Transform

if TYPE_CHECKING:
    from .._compiler.emitter import Emitter, Value


def _key(g: Emitter, value: Value, own: Any, other: Any) -> Value:
    """Where uint64 meets a signed integer, both are ordered by sign and then by bits."""
    value = g.convert(value, own)
    if own == other:
        return value
    if isinstance(own, types.Scalar):
        return g.compound([value >= 0, g.convert(value, types.UINT64)])
    return g.compound([_key(g, *parts) for parts in zip(g.fields(value), own.fields, other.fields, strict=True)])


class Search(Transform):
    any_length = False
    value = types.INT64
    ordered: Node
    compared: tuple[types.Type, types.Type]  # what the items of `ordered` and those sought become
    offsets: tuple[Node, ...]
    sizes_at: int  # the length of a row of `ordered`, and then the number of items sought in each
    by_row: bool
    right: bool
    absolute: bool

    def load(self, g: Emitter, index: Value) -> Value:
        length, each = g.state_integer(self.sizes_at), g.state_integer(self.sizes_at + 8)
        row = index // each if self.by_row else g.integer(0)
        begin, end = row * length, row * length + length
        if self.offsets:
            begin, end = position(g, self.offsets[0], row), position(g, self.offsets[0], row + 1)
            g.check((begin >= 0) & (begin <= end) & (end <= length), ValueError, BAD_OFFSETS)
        sought = _key(g, self.item(g, index), *reversed(self.compared))

        def is_past(place: Value) -> Value:
            item = _key(g, self.ordered.load(g, place), *self.compared)
            return ordering.precedes(g, sought, item) if self.right else ~ordering.precedes(g, item, sought)

        found = g.bisect(begin, end, is_past)
        return found if self.absolute else found - begin


def _setup(
    call: Call,
    init: None,
    ordered: Node,
    x: Node,
    out: Node | None,
    offsets: Node | None,
    num_items: Any,
    side: Any,
    axis: Any,
    absolute: Any,
) -> tuple[Kernel, Sizes]:
    if side not in ("left", "right"):
        raise ValueError(f"side is {side!r}: expected 'left' or 'right'")
    rows_shape, length = call.items(ordered, None)
    is_one = x is not None and x.shape is None and num_items is None
    shape, count = ((), 1) if is_one else call.items(x, num_items)
    for node in (ordered, x):
        types.check_value(node.type, f"an item of {node.name}")
        types.refuse_own_methods(node.type, *ordering.METHODS)
    _promotion.check_matches(ordered.type, x.type, x.name)
    compared = (
        _promotion.fieldwise(_promotion.comparable, ordered.type, x.type, x.name),
        _promotion.fieldwise(lambda a, b: _promotion.comparable(b, a), ordered.type, x.type, x.name),
    )
    if ordering.key_size(compared[0]) > ordering.MOST_KEY_BYTES:
        raise ValueError(f"an item of {x.name} is larger than the {ordering.MOST_KEY_BYTES} bytes of a sort's key")

    segments, order, rows = (
        offsets and Segments.of(call, offsets, shape[0] if shape and offsets.shape is None else None),
        None,
        1,
    )
    if segments:
        rows = segments.total
        if integer("axis", axis) != -1:
            raise ValueError("axis and offsets cannot both be given")
        if shape[:1] != (rows,) and not call.of_samples:
            raise ValueError(f"{x.name} has shape {shape}: expected one row for each of the {rows} segments")
    elif len(rows_shape) > 1:
        (along,) = some_axes(integer("axis", axis), len(rows_shape))
        order, length = [*(i for i in range(len(rows_shape)) if i != along), along], rows_shape[along]
        rows = math.prod(rows_shape[i] for i in order[:-1])
        if not call.of_samples and (len(shape) != len(order) or any(shape[i] != rows_shape[i] for i in order[:-1])):
            raise ValueError(f"{x.name} has shape {shape}, which differs from {rows_shape} in more than axis {axis}")
    elif not call.of_samples:
        some_axes(integer("axis", axis), 1)
    is_whole = count == math.prod(shape)
    if not is_whole and (segments or order):
        raise ValueError(f"num_items is {num_items}, but row by row all {math.prod(shape)} items take part")
    out = call.index_output(out, shape if is_whole else (count,), length, bool(segments))
    out_shape = call.check_shape(out, shape, count, exact=order is not None)
    x_order = order if len(shape) == len(rows_shape) else None
    kernel = Search(
        input=call.port(x, shape, x_order),
        output=call.port(out, out_shape, x_order),
        ordered=call.bind(ordered, rows_shape, order),
        compared=compared,
        offsets=segments.bind(call) if segments else (),
        sizes_at=call.keep(length, max(count // max(rows, 1), 1)),
        by_row=bool(segments or order),
        right=side == "right",
        absolute=absolute_flag(absolute, order and axis) and bool(segments),
    )
    return kernel, Sizes(count)


_searchsorted = one_call("searchsorted", _setup, "ordered x out offsets")


def searchsorted(
    ordered: Any,
    x: Any,
    side: str = "left",
    *,
    axis: int = -1,
    offsets: Any = None,
    absolute: bool = False,
    out: Any = None,
    num_items: int | None = None,
    stream: Any = None,
) -> Any:
    """Where each item of `x` would go in the sorted `ordered`: before its equals, or after them with `side="right"`.

    If `ordered` has several axes, each row along `axis` is searched for the same row of `x`. With `offsets`, segment
    `i` is searched for `x[i]`.

    >>> par.searchsorted(np.array([1, 3, 3, 7]), np.array([3, 8]), side="right")
    array([3, 4])
    """
    return _searchsorted.call(stream, out, num_items, (side, axis, absolute), None, None, ordered, x, out, offsets)


class SearchsortedPlan(Plan):
    name, setup, labels = "searchsorted", _setup, ["d_ordered", "d_in", "d_out", "offsets"]

    def __call__(
        self,
        temp_storage: Any,
        d_ordered: Any,
        d_in: Any,
        d_out: Any,
        num_items: int | None = None,
        stream: Any = None,
        offsets: Any = None,
    ) -> int:
        return self._run(temp_storage, stream, num_items, None, d_ordered, d_in, d_out, offsets)


def searchsorted_into(
    d_ordered: Any,
    d_in: Any,
    d_out: Any,
    side: str = "left",
    *,
    axis: int = -1,
    offsets: Any = None,
    absolute: bool = False,
) -> SearchsortedPlan:
    """Plans `searchsorted`. Call it as `plan(temp_storage, d_ordered, d_in, d_out, num_items)`.

    >>> arrays = np.array([1, 3, 7]), np.array([3, 8]), np.empty(2, int)
    >>> plan = par.searchsorted_into(*arrays)
    >>> _ = plan(np.empty(plan(None, *arrays), np.uint8), *arrays)
    >>> arrays[2]
    array([1, 3])
    """
    return SearchsortedPlan((side, axis, absolute), None, (d_ordered, d_in, d_out, offsets), ())
