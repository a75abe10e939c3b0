"""Reduce: the initial value and the items, combined from left to right."""

from typing import Any

import numpy as np

from ..._arguments.libraries import untraced
from ..._core.options import flag
from ..._runtime import Algorithm, Arguments, Call, algorithm, planner
from ..._targets.faults import synchronize
from ..._targets.shapes import ArraySpec
from ...iterators import Iterator
from .._composing import as_node, made_once, on_host
from .._groups import Groups
from .._groups.labels import Labels
from .fold import Fold
from .labels import fits_tables, reduce_by_tables
from .reduction import Reduction, reduction_parts
from .windows import reduce_windows


def _set_up(call: Call, given: Arguments) -> None:
    fold, x, init = Fold(call, given, given.out), given.x, given.init
    if given.labels:
        labels = Labels(call, given)
        if len(labels.shape) == 1 and fits_tables(given, fold):
            return reduce_by_tables(call, given, fold, labels)
        fold.leave_out(given.where, labels.shape)
        given = labels.sort().replacing(where=None)
        x = fold.source = labels.gathered(fold.source)
    elif given.window is not None:
        return reduce_windows(call, given, fold)
    groups = Groups(call, x, given, keeps_order=not fold.commutes, results=given.out)
    fold.leave_out(given.where, groups.shape)
    if not (groups.length or groups.bounds or init or (fold.operator.has_identity and not fold.operator.is_extreme)):
        where = "" if given.axis is None else " along the axis"
        raise ValueError(f"{x.name} is empty{where}, and the operator has no identity: give an initial value")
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
    labels: Any = None,
    num_segments: int | None = None,
    window: int | None = None,
    where: Any = None,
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

    It does so for all items or along `axis`; or, cutting `axis` or else the first, for each segment between `offsets`,
    for each of the `labels`, or for the `window` that ends at each item. Only items count where the mask `where` is
    true. A tuple of operators has one for each field.

    The result is an array of `x`'s library, or a tuple of them for tuple items. Its type is `dtype`, or else the common
    type of the items, `init` and `out`, raised to what `op` returns. `map` is applied to each item and `finish` to each
    result. NumPy calls this `ufunc.reduce` and `reduceat`, and CUB `DeviceReduce` and `DeviceSegmentedReduce`.

    >>> par.reduce(np.array([8, 3, 5]), lambda a, b: a if a < b else b)
    array(3)
    >>> par.reduce(np.array([8, 3, 5]), np.add, offsets=np.array([0, 2, 2, 3]))
    array([11,  0,  5])
    >>> par.reduce(np.array([8, 3, 5]), np.add, labels=np.array([1, 0, 1]))
    array([ 3, 13])
    """


reduce_into = planner("reduce", ("np.array([7, 7, 2]), np.zeros(1, int)", ", min", "[2]"))


@untraced
def _count_labels(labels: Any, num_items: int | None, stream: Any) -> int:
    """The largest plus one."""
    if isinstance(labels, list) or getattr(getattr(labels, "dtype", None), "kind", "i") not in "biu":
        return 0  # the call will say what is wrong
    if getattr(labels, "shape", ()) is None and num_items is None:
        raise ValueError("the labels are endless, so num_segments is needed")
    if isinstance(labels, Iterator) and as_node(labels)[1].has_effects:
        raise TypeError("without num_segments, the labels would not run atomic_add exactly once for each item")
    shape = getattr(labels, "shape", None)  # of rows, num_items counts all their items
    count = min(num_items, shape[0]) if shape and num_items is not None else num_items
    largest = reduce(labels, np.fmax, False, num_items=count, stream=stream, map=_count_with)
    if isinstance(largest, ArraySpec):
        raise TypeError("the labels have no memory, so num_segments is needed")
    if stream is not None:
        synchronize()
    return int(on_host(largest))


def _count_with(label: Any) -> Any:
    return min(label, 2**31 - 2) + 1


Algorithm.count_labels = staticmethod(_count_labels)
