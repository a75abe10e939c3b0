"""The nodes from which an algorithm composes the steps of its pipeline."""

import math
from collections.abc import Callable
from typing import Any

from .._core import types
from .._core.extents import Extent
from .._core.shapes import ENDLESS, Shape
from .._core.types import Type
from .emitter import Emitter, Value
from .lazy import Passing, Position, Wrapper
from .nodes import Description, Fixed, Node, Scope, zipped
from .views import View, Walk


class Length(Node):
    """A number that follows from the lengths, so that no code depends on it."""

    def __init__(self, scope: Scope, number: int) -> None:
        super().__init__(scope, "a length")
        self.number = number

    @property
    def type(self) -> Type:
        return types.INT64

    def fit(self, view: View) -> Any:
        self.at = view.state.keep(self.number)
        return self.at

    def load(self, g: Emitter, index: Value) -> Value:
        return g.number(self.at)


def partial(scope: Scope, function: Callable[..., Any], *first: Node) -> Node:
    """One of our own functions, with its first arguments."""
    node = zipped(Fixed(scope, "a function", function), *first)
    node.form, node.names = "partial", ("",) * len(node.children)
    return node


def at_any_place(node: Node, view: View) -> Node:
    return node.bind(view.whole((ENDLESS,) if node.shape is None else node.shape))


class Derived(Wrapper):
    """`make(g, item, *parts)` for each item.

    Nodes among the parts come bound for access at any place, integers as compiled values, and all else as it is.
    """

    def __init__(self, type_: Type, make: Callable[..., Any], items: Node, *parts: Any) -> None:
        self.result, self.make, scope = type_, make, items.scope
        self.parts = [Length(scope, part) if type(part) in (int, Extent) else part for part in parts]
        super().__init__(scope, items.name, items, *(part for part in self.parts if isinstance(part, Node)))

    @property
    def type(self) -> Type:
        return self.result

    def fit(self, view: View) -> Any:
        items = self.inner.bind(view)
        self.parts = [at_any_place(part, view) if isinstance(part, Node) else part for part in self.parts]
        self.children = items, *(part for part in self.parts if isinstance(part, Node))
        keys = tuple(part.key if isinstance(part, Node) else part for part in self.parts)
        return types.Constant.of(self.make), self.result, items.key, keys

    def load(self, g: Emitter, index: Value) -> Value:
        parts = [part.load(g, index) if isinstance(part, Length) else part for part in self.parts]
        made = self.make(g, self.inner.load(g, index), *parts)
        return g.zero(self.type) if made is None else g.convert(g.constant(made), self.type)


def _place_in_segments(g: Emitter, index: Value, offsets: Node, count: Value) -> Value:
    after = g.bisect(g.integer(0), count, lambda i: offsets.load(g, i) > index)
    start = g.convert(offsets.load(g, g.call(max, after - 1, 0)), types.INT64)
    outside = g.compound([g.integer(-1)] * 2)
    return g.select((after > 0) & (after < count), g.compound([after - 1, index - start]), outside)


def segments(scope: Scope, name: str, description: Description) -> Node:
    offsets = scope.build(description, name)
    if offsets.type.kind not in "iu":
        raise TypeError(f"the offsets of the SegmentIterator in {name} are {offsets.type}: expected integers")
    if len(shape := offsets.shape or ()) != 1 or not shape[0]:
        expected = "one axis, with one position more than segments"
        raise ValueError(
            f"the offsets of the SegmentIterator in {name} have shape {offsets.shape}: expected {expected}"
        )
    pair = types.Compound("tuple", (types.INT64,) * 2)
    return Derived(pair, _place_in_segments, Position(scope, name), offsets, shape[0])


class Beside(Wrapper):
    """Tuples of the items of sequences whose shapes are known to agree. The first that has one gives the shape."""

    def __init__(self, *parts: Node) -> None:
        super().__init__(parts[0].scope, parts[0].name, *parts)

    @property
    def shape(self) -> Shape | None:  # type: ignore[override]
        return next((child.shape for child in self.children if child.shape is not None), None)

    @property
    def type(self) -> Type:
        return types.Compound("tuple", tuple(child.type for child in self.children))

    def load(self, g: Emitter, index: Value) -> Value:
        return g.compound([child.load(g, index) for child in self.children])


class Masked(Beside):
    """Items beside a mask. Where that is false they are zero, and are not made, since making one may fail."""

    def load(self, g: Emitter, index: Value) -> Value:
        items, mask = self.children
        counts, checks, g.late_checks = mask.load(g, index), g.late_checks, None  # none may outlive the branch
        item = g.branch(counts, lambda: g.convert(items.load(g, index), items.type), lambda: g.zero(items.type))
        g.late_checks = checks
        return g.compound([item, counts])


class Along(Wrapper):
    """A sequence that lies along an axis before the last."""

    def __init__(self, items: Node, later_axes: int) -> None:
        super().__init__(items.scope, items.name, items)
        self.later_axes = later_axes

    @property
    def shape(self) -> Shape | None:  # type: ignore[override]
        return self.inner.shape and self.inner.shape + (1,) * self.later_axes

    def fit(self, view: View) -> Any:
        return super().fit(view._replace(carried=view.carried + self.later_axes))


class Walked(Passing):
    """The items in the order of a walk, in another shape. A kernel must visit that in C order."""

    def __init__(self, items: Node, walk: Walk, shape: Shape | None = None) -> None:
        super().__init__(items.scope, items.name, items)
        self.walk, self.own_shape = walk, (math.prod(walk.shape),) if shape is None else shape

    @property
    def shape(self) -> Shape | None:  # type: ignore[override]
        return self.own_shape

    def fit(self, view: View) -> Any:
        return super().fit(view._replace(walk=self.walk, frame=self.walk.shape))
