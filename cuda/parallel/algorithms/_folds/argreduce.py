"""argmin and argmax: a reduction over each item paired with its index."""

from typing import Any

from ..._core import types
from ..._core.options import flag
from ..._ir import Emitter, Value
from ..._runtime import Arguments, Call, algorithm, planner
from .._groups import Groups
from .reduce import Reduction, reduction_parts


class ArgReduction(Reduction):
    largest: bool
    absolute: bool

    def load(self, g: Emitter, index: Value) -> Value:
        return g.convert(g.compound([self.input.node.load(g, index), index]), self.value)

    def combine(self, g: Emitter, a: Value, b: Value) -> Value:
        (x, i), (y, j) = g.fields(a), g.fields(b)

        def holds(first: Value, second: Value) -> Value:
            """The first of equals wins, and so does the first NaN."""
            return (first >= second if self.largest else first <= second) | first.differs(first)

        if self.commutative:
            return g.select(g.select(i < j, holds(x, y), ~holds(y, x)), a, b)
        return g.select(holds(x, y), a, b)

    def finish(self, g: Emitter, group: Value, has_items: Value, total: Value) -> None:
        index = g.fields(total)[1]
        if self.pattern == "column_reduce" or self.has_lines:
            index = self.cuts.row_of(g, index)
        if self.pattern not in ("reduce", "column_reduce") and not self.absolute:
            index = index - self.offset(
                g, group // self.cuts.inner(g) % self.cuts.groups(g) if self.has_lines else group
            )
        self.out.store(g, group, g.select(has_items.differs(0), index, -1))


def _set_up(call: Call, given: Arguments) -> None:
    x = given.x
    groups = Groups(call, x, given, results=given.out)
    if not isinstance(x.type, types.Scalar):
        raise TypeError(f"the items of {x.name} are {x.type}: expected numbers")
    if not (groups.length or groups.bounds):
        raise ValueError(f"{x.name} is empty{'' if given.axis is None else ' along the axis'}, so it has no extreme")
    results = groups.of_groups(flag("keepdims", given.keepdims))
    out = call.index_output(given.out, results.shape, groups.length - 1, bool(groups.bounds))
    parts = reduction_parts(call, groups, x, out, results)
    parts["value"] = parts["total"] = types.Compound("tuple", (types.strong(x.type), types.INT64))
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
    num_segments: int | None = None,
    absolute: bool = False,
    out: Any = None,
    num_items: int | None = None,
    stream: Any = None,
) -> Any:
    """The index of the first smallest item, or of the first NaN: of all items, along `axis`, or in each segment.

    A segment's index counts from its start, or from the input's with `absolute=True`, and is -1 if it is empty.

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
    num_segments: int | None = None,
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
