"""argmin and argmax: a reduction over each item paired with its index."""

from typing import Any

from ..._core import types
from ..._core.options import flag, integer, some_axes
from ..._ir import Emitter, Fixed, Value, staged
from ..._ir.derived import Along, Beside, Derived, Length, Masked
from ..._ir.lazy import Position
from ..._runtime import Arguments, Call, algorithm, check_sequence, planner, run
from .._composing import check_mask, positions
from .._groups import Groups
from .._groups.labels import Labels
from .reduction import Reduction, reduction_parts


def _better(g: Emitter, a: Value, b: Value, largest: bool, in_order: bool, may_lack: bool) -> Value:
    """The first of equals wins, and so does the first NaN. An index of -1 stands for no item."""
    (x, i), (y, j) = g.fields(a), g.fields(b)

    def holds(first: Value, second: Value) -> Value:
        return (first >= second if largest else first <= second) | first.differs(first)

    keeps_first = holds(x, y) if in_order else g.select(i < j, holds(x, y), ~holds(y, x))
    return g.select((j < 0) | ((i >= 0) & keeps_first) if may_lack else keeps_first, a, b)


@staged
def _smaller(g: Emitter, a: Value, b: Value) -> Value:
    return _better(g, a, b, False, True, True)


@staged
def _larger(g: Emitter, a: Value, b: Value) -> Value:
    return _better(g, a, b, True, True, True)


@staged
def _index(g: Emitter, pair: Value) -> Value:
    return g.convert(g.fields(pair)[1], types.INT64)


def _pair(g: Emitter, parts: Value) -> Value:
    item, row = g.fields(parts)
    if not g.type_of(item).fields:
        return parts
    item, counts = g.fields(item)
    return g.compound([item, g.select(counts, row, -1)])


def _no_pair(g: Emitter, _: Value) -> tuple[int, int]:
    return 0, -1


class ArgReduction(Reduction):
    largest: bool
    absolute: bool
    is_masked: bool

    def load(self, g: Emitter, index: Value) -> Value:
        return g.convert(_pair(g, g.compound([self.item(g, index), index])), self.value)

    def combine(self, g: Emitter, a: Value, b: Value) -> Value:
        return _better(g, a, b, self.largest, not self.commutative, self.is_masked)

    def finish(self, g: Emitter, group: Value, has_items: Value, total: Value) -> None:
        index = g.fields(total)[1]
        is_found = has_items.differs(0) & (index >= 0) if self.is_masked else has_items.differs(0)
        if self.pattern == "column_reduce" or self.has_lines:
            index = self.cuts.row_of(g, index)
        if self.pattern not in ("reduce", "column_reduce") and not self.absolute:
            index = index - self.offset(
                g, group // self.cuts.inner(g) % self.cuts.groups(g) if self.has_lines else group
            )
        self.out.store(g, group, g.select(is_found, index, -1))


def _as_reduction(call: Call, given: Arguments) -> None:
    """For labels and windows, whose indices are positions along the axis that they cut."""
    x, axis = given.x, integer("axis", 0 if given.axis is None else given.axis)
    shape, count = call.items(given.labels if x.shape is None and given.labels else x, given.num_items, axis)
    axis = some_axes(axis, len(shape))[0]
    length = shape[axis] if shape[1:] else count
    extent = length
    if given.labels:
        groups = Labels(call, given)
        extent, given = groups.count, given.replacing(labels=groups.labels)  # made once, if that has effects
    out = call.index_output(given.out, (*shape[:axis], extent, *shape[axis + 1 :]), length - 1, in_segments=True)
    if given.where:
        check_mask(call, given.where, shape)
    rows = Along(positions(call, length), len(shape) - 1 - axis) if shape[1:] else Position(call, "rows")
    pair = types.Compound("tuple", (types.strong(x.type), types.INT32 if length < 2**31 else types.INT64))
    pairs = Derived(pair, _pair, Beside(Masked(x, given.where) if given.where else x, rows))
    op, init = Fixed(call, "op", _larger if given.largest else _smaller), Derived(pair, _no_pair, Length(call, 0))
    parts = {"x": pairs, "op": op, "init": init, "finish": Fixed(call, "finish", _index), "out": out}
    run(call, "reduce", **vars(given.replacing(**parts, where=None, absolute=None)))


def _set_up(call: Call, given: Arguments) -> None:
    x = given.x
    check_sequence(x)
    if not isinstance(x.type, types.Scalar):
        raise TypeError(f"the items of {x.name} are {x.type}: expected numbers")
    if given.labels or given.window is not None:
        flag("absolute", given.absolute)
        return _as_reduction(call, given)
    groups = Groups(call, x, given, results=given.out)
    if given.where:
        check_mask(call, given.where, groups.shape)
    if not (groups.length or groups.bounds):
        raise ValueError(f"{x.name} is empty{'' if given.axis is None else ' along the axis'}, so it has no extreme")
    results = groups.of_groups(flag("keepdims", given.keepdims))
    out = call.index_output(given.out, results.shape, groups.length - 1, bool(groups.bounds or given.where))
    parts = reduction_parts(call, groups, Masked(x, given.where) if given.where else x, out, results)
    parts["is_masked"] = bool(given.where)
    parts["value"] = types.Compound("tuple", (types.strong(x.type), types.INT64))
    # Columns are read fastest out of order, which costs a comparison of the indices.
    parts["commutative"] = parts["pattern"] == "column_reduce"
    call.launch(ArgReduction(**parts, mode=groups.mode, largest=given.largest, absolute=groups.absolute), groups.sizes)


@algorithm(_set_up, largest=False)
def argmin(
    x: Any,
    *,
    axis: int | tuple[int, ...] | None = None,
    keepdims: bool = False,
    offsets: Any = None,
    labels: Any = None,
    num_segments: int | None = None,
    window: int | None = None,
    where: Any = None,
    absolute: bool = False,
    out: Any = None,
    num_items: int | None = None,
    stream: Any = None,
) -> Any:
    """The index of the first smallest item, or of the first NaN: of all items, along `axis`, or in each segment.

    A segment's index counts from its start, or from the input's with `absolute=True`, and is -1 if it is empty.
    With `labels` or `window` it counts from the start of the axis. The groups and `where` are as in `reduce`.

    >>> par.argmin(np.array([8, 3, 5, 1]), offsets=np.array([0, 3, 3, 4]))
    array([ 1, -1,  0])
    """


@algorithm(_set_up, largest=True)
def argmax(
    x: Any,
    *,
    axis: int | tuple[int, ...] | None = None,
    keepdims: bool = False,
    offsets: Any = None,
    labels: Any = None,
    num_segments: int | None = None,
    window: int | None = None,
    where: Any = None,
    absolute: bool = False,
    out: Any = None,
    num_items: int | None = None,
    stream: Any = None,
) -> Any:
    """The index of the first largest item, or of the first NaN. The rest is as in `argmin`.

    >>> par.argmax(np.array([[1, 9], [7, 7]]), axis=1)
    array([1, 0])
    """


argmin_into = planner("argmin", ("np.array([7, 7, 2]), np.zeros(1, int)", "", "[2]"))
argmax_into = planner("argmax", ("np.array([7, 7, 2]), np.zeros(1, int)", "", "[0]"))
