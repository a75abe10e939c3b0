"""The nodes that stand for memory."""

from __future__ import annotations

import math
from typing import Any

from .._core import types
from .._core.shapes import Axis, Shape, collapse, contiguous_strides
from .._core.types import Scalar, Type
from .emitter import Emitter, Value
from .library import Library
from .nodes import Description, Node, Scope, check_fits, stored_type
from .views import Field, Strided, View

HOST, NOWHERE = -1, -2  # as device numbers. An array that is nowhere has only a shape and a type
SCRATCH = 0  # the first of a call's values is the address of its scratch
HINTS = ("default", "stream", "global", "readonly", "volatile")  # in the order of cccl_hint


def array(scope: Scope, name: str, *parameters: Any) -> Array:
    """Its shape is the next of the call's lengths, and then its strides, which are None if it is dense."""
    shape, strides = scope.shape(), next(scope.lengths)
    node = (CapturedArray if scope.capturing else Array)(scope, name, scope.slot(), shape, strides, *parameters)
    node.is_given = True
    scope.arrays.append(node)
    return node


class Array(Node):
    shape: Shape
    hint = 0
    start = 0  # in bytes, from the address in its slot
    is_given = written = False
    walked: Any = None  # how the kernel's own index visits it; None if it is read at other places

    def __init__(
        self,
        scope: Scope,
        name: str,
        slot: int,
        shape: Shape,
        strides: Shape | None,
        library: Library,
        dtype: Any,
        device: int,
        address_bits: int = 0,
        read_only: bool = False,
    ) -> None:
        super().__init__(scope, name)
        self.slot, self.library, self.device, self.read_only = slot, library, device, read_only
        self.stored = dtype if isinstance(dtype, Scalar | types.Compound) else stored_type(name, dtype)
        self.shape, self.is_dense = shape, strides is None
        if strides is None:
            strides = contiguous_strides(shape, self.stored.size)
        elif library.counts_strides_in_items:
            strides = tuple(stride * self.stored.size for stride in strides)
        self.strides = strides
        self.item_axes: list[Axis] = []  # the axes of a sub-array whose numbers are not neighbours
        # As memory, whatever becomes of the last axes.
        self.axes, self.item_size = list(zip(shape, strides, strict=True)), self.stored.size
        self.align = 1 if device < 0 else math.gcd(types.alignment(self.stored), address_bits, self.item_size)
        while not self.is_dense and any(extent > 1 and stride % self.align for extent, stride in self.axes):
            self.align //= 2

    @property
    def declared(self) -> Type:
        return types.array_of(self.stored, [extent for extent, _ in self.item_axes])

    @property
    def type(self) -> Type:
        return types.loaded(self.declared)

    @property
    def is_single(self) -> bool:
        return all(extent == 1 for extent, _ in self.axes)

    def take_item_axes(self, ndim: int) -> None:
        if not 1 <= ndim <= len(self.shape):
            raise ValueError(f"{self.name} has shape {self.shape}, so its last {ndim} axes cannot be one item")
        shape, strides = tuple(map(int, self.shape[-ndim:])), self.strides[-ndim:]
        if not 0 < math.prod(shape) * self.stored.size <= types.MOST_VALUE_BYTES:
            raise ValueError(f"an item of {self.name} has shape {shape}: expected 1 to {types.MOST_VALUE_BYTES} bytes")
        self.shape, self.strides = self.shape[:-ndim], self.strides[:-ndim]
        axes = list(zip(shape, strides, strict=True))
        if not self.item_axes and [stride for _, stride in collapse(axes)] in ([], [self.stored.size]):
            self.stored = types.array_of(self.stored, shape)
        else:
            self.item_axes = axes + self.item_axes

    def release_item_axes(self) -> None:
        self.shape, self.strides = tuple(n for n, _ in self.axes), tuple(stride for _, stride in self.axes)
        self.stored, self.item_axes = types.array_item(self.stored), []

    def absorb(self, item: Type) -> None:
        shape = types.array_shape(item) or types.tuple_shape(item)
        is_flat = isinstance(self.declared, Scalar) or (
            types.array_shape(item) and not types.array_shape(self.declared)
        )
        if shape and is_flat and self.shape[-len(shape) :] == shape:
            self.take_item_axes(len(shape))

    def receive(self, type_: Type) -> None:
        if self.read_only:
            raise TypeError(f"{self.name} is read-only or immutable, so it cannot be an output")
        self.absorb(type_)
        check_fits(self, type_)
        self.written = True

    def fit(self, view: View) -> Any:
        state, size = view.state, self.stored.size
        first, axes = view.visit(self.shape, self.strides)
        self.at = state.place(Field(self.slot, "Q", self.start + first))
        state.arrays.append(self)
        if view.leaves is not None:
            self.walked = first, axes, size
            axes = view.stand_in(size) if view.stand_in and not self.item_axes else axes
        step = axes[0][1] if axes else size
        # Whole vectors would overwrite the bytes between a record's fields, which may be another view's.
        is_dense = len(axes) <= 1 and abs(step) == size and not (self.written and types.has_gaps(self.stored))
        self.layout: int | Strided = int(step) if is_dense and not self.item_axes else Strided.of(view, axes)
        self.leaf = None
        if view.leaves is not None and view.moved and isinstance(self.layout, int):
            self.leaf = sum(at >= 0 for at, *_ in view.leaves)
            view.leaves.append((self.at, self.layout, self.align, self.hint))
        elif view.leaves is not None:
            view.leaves.append((-1, self.declared.size, 1, 0))
        self.item_strides_at = state.keep(*(stride for _, stride in self.item_axes))
        item_layout = (len(self.item_axes), self.item_strides_at) if self.item_axes else None
        return self.declared, self.at, self.align, self.layout, self.leaf, self.hint, item_layout

    def address(self, g: Emitter, index: Value) -> Any:
        if self.leaf is not None and g.leaves is not None:
            return g.leaf_address(self.leaf)
        offset = index * self.layout if isinstance(self.layout, int) else self.layout.offset(g, index)
        return g.advance(g.state_address(self.at), offset)

    def _parts(self, g: Emitter, address: Any, axis: int) -> list[Any]:
        stride = g.number(self.item_strides_at + axis)
        return [g.advance(address, stride * i) for i in range(self.item_axes[axis][0])]

    def load(self, g: Emitter, index: Value) -> Value:
        def read(address: Any, axis: int) -> Value:
            if axis == len(self.item_axes):
                return g.read(self.stored, address, self.align)
            return g.compound([read(part, axis + 1) for part in self._parts(g, address, axis)], "array")

        return read(self.address(g, index), 0)

    def store(self, g: Emitter, index: Value, value: Value) -> None:
        def write(address: Any, value: Value, axis: int) -> None:
            if axis == len(self.item_axes):
                return g.write(self.stored, address, self.align, value)
            for part, field in zip(self._parts(g, address, axis), g.fields(value), strict=True):
                write(part, field, axis + 1)

        write(self.address(g, index), value, 0)


class CapturedArray(Array):
    """One value, which an operator indexes as it likes."""

    may_change = False  # by `atomic_add`

    def __init__(self, *parameters: Any) -> None:
        super().__init__(*parameters)
        self.shape = None  # type: ignore[assignment]

    @property
    def type(self) -> Any:
        if not self.axes:  # the result of an earlier reduction, say
            return types.loaded(self.stored)
        return types.Table(self.stored, len(self.axes), self.align, self.slot * self.may_change)

    def fit(self, view: View) -> Any:
        self.at = view.state.place(Field(self.slot, "Q"))
        self.axes_at = view.state.keep(*(number for axis in self.axes for number in axis))
        view.state.arrays.append(self)
        return self.type, self.stored, self.align, self.at, self.axes_at

    def load(self, g: Emitter, index: Value) -> Value:
        if not self.axes:
            return g.read(self.stored, g.state_address(self.at), self.align)
        numbers = [g.number(self.axes_at + i) for i in range(2 * len(self.axes))]
        return g.table(self.type, g.state_address(self.at), numbers[0::2], numbers[1::2])


class HostValue(Node):
    """A small NumPy array as an initial value: one item, passed in the state, or else one item a group."""

    def __init__(self, scope: Scope, name: str, dtype: Any, shape: Shape, as_array: Description | None = None) -> None:
        super().__init__(scope, name)
        self.stored, self.own_shape = stored_type(name, dtype), shape
        self.slot = scope.slot()
        self.array: Any = as_array and scope.build(as_array, name)
        if self.array:
            self.own_shape = (
                scope.arrays.pop().shape
            )  # it has no say in the device until we know that it is read in place

    def absorb(self, item: Type) -> None:
        if not self.array or self.array in self.scope.arrays:
            return
        shape = types.array_shape(item) or types.tuple_shape(item)
        if shape and self.own_shape in (shape, (1, *shape)):
            self.stored, self.array = types.array_of(self.stored, shape), None
        else:
            self.array.absorb(item)
            self.scope.arrays.append(self.array)
            self.shape = self.array.shape

    @property
    def declared(self) -> Type:
        return self.array.declared if self.array else self.stored

    @property
    def type(self) -> Type:
        return types.loaded(self.declared)

    def fit(self, view: View) -> Any:
        if self.array:
            self.array = self.array.bind(view)
            return self.array.key
        self.at = view.state.place(Field(self.slot, f"{self.stored.size}s"))
        return self.stored, self.at

    def load(self, g: Emitter, index: Value) -> Value:
        return self.array.load(g, index) if self.array else g.read(self.stored, g.in_state(self.at), 8)


def _plain_array(scope: Scope, name: str, description: Description, user: str) -> Array:
    node = scope.build(description, name)
    if not isinstance(node, Array):
        raise TypeError(f"the {user} in {name} needs an array, not an iterator or a number")
    return node


def subarrays(scope: Scope, name: str, description: Description, ndim: int) -> Node:
    node = _plain_array(scope, name, description, "SubarrayIterator")
    node.take_item_axes(ndim)
    return node


def hinted(scope: Scope, name: str, description: Description, hint: str) -> Node:
    node = _plain_array(scope, name, description, "CacheModifiedInputIterator")
    node.hint = HINTS.index(hint)
    return node


def arrays_in(node: Node) -> list[Array]:
    return [part for part in node.tree() if isinstance(part, Array)]
