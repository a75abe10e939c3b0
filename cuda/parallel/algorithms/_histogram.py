"""histogram: NumPy's counts, to the last item at every edge."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _promotion
from .. import _types as types
from .._algorithm import Plan, one_call
from .._call import Call
from .._faults import synchronize
from .._host_copies import beside
from .._kernel import UNFUSED, Kernel, Sizes, Stage
from .._nodes import Node
from .._options import integer
from .._types import SCALARS, Scalar
from ._bins import Bins, even_bins
from ._groups import memory_order
from ._reduce import reduce
from ._reduce_loops import chunk_start, count_chunks

if TYPE_CHECKING:
    from .._compiler.emitter import Emitter, Value

MOST_BINS, MOST_COPIES = 2**28, 32
INT32 = SCALARS["int32"]


def _count_copies(num_items: int, bins: int) -> int:
    """Each share of the items is counted in bins of its own."""
    return max(1, min(count_chunks(num_items), num_items // (4 * bins), MOST_COPIES))


def _loop(k: Any, stage: int, first: int, last: int) -> None:
    bins, copies = k.num_groups, _count_copies(k.num_items, k.num_groups)
    if stage == 1:
        for slot in range(bins):
            total = 0
            for copy in range(copies):
                total += k.noted(copy * bins + slot)
            k.count(slot, total)
        return
    for copy in range(first, last):
        for slot in range(copy * bins, (copy + 1) * bins):
            k.note(slot, 0)
        for i in range(chunk_start(k.num_items, copies, copy), chunk_start(k.num_items, copies, copy + 1)):
            found = k.load(i)
            if found >= 0:
                k.note(copy * bins + found, k.noted(copy * bins + found) + 1)


class Histogram(Kernel):
    """Its values are bin numbers. Items and edges are compared in the type that NumPy would use."""

    algorithm = "histogram"
    loop = staticmethod(_loop)
    functions = ("load", "count")
    value, mode = INT32, UNFUSED
    compared: Scalar  # what the items become
    edge_type: Scalar  # what given edges become, or what even ones are worked out in
    rounded_to: Scalar  # what even edges are then stored as
    can_estimate: bool  # whether arithmetic finds an even bin to within one
    edges: Node | None
    out: Node
    numbers_at: int  # the number of bins, and then `Bins.numbers`

    def _number(self, g: Emitter, which: int, scalar: Scalar) -> Value:
        return g.read(scalar, g.in_state(self.numbers_at + 8 * which), 8)

    def _edge(self, g: Emitter, which: Value) -> Value:
        """A given edge, or the very one that `linspace` gives."""
        if self.edges:
            return g.convert(self.edges.load(g, which), self.edge_type)
        start, step = (self._number(g, number, types.strong(types.loaded(self.edge_type))) for number in (6, 7))
        edge = g.rounded(g.rounded(which, self.edge_type) * step, self.edge_type) + start
        return g.convert(g.rounded(edge, self.rounded_to), self.compared)

    def load(self, g: Emitter, index: Value) -> Value:
        x, bins = g.convert(self.item(g, index), self.compared), g.state_integer(self.numbers_at)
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

    def cpu_plan(self, sizes: Sizes) -> tuple[list[Stage], int]:
        copies = _count_copies(sizes.num_items, sizes.num_groups)
        return [Stage(copies, sizes.num_items), Stage(1, copies * sizes.num_groups)], copies * sizes.num_groups


def _setup(
    call: Call,
    init: None,
    x: Node,
    edges: Node | None,
    out: Node | None,
    num_items: Any,
    bins: Any,
    low: Any,
    high: Any,
) -> tuple[Kernel, Sizes]:
    shape, count = call.items(x, num_items)
    for node in filter(None, (x, edges)):
        if not isinstance(node.type, Scalar) or node.type.kind == "c":
            raise TypeError(f"the items of {node.name} are {node.type}: expected real numbers")
    if edges:
        extents = (2,) if call.of_samples else edges.shape
        if extents is None or len(extents) != 1 or extents[0] < 2:
            raise ValueError(f"{edges.name} has shape {edges.shape}: expected a count, or one axis of at least 2 edges")
        bins = extents[0] - 1
    else:
        bins = integer("bins", bins)
    if not 1 <= bins <= MOST_BINS:
        raise ValueError(f"there are {bins} bins: expected 1 to {MOST_BINS}")
    if edges:
        pair: Any = x.type, edges.type
        compared, edge_type = _promotion.comparable(*pair), _promotion.comparable(*pair[::-1])
        layout = Bins(compared, edge_type, edge_type, False, [])
    else:
        layout = even_bins(bins, low, high, x.type)
    out = call.index_output(out, (bins,), count)
    kernel = Histogram(
        compared=layout.compared,
        edge_type=layout.edge_type,
        rounded_to=layout.rounded_to,
        can_estimate=layout.can_estimate,
        input=call.port(x, shape, *(memory_order(x, shape) if count == math.prod(shape) else ())),
        edges=edges and call.bind(edges, edges.shape or ()),
        out=call.bind(out, call.check_shape(out, (bins,))),
        numbers_at=call.keep(bins, *layout.numbers),
    )
    return kernel, Sizes(count, bins)


_histogram = one_call("histogram", _setup, "x edges out")


def _extremes(a: Any, b: Any) -> Any:
    return np.fmin(a[0], b[0]), np.fmax(a[1], b[1])


def _twice(x: Any) -> Any:
    return x * 1.0, x * 1.0


def _is_of(x: Any, kind: type) -> bool:
    return str(getattr(x, "dtype", "")).removeprefix("torch.") == kind.__name__


def _range_of(x: Any, num_items: int | None, stream: Any) -> tuple[Any, Any]:
    found = reduce(
        x, _extremes, (math.inf, -math.inf), map=_twice, num_items=num_items, commutative=True, stream=stream
    )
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
        bins = beside(np.asarray(bins), x)
    edges, options = _split_bins(bins, range)
    return _histogram.call(stream, out, num_items, options, None, None, x, edges, out)


class HistogramPlan(Plan):
    name, setup, labels = "histogram", _setup, ["d_in", "edges", "d_out"]

    def __call__(
        self,
        temp_storage: Any,
        d_in: Any,
        d_out: Any,
        num_items: int | None = None,
        stream: Any = None,
        bins: Any = None,
    ) -> int:
        return self._run(temp_storage, stream, num_items, None, d_in, bins, d_out)


def histogram_into(d_in: Any, d_out: Any, bins: Any, range: Any = None) -> HistogramPlan:
    """Plans `histogram`. Call it as `plan(temp_storage, d_in, d_out, num_items)`.

    Even bins need `range`. A plan that was built with edges takes them as `bins=` in each call.

    >>> x, out = np.array([1, 2, 2, 9, 10]), np.empty(3, int)
    >>> plan = par.histogram_into(x, out, 3, (1, 10))
    >>> _ = plan(np.empty(plan(None, x, out), np.uint8), x, out)
    >>> out
    array([3, 0, 2])
    """
    edges, options = _split_bins(bins, range)
    return HistogramPlan(options, None, (d_in, edges, d_out), ())
