"""The nodes that compute or rearrange items, of which iterators are made."""

import math
from functools import cached_property
from typing import Any

from .._core import types
from .._core.extents import apply
from .._core.shapes import ENDLESS, Shape, contiguous_strides
from .._core.types import Type
from .emitter import Cell, Emitter, Value
from .nodes import Description, Node, Scope
from .views import Strided, View


class Position(Node):
    """Each item's own place, in C order."""

    def __init__(self, scope: Scope, name: str, shape: Shape | None = None) -> None:
        super().__init__(scope, name)
        self.shape = shape

    @property
    def type(self) -> Type:
        return types.INT64

    def fit(self, view: View) -> Any:
        shape = view.frame if self.shape is None else self.shape
        first, axes = view.visit(shape, contiguous_strides(shape, 1), unit=self.shape is None)
        is_index = not first and [stride for _, stride in axes] in ([], [1])
        self.layout = None if is_index else (view.state.keep(first) if first else None, Strided.of(view, axes))
        return self.layout

    def load(self, g: Emitter, index: Value) -> Value:
        if not self.layout:
            return index
        first, strided = self.layout
        return strided.offset(g, index) + (0 if first is None else g.number(first))


def positions(scope: Scope, name: str) -> Node:
    return Position(scope, name, scope.shape())


class Wrapper(Node):
    """Has the shape of its first child."""

    def __init__(self, scope: Scope, name: str, *children: Description | Node) -> None:
        super().__init__(scope, name)
        self.children = tuple(child if isinstance(child, Node) else scope.build(child, name) for child in children)

    @property
    def inner(self) -> Node:
        return self.children[0]

    @property
    def shape(self) -> Shape | None:  # type: ignore[override]
        return self.inner.shape

    @property
    def type(self) -> Type:
        return self.inner.type

    def load(self, g: Emitter, index: Value) -> Value:
        return self.inner.load(g, index)


def repeated(scope: Scope, name: str, description: Description) -> Node:
    """One value for every item. A 0-d array is read as a captured one is."""
    was_capturing, scope.capturing = scope.capturing, True
    node = Wrapper(scope, name, description)
    scope.capturing = was_capturing
    types.check_value(node.type, f"the value of the ConstantIterator in {name}")
    return node


class Map(Wrapper):
    """A function of each item."""

    @cached_property
    def type(self) -> Type:  # type: ignore[override]
        return self.scope.returned(self.children[1], self.inner.type)

    def load(self, g: Emitter, index: Value) -> Value:
        return g.convert(g.call(self.children[1].load(g, index), self.inner.load(g, index)), self.type)


class StarMap(Wrapper):
    """A function of the fields of each item."""

    @cached_property
    def type(self) -> Type:  # type: ignore[override]
        return self.scope.returned(self.children[1], *self.inner.type.fields)

    def load(self, g: Emitter, index: Value) -> Value:
        return g.convert(g.call(self.children[1].load(g, index), *g.fields(self.inner.load(g, index))), self.type)


class Output(Node):
    """Can only be written."""

    @property
    def type(self) -> Type:
        raise TypeError(f"{self.name} is an output iterator, and cannot be read")

    @property
    def declared(self) -> None:
        return None


class Discard(Output):
    def receive(self, type_: Type) -> None:
        pass

    def store(self, g: Emitter, index: Value, value: Value) -> None:
        pass


class StoreMap(Output, Wrapper):
    """Stores a function of each value."""

    def receive(self, type_: Type) -> None:
        self.inner.receive(self.scope.returned(self.children[1], type_))

    def store(self, g: Emitter, index: Value, value: Value) -> None:
        self.inner.store(g, index, g.call(self.children[1].load(g, index), value))


class Passing(Wrapper):
    """Has its child's types, to read or to write."""

    @property
    def declared(self) -> Type | None:
        return self.inner.declared

    def absorb(self, item: Type) -> None:
        self.inner.absorb(item)

    def receive(self, type_: Type) -> None:
        self.inner.receive(type_)

    def store(self, g: Emitter, index: Value, value: Value) -> None:
        self.inner.store(g, index, value)


class Exact(Passing):
    """An output where an integer that it cannot hold is a fault."""

    def store(self, g: Emitter, index: Value, value: Value) -> None:
        for number, held in zip(g.scalars(value), types.scalars(self.declared), strict=True):
            if held and g.type_of(number).kind in "iu" and types.strong(g.type_of(number)) != held:
                least, most = types.whole_numbers(held)
                message = f"a result does not fit its {held} output: use a wider one, or in JAX set jax_enable_x64"
                g.check((number >= least) & (number <= most), OverflowError, message)
        self.inner.store(g, index, value)


class Flip(Passing):
    def fit(self, view: View) -> Any:
        if self.shape is None:
            raise ValueError(f"{self.name} reverses an endless iterator: zip it with an array first")
        if view.window and self.shape and self.shape[0] > 1:
            start, length = view.window
            view = view._replace(window=(self.shape[0] - start - (length or 0), length))
        return super().fit(view._replace(walk=view.walk._replace(flipped=not view.walk.flipped)))


class Flat(Passing):
    """The items in C order, to be read or written at any place."""

    @property
    def shape(self) -> Shape | None:  # type: ignore[override]
        return None if self.inner.shape is None else (math.prod(self.inner.shape),)

    def fit(self, view: View) -> Any:
        return super().fit(view.whole(view.frame if self.inner.shape is None else self.inner.shape))


def _bound(end: int, length: int) -> int:
    return max(end + length, 0) if end < 0 else min(end, length)


class Slice(Passing):
    def __init__(self, scope: Scope, name: str, inner: Description) -> None:
        super().__init__(scope, name, inner)
        (start, stop), shape = next(scope.lengths), self.inner.shape
        if shape is not None and len(shape) != 1:
            raise ValueError(f"{name} is a slice of an iterator of shape {shape}: expected one axis")
        if shape is None and not (0 <= start < ENDLESS and 0 <= (stop or 0) <= ENDLESS):
            raise ValueError(f"{name} is a slice of an endless iterator: expected bounds from 0 to 2**62")
        self.start = apply(_bound, start, length := ENDLESS if shape is None else shape[0])
        stop = length if stop is None else apply(_bound, stop, length)
        self.length = None if shape is None and stop is ENDLESS else apply(max, stop - self.start, 0)

    @property
    def shape(self) -> Shape | None:  # type: ignore[override]
        return None if self.length is None else (self.length,)

    def fit(self, view: View) -> Any:
        start, length = view.window if view.window and self.length != 1 else (0, self.length)
        return super().fit(view._replace(frame=self.shape or view.frame, window=(self.start + start, length)))


class Gather(Passing):
    """The items, or the rows, of one sequence at the positions that another gives."""

    is_output = False

    @property
    def row_shape(self) -> Shape:
        return (self.inner.shape or ())[1:]

    @property
    def shape(self) -> Shape | None:  # type: ignore[override]
        if (shape := self.children[1].shape) is None and self.row_shape:
            raise ValueError(f"{self.name} picks rows by endless indices: slice them, as in indices[:n]")
        return None if shape is None else shape + self.row_shape

    def receive(self, type_: Type) -> None:
        self.inner.receive(type_)
        self.is_output = True

    def fit(self, view: View) -> Any:
        values, indices = self.children
        if indices.type.kind not in "iu":
            raise TypeError(f"the indices of {self.name} are {indices.type}: expected integers")
        if not (shape := (ENDLESS,) if values.shape is None else values.shape):
            raise ValueError(f"{self.name} permutes an array that has no axis")
        self.at, row = view.state.keep(shape[0], width := math.prod(shape[1:])), shape[1:]
        self.column = Position(self.scope, self.name, row).bind(view) if width != 1 else None
        self.has_cells = bool(self.column and shape[0] and width == view.walk.width)
        if self.column and view.leaves is not None:  # a row's cells set the tiling, since they share one index
            view.leaves.append((-1, 4 if self.is_output else types.slot_bytes(self.type), 1, 0))
        # An output's leaves are written, and the indices must be read.
        leaves = None if self.is_output or self.column else view.leaves
        of_indices = view._replace(leaves=leaves, carried=view.carried + len(row))
        self.children = values.bind(view.whole(shape)), indices.bind(of_indices)
        return tuple(child.key for child in self.children), self.at, self.column and self.column.key, self.has_cells

    def _position(self, g: Emitter, index: Value) -> Value:
        row = g.convert(self.children[1].load(g, index), types.INT64)
        check = g.below(row, g.number(self.at)), IndexError, "an index is outside the permuted array"
        if self.has_cells and g.late_checks is not None and g.cell and g.cell.item is index:
            g.late_checks.append(check)  # with no branch between them, a row's cells share their work
            row = g.select(check[0], row, 0)
        else:
            g.check(*check)
        if not self.column:
            return row
        position = row * g.number(self.at + 1) + (column := self.column.load(g, index))
        g.cell = Cell(position, row, column) if self.has_cells else g.cell
        return position

    def load(self, g: Emitter, index: Value) -> Value:
        cell, item = g.cell, self.inner.load(g, self._position(g, index))
        g.cell = cell
        return item

    def store(self, g: Emitter, index: Value, value: Value) -> None:
        self.inner.store(g, self._position(g, index), value)
