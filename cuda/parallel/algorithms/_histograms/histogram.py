"""histogram: NumPy's counts, to the last item at every edge."""

import math
from typing import Any

import numpy as np

from ..._arguments.describe import describe
from ..._arguments.libraries import untraced
from ..._arguments.values import no_values
from ..._core import modes, promotion, types
from ..._core.options import integer
from ..._core.types import INT32, Scalar
from ..._ir import Emitter, Kernel, Node, Sizes, Value, Walk
from ..._runtime import Arguments, Call, Plan, algorithm
from ..._targets import target_of
from ..._targets.faults import synchronize
from ..._targets.shapes import ArraySpec
from ...iterators import Iterator
from .._folds.reduce import reduce
from .._groups import memory_order
from .bins import Bins, even_bins

MOST_BINS = 2**28


class Histogram(Kernel):
    """Its values are bin numbers. Items and edges are compared in the type that NumPy would use."""

    pattern, value, mode, loads_once = "histogram", INT32, modes.UNFUSED, True
    compared: Scalar  # what the items become
    edge_type: Scalar  # what given edges become, or what even ones are worked out in
    rounded_to: Scalar  # what even edges are then stored as
    can_estimate: bool  # whether arithmetic finds an even bin to within one
    edges: Node | None
    out: Node
    bins_at: int  # the number of bins, and then `Bins.numbers`

    def _number(self, g: Emitter, which: int, scalar: Scalar) -> Value:
        return g.read(scalar, g.in_numbers(self.bins_at + which), 8)

    def _edge(self, g: Emitter, which: Value) -> Value:
        """A given edge, or the very one that `linspace` gives."""
        if self.edges:
            return g.convert(self.edges.load(g, which), self.edge_type)
        start, step = (
            self._number(g, number, types.as_scalar(types.strong(types.loaded(self.edge_type)))) for number in (6, 7)
        )
        edge = g.rounded(g.rounded(which, self.edge_type) * step, self.edge_type) + start
        return g.convert(g.rounded(edge, self.rounded_to), self.compared)

    def load(self, g: Emitter, index: Value) -> Value:
        x, bins = g.convert(self.item(g, index), self.compared), g.number(self.bins_at)
        if not self.can_estimate:
            found = g.bisect(g.integer(0), bins, lambda which: ~(self._edge(g, which) <= x)) - 1
            high = self._edge(g, bins) if self.edges else self._number(g, 2, self.compared)
            return g.convert(g.select(x <= high, found, -1), INT32)

        low, high, scale, margin = (self._number(g, which, self.compared) for which in (1, 2, 3, 4))
        place = (x - low) * scale

        def by_edges() -> Value:
            """Near an edge, do as NumPy does: estimate, then compare with the edges on either side."""

            def inside() -> Value:
                guess = g.call(min, g.convert(place, types.INT64), bins - 1)
                guess = guess - (x < self._edge(g, guess))
                return g.convert(guess + ((guess < bins - 1) & (x >= self._edge(g, guess + 1))), INT32)

            return g.branch((x >= low) & (x <= high), inside, lambda: g.convert(g.constant(-1), INT32))

        # Clamping keeps the conversion defined, and sends NaN and all that is outside to the edges' way.
        clamped = g.call(min, g.call(max, 0, place), self._number(g, 5, self.compared))
        nearest = g.convert(clamped, INT32)
        distance = g.call(abs, clamped - g.convert(nearest, self.compared) - 0.5)
        return g.branch(distance < margin, lambda: nearest, by_edges)

    def count(self, g: Emitter, which: Value, count: Value) -> None:
        if self.edges:
            g.check(self._edge(g, which) <= self._edge(g, which + 1), ValueError, "the edges of the bins must not fall")
        self.out.store(g, which, count)


def _set_up(call: Call, given: Arguments) -> None:
    x, edges = given.x, given.edges
    shape, count = call.items(x, given.num_items)
    for node in filter(None, (x, edges)):
        if not isinstance(node.type, Scalar) or node.type.kind == "c":
            raise TypeError(f"the items of {node.name} are {node.type}: expected real numbers")
    if edges:
        extents = () if edges.shape is None else call.items(edges)[0]
        if len(extents) != 1 or extents[0] < 2:
            raise ValueError(f"{edges.name} has shape {edges.shape}: expected a count, or one axis of at least 2 edges")
    bins = extents[0] - 1 if edges else integer("bins", given.num_bins)
    if not 1 <= bins <= MOST_BINS:
        raise ValueError(f"there are {bins} bins: expected 1 to {MOST_BINS}")
    if edges:
        pair: Any = x.type, edges.type
        compared, edge_type = promotion.comparable(*pair), promotion.comparable(*pair[::-1])
        layout = Bins(compared, edge_type, edge_type, False, [])
    else:
        layout = even_bins(bins, given.low, given.high, types.as_scalar(x.type))
    out = call.index_output(given.out, (bins,), count)
    kernel = Histogram(
        compared=layout.compared,
        edge_type=layout.edge_type,
        rounded_to=layout.rounded_to,
        can_estimate=layout.can_estimate,
        input=call.port(x, memory_order(x, shape) if count == math.prod(shape) else Walk(shape)),
        edges=edges and call.bind(edges),
        out=call.bind(out, call.into(out, Walk((bins,)))),
        bins_at=call.state.keep(bins, *layout.numbers),
    )
    call.launch(kernel, Sizes(count, bins))


@algorithm(_set_up, name="histogram")
def _count(x: Any, edges: Any, num_bins: Any, low: Any, high: Any, out: Any, num_items: Any, stream: Any) -> Any:
    """With either edges or even bins."""


@untraced
def _as_node(x: Any) -> tuple[Call, Node]:
    description = describe(x, values := no_values())
    call = Call("histogram", values.lengths)
    return call, call.build(description, "x")


def _beside(edges: np.ndarray[Any, Any], x: Any) -> Any:
    """Host edges on the device that `x` is on."""
    if hasattr(x, "dask") or edges.dtype.kind not in "biuf":
        return edges
    return target_of(_as_node(x)[0].device).copy_of(edges)


def _extremes(a: Any, b: Any) -> Any:
    return np.fmin(a[0], b[0]), np.fmax(a[1], b[1])


def _twice(x: Any) -> Any:
    return x * 1.0, x * 1.0


def _is_of(x: Any, kind: type) -> bool:
    return str(getattr(x, "dtype", "")).removeprefix("torch.") == kind.__name__


def _range_of(x: Any, num_items: int | None, stream: Any) -> tuple[Any, Any]:
    if isinstance(x, Iterator) and _as_node(x)[1].has_effects:
        raise TypeError("without a range, histogram would not run atomic_add exactly once for each item")
    found = reduce(
        x, _extremes, (math.inf, -math.inf), map=_twice, num_items=num_items, commutative=True, stream=stream
    )
    if isinstance(found[0], ArraySpec):
        return 0, 1
    if stream is not None:
        synchronize()
    # NumPy works out the edges in the type of the extremes.
    kinds = [kind for kind in (np.float16, np.float32) if _is_of(x, kind) or _is_of(found[0], kind)]
    kind = kinds[0] if kinds else float
    low, high = (kind(float(part.copy_to_host() if hasattr(part, "copy_to_host") else part)) for part in found)
    return (low, high) if low <= high else (0, 1)


def _split_bins(bins: Any, range_: Any) -> tuple[Any, tuple[Any, ...]]:
    if isinstance(bins, float | np.floating):
        raise TypeError(f"bins is {bins!r}: expected an integer or an array of edges")
    if not isinstance(bins, int | np.integer):
        if range_ is not None:
            raise ValueError("range is for a number of even bins: given edges have their own")
        return bins, (None, None, None)
    if not (isinstance(range_, tuple | list | np.ndarray) and len(range_) == 2):
        raise TypeError(f"range is {range_!r}: expected (low, high)")
    return None, (bins, *range_)


def histogram(
    x: Any, bins: Any, range: Any = None, *, out: Any = None, num_items: int | None = None, stream: Any = None
) -> Any:
    """The int64 number of items in each bin. `bins` is a number of even bins over `range`, or an array of edges.

    The last bin includes its right edge. NaN and items outside the bins are left out. Without `range` it is that of
    the items, which on a GPU means waiting for them.

    >>> par.histogram(np.array([1, 2, 2, 9, 10]), 3, (1, 10))
    array([3, 0, 2])
    """
    if getattr(bins, "shape", None) == ():
        bins = bins.item()
    if isinstance(bins, int | np.integer):
        range = _range_of(x, num_items, stream) if range is None else range
    elif isinstance(bins, list | tuple | np.ndarray):
        bins = _beside(np.asarray(bins), x)
    edges, (num_bins, low, high) = _split_bins(bins, range)
    return _count(x, edges, num_bins, low, high, out, num_items, stream)


class HistogramPlan(Plan, of="histogram"):
    pass


def histogram_into(d_in: Any, d_out: Any, bins: Any, range: Any = None) -> Plan:
    """Plans `histogram`. Call it as `plan(temp_storage, d_in, d_out, num_items)`.

    Even bins need `range`. A plan that was built with edges takes them as `bins=` in each call.

    >>> x, out = np.array([1, 2, 2, 9, 10]), np.empty(3, int)
    >>> plan = par.histogram_into(x, out, 3, (1, 10))
    >>> _ = plan(np.empty(plan(None, x, out), np.uint8), x, out)
    >>> out
    array([3, 0, 2])
    """
    edges, (num_bins, low, high) = _split_bins(bins, range)
    return HistogramPlan(x=d_in, edges=edges, out=d_out, num_bins=num_bins, low=low, high=high)
