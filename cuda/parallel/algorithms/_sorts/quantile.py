"""quantile and median: two neighbours in each group's order, and a point between them."""

import math
from typing import Any

import numpy as np

from ..._arguments.libraries import untraced
from ..._core import modes, types
from ..._core.options import flag
from ..._core.types import FLOAT64, INT64, Scalar
from ..._ir import Emitter, Node, Number, Value, View, Walk
from ..._ir.derived import Derived, Masked, Walked, at_any_place
from ..._ir.lazy import Wrapper
from ..._runtime import Arguments, Call, algorithm, check_sequence, planner, run
from .._composing import beside, check_mask, for_each, made_once
from .._groups import Groups
from .._groups.cuts import is_range, position
from .._groups.groups import SomeAxes
from .._groups.labels import Labels
from . import nth

# The alpha and beta of Hyndman and Fan's continuous methods.
_PLOTTING = {"interpolated_inverted_cdf": (0, 1), "hazen": (0.5, 0.5), "weibull": (0, 0)}
_PLOTTING |= {"median_unbiased": (1 / 3, 1 / 3), "normal_unbiased": (3 / 8, 3 / 8)}
_DISCRETE = "lower", "higher", "nearest", "inverted_cdf", "closest_observation"
METHODS = "linear", "midpoint", *_DISCRETE, "averaged_inverted_cdf", *_PLOTTING
# Shorter lines are sorted. A plan's scratch must do for those too, so its limit is lower.
LEAST_SELECTED, LEAST_PLANNED = 256, 32


def _place(g: Emitter, method: str, q: Value, count: Value) -> Value:
    """Among the sorted items, as NumPy has it."""
    if method in _PLOTTING:
        alpha, beta = _PLOTTING[method]
        return count * q + (q * (1 - alpha - beta) + alpha) - 1
    place = (count - 1) * q if method in METHODS[:5] else count * q - 1
    place = place - 0.5 if method == "closest_observation" else place
    below, above = g.call(np.floor, place), g.call(np.ceil, place)
    return {
        "linear": lambda: place,
        "midpoint": lambda: (below + above) * 0.5,
        "lower": lambda: below,
        "nearest": lambda: g.call(np.rint, place),
        "closest_observation": lambda: below + (place.differs(below) | (below % 2).equals(0)),
        "averaged_inverted_cdf": lambda: g.select(place.equals(below), place + 0.5, above),
    }.get(method, lambda: above)()


class Quantiles(Wrapper):
    """The output, and the `q`. A job is one `q` of one group."""

    def __init__(self, out: Node, walk: Walk, q: Node | None, each: int, method: str) -> None:
        super().__init__(out.scope, out.name, Walked(out, walk), *filter(None, [q]))
        self.each, self.method = each, method

    def fit(self, view: View) -> Any:
        view.state.mode |= modes.UNFUSED
        self.children, self.at = tuple(at_any_place(child, view) for child in self.children), view.state.keep(self.each)
        return self.method, self.at, tuple(child.key for child in self.children)

    def group(self, g: Emitter, job: Value) -> Value:
        return job // g.number(self.at)

    def _place(self, g: Emitter, job: Value, count: Value) -> Value:
        q = g.convert(
            self.children[1].load(g, job % g.number(self.at)) if self.children[1:] else g.constant(0.5), FLOAT64
        )
        g.check((q >= 0) & (q <= 1), ValueError, "q must be from 0 to 1")
        count = g.convert(count, FLOAT64)
        return g.call(max, g.call(min, _place(g, self.method, q, count), count - 1), 0.0)

    def wanted(self, g: Emitter, job: Value, count: Value) -> Value:
        """The place of the first of the two neighbours."""
        return g.convert(self._place(g, job, count), INT64)

    def give(self, g: Emitter, job: Value, count: Value, low: Value, high: Value) -> None:
        place = self._place(g, job, count)
        if (self.inner.declared or FLOAT64).kind != "f":
            return self.inner.store(g, job, low)
        a, b, t = g.convert(low, FLOAT64), g.convert(high, FLOAT64), place - g.call(np.floor, place)
        between = g.select(t < 0.5, a + (b - a) * t, b + (b - a) * (t - 1))
        between = g.select(g.call(math.isfinite, b - a), between, b * t - a * (t - 1))
        self.inner.store(g, job, g.select(count > 0, g.select(t.equals(0), a, between), math.nan))


def _absent_last(g: Emitter, pair: Value) -> Value:
    item, counts = g.fields(pair)
    return g.compound([~counts, item])


def _pick(g: Emitter, job: Value, quantiles: Quantiles, ordered: Node, offsets: Node | None, *numbers: Value) -> None:
    (length, segments), group = numbers, quantiles.group(g, job)
    line, segment = group // segments, group % segments
    begin, end = (position(g, offsets, segment + i) if offsets else length * i for i in (0, 1))
    is_sound = is_range(begin, end, length)  # the sort has reported the others
    begin, end = begin + line * length, g.select(is_sound, end, begin) + line * length
    if ordered.type.fields:
        end = g.bisect(begin, end, lambda i: g.fields(ordered.load(g, i))[0])

    def at(index: Value) -> Value:
        def number() -> Value:
            return [*g.scalars(ordered.load(g, g.call(min, index, end - 1)))][-1]

        return g.branch(begin < end, number, lambda: g.zero([*types.scalars(ordered.type)][-1]))

    count = g.select(at(end).differs(at(end)), 0, end - begin)
    first = begin + quantiles.wanted(g, job, count)
    quantiles.give(g, job, count, at(first), at(first + 1))


def _by_sorting(call: Call, items: Node, groups: Groups, quantiles: Quantiles, offsets: Node | None) -> None:
    if items.type.fields:
        items = Derived(types.Compound("tuple", items.type.fields[::-1]), _absent_last, items)
    ordered, segments = call.temporary(items.shape or (), items.type), groups.num_segments if offsets else 1
    axis = None if groups.along is None else 1
    run(call, "sort", x=items, axis=axis, out=ordered, offsets=offsets, num_segments=offsets and segments)
    for_each(
        call, groups.lines * segments * quantiles.each, _pick, quantiles, ordered, offsets, groups.length, segments
    )


def _set_up(call: Call, given: Arguments) -> None:
    x, q, method = given.x, given.q, given.method or "linear"
    check_sequence(x)
    for node in filter(None, (x, q)):
        if not isinstance(node.type, Scalar) or node.type.kind == "c":
            raise TypeError(f"{node.name} is {node.type}: expected real numbers")
    if given.method not in METHODS and given.has_q:
        raise ValueError(f"method is {given.method!r}: expected one of {', '.join(METHODS)}")
    if given.has_q and not (q and (q.shape is not None or isinstance(q, Number))):
        raise TypeError("q must be a number or an array")
    labels, items = given.labels and Labels(call, given), x
    if given.where:
        check_mask(call, given.where, labels.shape if labels else call.items(x, given.num_items, given.axis)[0])
        items = Masked(x, given.where)
    if labels:
        given, items = labels.sort(), labels.gathered(items)
    axis = SomeAxes(given.axis) if isinstance(given.axis, tuple) else (given.axis or 0) if given.offsets else given.axis
    groups = Groups(call, items, given.replacing(axis=axis), by_line=True)
    items = Walked(
        made_once(call, items, groups.shape, groups.count),
        groups.walk,
        (groups.lines, groups.length)[groups.along is None :],
    )

    results, front = groups.of_groups(flag("keepdims", given.keepdims)), (q and q.shape) or ()
    order = [*(len(front) + axis for axis in results.order or range(len(results.shape))), *range(len(front))]
    may_be_empty, own = groups.bounds or given.where or not groups.length, types.native(x.declared or x.type)
    is_own = x.type.kind == "f" or (method in _DISCRETE and not may_be_empty)
    out = call.output(given.out, front + results.shape, x.type if is_own else FLOAT64, own if is_own else None)
    walk = call.into(out, Walk(front + results.shape, order), exact=len(front + results.shape) > 1)
    quantiles = Quantiles(out, walk, q, each := math.prod(front), method)

    is_short = groups.length < (LEAST_PLANNED if call.planned else LEAST_SELECTED)
    if groups.is_pair or not (groups.bounds or is_short or each > nth.MOST_PLACES):
        if call.planned and not groups.is_pair:
            size = types.slot_bytes(items.type)
            call.temporary((groups.lines, LEAST_PLANNED, size + call.target.sorting_slots * (8 + size)), types.UINT8)
        nth.select(call, items, groups, quantiles)
    else:
        _by_sorting(call, items, groups, quantiles, given.offsets)


@algorithm(_set_up, tries_first=True, has_q=True)
@untraced
def quantile(
    x: Any,
    q: Any,
    method: str = "linear",
    *,
    axis: int | tuple[int, ...] | None = None,
    keepdims: bool = False,
    offsets: Any = None,
    labels: Any = None,
    num_segments: int | None = None,
    where: Any = None,
    out: Any = None,
    num_items: int | None = None,
    stream: Any = None,
) -> Any:
    """The quantiles `q`, from 0 to 1, by any of the methods of `np.quantile`. The axes of `q` come first.

    The groups and `where` are as in `reduce`. A group that is empty, or that has a NaN, gives NaN.

    >>> par.quantile(np.array([4, 1, 2, 9]), [0, 0.5], labels=np.array([0, 0, 1, 1]))
    array([[1. , 2. ],
           [2.5, 5.5]])
    """
    is_listed = isinstance(q, list | tuple | np.ndarray)
    is_bad = isinstance(q, int | float | np.number) and not 0 <= q <= 1
    if is_bad or (is_listed and not np.all(np.equal(np.clip(q, 0, 1), q))):
        raise ValueError(f"q is {q}: expected numbers from 0 to 1")
    if not is_listed or (placed := beside(np.asarray(q), x)) is q:
        return None
    groups = {"axis": axis, "keepdims": keepdims, "offsets": offsets, "labels": labels, "num_segments": num_segments}
    return quantile(x, placed, method, **groups, where=where, out=out, num_items=num_items, stream=stream)


@algorithm(_set_up)
def median(
    x: Any,
    *,
    axis: int | tuple[int, ...] | None = None,
    keepdims: bool = False,
    offsets: Any = None,
    labels: Any = None,
    num_segments: int | None = None,
    where: Any = None,
    out: Any = None,
    num_items: int | None = None,
    stream: Any = None,
) -> Any:
    """The `quantile` at 0.5.

    >>> par.median(np.array([[4, 1, 2], [9, 7, 7]]), axis=1)
    array([2., 7.])
    """


quantile_into = planner("quantile", ("np.array([7, 7, 2]), np.zeros(1)", ", 0.25", "[4.5]", ", q=0.25"))
median_into = planner("median", ("np.array([7, 7, 2]), np.zeros(1)", "", "[7.]"))
