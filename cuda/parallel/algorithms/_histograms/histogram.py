"""histogram: NumPy's counts, to the last item at every edge."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._arguments.libraries import untraced
from ..._core.types import FLOAT64, INT32, Scalar
from ..._ir import Emitter, Fixed, Group, Value, Walk, staged
from ..._ir.derived import Derived, Masked, Walked
from ..._runtime import Arguments, Call, Plan, algorithm, run
from ..._targets.faults import synchronize
from ..._targets.shapes import ArraySpec
from ...iterators import Iterator, TransformIterator
from .._composing import as_node, beside, check_broadcasts, check_mask, on_host
from .._folds.reduce import reduce
from .._groups import memory_order
from .binning import MOST_BINS, Binning
from .counting import count_bins


def _bin_of(g: Emitter, item: Value, is_masked: bool, *axes: Binning) -> Value:
    item, counts = g.fields(item) if is_masked else (item, g.constant(True))
    found, *others = (axis.find(g, number) for axis, number in zip(axes, g.scalars(item), strict=True))
    for axis, own in zip(axes[1:], others, strict=True):
        found = g.convert(g.select((found | own) < 0, -1, found * g.number(axis.at) + own), INT32)
    return g.select(counts, found, -1)


def _axes(call: Call, given: Arguments) -> list[Binning]:
    x, edges, options = given.x, given.edges, (given.num_bins, given.low, given.high)
    numbers = x.type.fields or (x.type,)
    if not all(isinstance(number, Scalar) and number.kind != "c" for number in numbers):
        raise TypeError(f"the items of {x.name} are {x.type}: expected real numbers, or tuples of them")
    if not x.type.fields and not isinstance(given.num_bins, tuple):
        return [Binning(call, x.type, edges, *options)]
    if not isinstance(given.num_bins, tuple) or len(given.num_bins) != len(numbers):
        raise ValueError(f"the items of {x.name} are {x.type}: bins and range need one entry for each field")
    each = edges.children if isinstance(edges, Group) else [None] * len(numbers)
    rows = zip(numbers, each, *options, strict=True)
    # Unlike `histogram`, NumPy's `histogramdd` compares with float64 edges.
    return [
        Binning(call, *((number, own) if count is None else (FLOAT64, None)), count, *ends)
        for number, own, count, *ends in rows
    ]


def _set_up(call: Call, given: Arguments) -> None:
    x, weights, mask = given.x, given.weights, given.where
    (shape, count), axes = call.items(x, given.num_items), _axes(call, given)
    results = Walk(tuple(axis.count for axis in axes))
    call.expect((bins := math.prod(results.shape)) <= MOST_BINS, f"there are {bins} bins: expected at most {MOST_BINS}")
    if mask:
        check_mask(call, mask, shape)
    numbers = Derived(INT32, _bin_of, Masked(x, mask) if mask else x, bool(mask), *axes)
    walk = memory_order(x, shape) if count == math.prod(shape) else Walk(shape)
    if not weights:
        return count_bins(call, numbers, walk, count, bins, call.index_output(given.out, results.shape, count), results)
    check_broadcasts(call, weights, shape)
    sums = {"x": Walked(weights, walk, (count,)), "op": Fixed(call, "op", np.add), "out": given.out}
    run(call, "reduce", **sums, labels=Walked(numbers, walk, (count,)), num_segments=bins, result_shape=results.shape)


@algorithm(_set_up, name="histogram")
def _count(
    x: Any,
    edges: Any,
    num_bins: Any,
    low: Any,
    high: Any,
    weights: Any,
    where: Any,
    out: Any,
    num_items: Any,
    stream: Any,
) -> Any:
    """Along each axis with either edges or even bins."""


def _extremes(a: Any, b: Any) -> Any:
    return np.fmin(a[0], b[0]), np.fmax(a[1], b[1])


def _twice(x: Any) -> Any:
    return x * 1.0, x * 1.0


def _twice_where(pair: Any) -> Any:
    return (pair[0] * 1.0, pair[0] * 1.0) if pair[1] else (math.inf, -math.inf)


def _is_of(x: Any, kind: type) -> bool:
    return str(getattr(x, "dtype", "")).removeprefix("torch.") == kind.__name__


def _range_of(x: Any, where: Any, num_items: int | None, stream: Any) -> tuple[Any, Any]:
    if isinstance(x, Iterator) and as_node(x)[1].has_effects:
        raise TypeError("without a range, histogram would not run atomic_add exactly once for each item")
    items, map_ = (x, _twice) if where is None else ((x, where), _twice_where)
    found = reduce(
        items, _extremes, (math.inf, -math.inf), map=map_, num_items=num_items, commutative=True, stream=stream
    )
    if isinstance(found[0], ArraySpec):
        return 0, 1
    if stream is not None:
        synchronize()
    # NumPy works out the edges in the type of the extremes.
    kinds = [kind for kind in (np.float16, np.float32) if _is_of(x, kind) or _is_of(found[0], kind)]
    kind = kinds[0] if kinds else float
    low, high = (kind(float(on_host(part))) for part in found)
    return (low, high) if low <= high else (0, 1)


@staged
def _field(g: Any, which: Any, item: Any) -> Value:
    """As float64, which all fields can share."""
    numbers = [g.convert(number, FLOAT64) for number in g.fields(item)]
    return functools.reduce(
        lambda kept, i: g.select(which.equals(i), numbers[i], kept), range(len(numbers)), numbers[0]
    )


def _is_count(bins: Any) -> bool:
    return isinstance(bins, int | np.integer) or getattr(bins, "shape", None) == ()


def _split_axis(bins: Any, range_: Any) -> tuple[Any, ...]:
    """The edges, the number of even bins, and their range."""
    if isinstance(bins, float | np.floating):
        raise TypeError(f"bins is {bins!r}: expected an integer or an array of edges")
    if not _is_count(bins):
        if range_ is not None:
            raise ValueError("range is for a number of even bins: given edges have their own")
        return bins, None, None, None
    if not (isinstance(range_, tuple | list | np.ndarray) and len(range_) == 2):
        raise TypeError(f"range is {range_!r}: expected (low, high)")
    return None, bins, *range_


@untraced
def _split(x: Any, bins: Any, range_: Any, complete: Any = lambda x, *parts: parts) -> tuple[Any, ...]:
    """For tuples, each of the four is a tuple too. `complete` may fill in an axis's bins and range."""
    names = getattr(getattr(x, "dtype", None), "names", None) or ()
    if not (count := len(x if isinstance(x, tuple) else names if hasattr(x, "dtype") else as_node(x)[1].type.fields)):
        return _split_axis(*complete(x, bins, range_))
    each = [bins] * count if _is_count(bins) else bins, [None] * count if range_ is None else range_
    if not all(hasattr(entries, "__len__") and len(entries) == count for entries in each):
        raise ValueError(f"the items have {count} fields, so bins and range need one entry for each")
    fields = x if isinstance(x, tuple) else [x[name] for name in names] if hasattr(x, "dask") else None
    fields = fields or [TransformIterator(x, functools.partial(_field, i)) for i in range(count)]
    edges, *options = zip(*(_split_axis(*complete(*axis)) for axis in zip(fields, *each, strict=True)), strict=True)
    given = tuple(0 if own is None else own for own in edges)  # an even axis has a number in place of edges
    return given if any(count is None for count in options[0]) else None, *options


def histogram(
    x: Any,
    bins: Any,
    range: Any = None,
    *,
    weights: Any = None,
    where: Any = None,
    out: Any = None,
    num_items: int | None = None,
    stream: Any = None,
) -> Any:
    """The int64 number of items in each bin, or the sum of their `weights`.

    `bins` is a number of even bins over `range`, or an array of edges. Items that are tuples give an axis for each
    field, as in `np.histogramdd`, and then `bins` and `range` have an entry for each. The last bin includes its right
    edge. NaN, items outside the bins, and those where the mask `where` is false are left out. Without `range` it is
    that of the items, which on a GPU means waiting for them.

    >>> par.histogram(np.array([1, 2, 2, 9, 10]), 3, (1, 10))
    array([3, 0, 2])
    >>> par.histogram((np.array([0, 1, 1]), np.array([0, 0, 1])), 2, weights=np.array([0.5, 2, 3]))
    array([[0.5, 0. ],
           [2. , 3. ]])
    """

    def complete(items: Any, bins: Any, range_: Any) -> tuple[Any, Any]:
        if _is_count(bins):
            return bins, _range_of(items, where, num_items, stream) if range_ is None else range_
        return beside(np.asarray(bins), x) if isinstance(bins, Sequence | np.ndarray) else bins, range_

    edges, num_bins, low, high = _split(x, bins, range, complete)
    return _count(x, edges, num_bins, low, high, weights, where, out, num_items, stream)


class HistogramPlan(Plan, of="histogram"):
    pass


def histogram_into(
    d_in: Any, d_out: Any, bins: Any, range: Any = None, *, weights: Any = None, where: Any = None
) -> Plan:
    """Plans `histogram`. Call it as `plan(temp_storage, d_in, d_out, num_items)`.

    Even bins need `range`. A plan that was built with edges, `weights` or `where` takes those by name in each call,
    the edges as `bins=`.

    >>> x, out = np.array([1, 2, 2, 9, 10]), np.empty(3, int)
    >>> plan = par.histogram_into(x, out, 3, (1, 10))
    >>> _ = plan(np.empty(plan(None, x, out), np.uint8), x, out)
    >>> out
    array([3, 0, 2])
    """
    edges, num_bins, low, high = _split(d_in, bins, range)
    return HistogramPlan(
        x=d_in, edges=edges, weights=weights, where=where, out=d_out, num_bins=num_bins, low=low, high=high
    )
