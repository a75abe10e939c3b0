"""The bin of each item. Items and edges are compared in the type that NumPy would use."""

from typing import Any

from ..._core import modes, promotion, types
from ..._core.options import integer
from ..._core.types import INT32, Scalar, Type
from ..._ir import Emitter, Node, Value, View
from ..._ir.derived import at_any_place
from ..._runtime import Call
from .._composing import for_each
from .bins import Bins, even_bins

MOST_BINS = 2**28


def _check_order(g: Emitter, which: Value, edges: Node) -> None:
    g.check(edges.load(g, which) <= edges.load(g, which + 1), ValueError, "the edges of the bins must not fall")


class Binning(Node):
    """The bins along one axis of a histogram: between given `edges`, or else `count` even ones."""

    def __init__(self, call: Call, item: Type, edges: Node | None, count: Any, low: Any, high: Any) -> None:
        super().__init__(call, "bins")
        if edges:
            if not isinstance(edges.type, Scalar) or edges.type.kind == "c":
                raise TypeError(f"the items of {edges.name} are {edges.type}: expected real numbers")
            extents = () if edges.shape is None else call.items(edges)[0]
            if len(extents) != 1 or extents[0] < 2:
                raise ValueError(
                    f"{edges.name} has shape {edges.shape}: expected a count, or one axis of at least 2 edges"
                )
        self.count, self.children = extents[0] - 1 if edges else integer("bins", count), (edges,) if edges else ()
        if not 1 <= self.count <= MOST_BINS:
            raise ValueError(f"there are {self.count} bins: expected 1 to {MOST_BINS}")
        if edges:
            pair: Any = item, edges.type
            compared, edge_type = promotion.comparable(*pair), promotion.comparable(*pair[::-1])
            self.bins = Bins(compared, edge_type, edge_type, False, [])
            for_each(call, self.count, _check_order, edges)
        else:
            self.bins = even_bins(self.count, low, high, types.as_scalar(item))

    def fit(self, view: View) -> Any:
        view.state.mode |= modes.UNFUSED
        self.at = view.state.keep(self.count, *self.bins.numbers)
        self.children = tuple(at_any_place(edges, view) for edges in self.children)
        return self.at, self.bins[:4], tuple(edges.key for edges in self.children)

    def _number(self, g: Emitter, which: int, scalar: Scalar) -> Value:
        return g.read(scalar, g.in_numbers(self.at + which), 8)

    def _edge(self, g: Emitter, which: Value) -> Value:
        """A given edge, or the very one that `linspace` gives."""
        if self.children:
            return g.convert(self.children[0].load(g, which), self.bins.edge_type)
        start, step = (
            self._number(g, number, types.as_scalar(types.strong(types.loaded(self.bins.edge_type))))
            for number in (6, 7)
        )
        edge = g.rounded(g.rounded(which, self.bins.edge_type) * step, self.bins.edge_type) + start
        return g.convert(g.rounded(edge, self.bins.rounded_to), self.bins.compared)

    def find(self, g: Emitter, item: Value) -> Value:
        """-1 for none."""
        x, bins = g.convert(item, self.bins.compared), g.number(self.at)
        if not self.bins.can_estimate:
            found = g.bisect(g.integer(0), bins, lambda which: ~(self._edge(g, which) <= x)) - 1
            high = self._edge(g, bins) if self.children else self._number(g, 2, self.bins.compared)
            return g.convert(g.select(x <= high, found, -1), INT32)

        low, high, scale, margin = (self._number(g, which, self.bins.compared) for which in (1, 2, 3, 4))
        place = (x - low) * scale

        def by_edges() -> Value:
            """Near an edge, do as NumPy does: estimate, then compare with the edges on either side."""

            def inside() -> Value:
                guess = g.call(min, g.convert(place, types.INT64), bins - 1)
                guess = guess - (x < self._edge(g, guess))
                return g.convert(guess + ((guess < bins - 1) & (x >= self._edge(g, guess + 1))), INT32)

            return g.branch((x >= low) & (x <= high), inside, lambda: g.convert(g.constant(-1), INT32))

        # Clamping keeps the conversion defined, and sends NaN and all that is outside to the edges' way.
        clamped = g.call(min, g.call(max, 0, place), self._number(g, 5, self.bins.compared))
        nearest = g.convert(clamped, INT32)
        distance = g.call(abs, clamped - g.convert(nearest, self.bins.compared) - 0.5)
        return g.branch(distance < margin, lambda: nearest, by_edges)
