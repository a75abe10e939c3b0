"""searchsorted: a transform whose function is a binary search."""

import math
from typing import Any

from ..._core import types
from ..._core.shapes import Shape
from ..._core.types import Type
from ..._ir import BAD_OFFSETS, Emitter, Node, Sizes, Value, Walk
from ..._runtime import Arguments, Call, algorithm, planner
from .._composing import Transform
from .._groups import LAST, Cuts, Groups
from .._groups.cuts import is_range
from . import ordering


class Search(Transform):
    value = types.INT64
    ordered: Node
    compared: tuple[Type, Type]  # what the items of `ordered` and those sought become
    cuts: Cuts
    each_at: int | None  # where the state says how many items are sought in each group, if there are groups
    less: Node | None
    right: bool
    absolute: bool

    def load(self, g: Emitter, index: Value) -> Value:
        cuts, zero = self.cuts, g.integer(0)
        line, begin, end = zero if self.each_at is None else index // g.number(self.each_at), zero, cuts.length(g)
        if cuts.bounds:
            line, segment = (line // cuts.groups(g), line % cuts.groups(g)) if self.has_lines else (zero, line)
            begin, end = cuts.offset(g, segment), cuts.end(g, segment)
            g.check(is_range(begin, end, cuts.length(g)), ValueError, BAD_OFFSETS)
        sought = (
            self.item(g, index) if self.less else ordering.common_key(g, self.item(g, index), *reversed(self.compared))
        )

        def precedes(a: Value, b: Value) -> Value:
            if self.less:
                return g.convert(g.call(self.less.load(g, index), a, b), types.BOOL)
            return ordering.precedes(g, a, b)

        def is_past(row: Value) -> Value:
            item = self.ordered.load(g, line * cuts.length(g) + row)
            item = item if self.less else ordering.common_key(g, item, *self.compared)
            return precedes(sought, item) if self.right else ~precedes(item, sought)

        found = g.bisect(begin, end, is_past)
        return found if self.absolute else found - begin


def _by_group(call: Call, groups: Groups, x: Node, shape: Shape) -> tuple[Walk, int]:
    """Visits the items sought in each group together, and says how many those are."""
    rows, axis = groups.shape if groups.along else (groups.length,), groups.cut_axis
    before, after = rows[:axis] + (groups.num_segments,) * bool(groups.bounds), rows[axis + 1 :]
    stop = len(shape) - len(after)
    is_sound = (
        shape[: len(before)] == before
        and shape[stop:] == after
        and (stop >= len(before) if groups.bounds else stop == axis + 1)
    )
    message = (
        f"expected one row for each of the {groups.num_segments} segments"
        if groups.bounds
        else f"it differs from {rows} in more than axis {axis}"
    )
    call.expect(is_sound, f"{x.name} has shape {shape}: {message}")
    order = [*range(axis), *range(stop, len(shape)), *range(axis, stop)]
    return Walk(shape, order if is_sound else None), math.prod(shape[len(before) : stop])


def _set_up(call: Call, given: Arguments) -> None:
    ordered, x, less, right = given.ordered, given.x, given.less, given.side == "right"
    if given.side not in ("left", "right"):
        raise ValueError(f"side is {given.side!r}: expected 'left' or 'right'")
    of_ordered = Arguments(axis=given.axis, offsets=given.offsets, absolute=given.absolute)
    groups = Groups(call, ordered, of_ordered, by_line=True, results=x)
    shape, count = ((), 1) if x.shape is None and given.num_items is None else call.items(x, given.num_items)
    for node in (ordered, x):
        types.check_value(node.type, f"an item of {node.name}")
    pair = (x.type, ordered.type) if right else (ordered.type, x.type)
    if less and not isinstance(returned := call.returned(less, *pair), types.Scalar):
        raise TypeError(f"less returns {returned}: expected true or false")
    walk, each, is_whole = Walk(shape), None, count == math.prod(shape)
    if groups.bounds or groups.along:
        call.expect(is_whole, f"num_items is {count}, but row by row all {math.prod(shape)} items take part")
        walk, each = _by_group(call, groups, x, shape)
    out = call.index_output(given.out, shape if is_whole else (count,), groups.length, bool(groups.bounds))
    kernel = Search(
        input=call.port(x, walk),
        output=call.port(out, call.into(out, walk, count, exact=groups.along is not None)),
        ordered=call.bind(ordered, groups.walk),
        compared=None if less else ordering.compared(ordered, x),
        less=less and call.bind(less),
        cuts=groups.cuts(),
        each_at=None if each is None else call.state.keep(each),
        has_lines=groups.has_lines,
        right=right,
        absolute=groups.absolute,
    )
    call.launch(kernel, Sizes(count))


@algorithm(_set_up)
def searchsorted(
    ordered: Any,
    x: Any,
    side: str = "left",
    *,
    less: Any = None,
    axis: int = LAST,
    offsets: Any = None,
    absolute: bool = False,
    out: Any = None,
    num_items: int | None = None,
    stream: Any = None,
) -> Any:
    """Where each item of `x` would go in the sorted `ordered`: before its equals, or after them with `side="right"`.

    If `ordered` has several axes, each row along `axis` is searched for the same row of `x`. With `offsets`, segment
    `i` is searched for `x[i]`. `less` is the comparison that `ordered` was sorted by.

    >>> par.searchsorted(np.array([1, 3, 3, 7]), np.array([3, 8]), side="right")
    array([3, 4])
    """


searchsorted_into = planner(
    "searchsorted", ("np.array([1, 3, 7]), np.array([7, 7, 2]), np.zeros(3, int)", "", "[2 2 1]")
)
