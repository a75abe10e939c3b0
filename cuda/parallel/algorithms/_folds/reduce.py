"""Reduce: the initial value and the items, combined from left to right."""

from typing import Any

from ..._core.options import flag
from ..._ir import Emitter, Node, Value, Walk
from ..._runtime import Arguments, Call, algorithm, planner
from .._effects import made_once
from .._groups import Cuts, Groups
from .fold import Fold, Folding


class Reduction(Folding):
    def offset(self, g: Emitter, group: Value) -> Value:
        return self.cuts.offset(g, group)

    def end(self, g: Emitter, group: Value) -> Value:
        return self.cuts.end(g, group)


def reduction_parts(call: Call, groups: Groups, source: Node, out: Node, results: Walk) -> dict[str, Any]:
    if groups.is_pair or groups.has_lines:
        pattern = "range_reduce"
    elif groups.along is None and not groups.bounds:
        pattern = "reduce"
    else:
        pattern = "column_reduce" if groups.sizes.inner > 1 else "segmented_reduce"
    long_axes = [axis for axis in results.order or () if results.shape[axis] > 1]
    return {
        "pattern": pattern,
        "input": call.port(source, groups.walk._replace(width=groups.inner * (pattern == "range_reduce"))),
        "out": call.bind(out, call.into(out, results, exact=long_axes != sorted(long_axes))),
        "cuts": Cuts(0, ()) if pattern == "reduce" else groups.cuts(),
        "has_segments": bool(groups.bounds),
        "has_lines": groups.has_lines,
        "reads_before_writing": pattern == "reduce",
        "loads_once": not groups.is_pair,
    }


def _set_up(call: Call, given: Arguments) -> None:
    fold, init = Fold(call, given, given.out), given.init
    groups = Groups(call, given.x, given, keeps_order=not fold.commutes, results=given.out)
    if not (groups.length or groups.bounds or init or (fold.builtin and not fold.builtin.identity_is_extreme)):
        where = "" if given.axis is None else " along the axis"
        raise ValueError(f"{given.x.name} is empty{where}, and the operator has no identity: give an initial value")
    results = groups.of_groups(flag("keepdims", given.keepdims))
    out = fold.output(given.out, results.shape)
    source = made_once(call, fold.source, groups.shape, groups.count) if groups.is_pair else fold.source
    parts = reduction_parts(call, groups, source, out, results)
    lacks_kept_axes = init and len(init.shape or ()) < len(results.shape)
    parts |= fold.parts(groups.count, groups.of_groups() if lacks_kept_axes else results)
    call.launch(Reduction(**parts, mode=fold.mode | groups.mode), groups.sizes)


@algorithm(_set_up)
def reduce(
    x: Any,
    op: Any,
    init: Any = None,
    *,
    axis: int | tuple[int, ...] | None = None,
    keepdims: bool = False,
    offsets: Any = None,
    num_segments: int | None = None,
    out: Any = None,
    dtype: Any = None,
    map: Any = None,
    finish: Any = None,
    num_items: int | None = None,
    commutative: bool = False,
    fastmath: bool = False,
    stream: Any = None,
) -> Any:
    """Combines `init` and the items of `x` from left to right with `op`, which must be associative.

    It does so for all items, along `axis`, or for each segment that `offsets` cut from `axis` or else the first axis.
    The result is an array of `x`'s library, or a tuple of them for tuple items. Its type is `dtype`, or else the common
    type of the items, `init` and `out`, raised to what `op` returns. `map` is applied to each item and `finish` to each
    result. NumPy calls this `ufunc.reduce` and `reduceat`, and CUB `DeviceReduce` and `DeviceSegmentedReduce`.

    >>> par.reduce(np.array([8, 3, 5]), lambda a, b: a if a < b else b)
    array(3)
    >>> par.reduce(np.array([8, 3, 5]), np.add, offsets=np.array([0, 2, 2, 3]))
    array([11,  0,  5])
    """


reduce_into = planner("reduce", ("np.array([7, 7, 2]), np.zeros(1, int)", ", min", "[2]"))
