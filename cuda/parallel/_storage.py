"""The nodes that stand for memory."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from . import _types as types
from ._layout import Axis, Shape, Strided, View, collapse, contiguous_strides
from ._nodes import Description, Node, check_fits, stored_type
from ._types import Scalar, Type

if TYPE_CHECKING:
    from ._call import Call
    from ._compiler.emitter import Emitter, Value
    from ._libraries import Library

HOST = -1  # as a device number
HINTS = ("default", "stream", "global", "readonly", "volatile")  # in the order of cccl_hint


def array(call: Call, name: str, *parameters: Any) -> Array:
    return (CapturedArray if call.capturing else Array)(call, name, *parameters)


class Array(Node):
    shape: Shape
    hint = 0
    written = False
    walked: Any = None  # how a kernel's own index visits it; None if it is read at other places

    def __init__(
        self,
        call: Call,
        name: str,
        library: Library,
        dtype: Any,
        shape: Shape,
        strides: Shape | None,
        device: int,
        address_bits: int = 0,
        read_only: bool = False,
    ) -> None:
        super().__init__(call, name)
        self.library, self.device, self.read_only = library, device, read_only
        self.stored = dtype if isinstance(dtype, Scalar | types.Compound) else stored_type(name, dtype)
        self.shape = tuple(shape)
        if strides is None:
            strides = contiguous_strides(self.shape, self.stored.size)
        elif library.counts_strides_in_items:
            strides = tuple(stride * self.stored.size for stride in strides)
        self.strides = strides
        self.item_axes: list[Axis] = []  # the axes of a sub-array whose numbers are not neighbours
        # As memory, whatever becomes of the last axes.
        self.axes, self.item_size = list(zip(self.shape, strides, strict=True)), self.stored.size
        steps = [stride for extent, stride in self.axes if extent > 1]
        self.align = 1 if device == HOST else math.gcd(types.alignment(self.stored), address_bits, *steps)
        self.slot = call.slot("Q")
        call.arrays.append(self)

    @property
    def declared(self) -> Type:
        return types.array_of(self.stored, [extent for extent, _ in self.item_axes])

    @property
    def type(self) -> Type:  # type: ignore[override]
        return types.loaded(self.declared)

    @property
    def is_contiguous(self) -> bool:
        return [stride for _, stride in collapse(self.axes)] in ([], [self.item_size])

    def take_item_axes(self, ndim: int) -> None:
        if not 1 <= ndim <= len(self.shape):
            raise ValueError(f"{self.name} has shape {self.shape}, so its last {ndim} axes cannot be one item")
        shape, strides = self.shape[-ndim:], self.strides[-ndim:]
        if not 0 < math.prod(shape) * self.stored.size <= types.MOST_VALUE_BYTES:
            raise ValueError(f"an item of {self.name} has shape {shape}: expected 1 to {types.MOST_VALUE_BYTES} bytes")
        self.shape, self.strides = self.shape[:-ndim], self.strides[:-ndim]
        axes = list(zip(shape, strides, strict=True))
        if not self.item_axes and [stride for _, stride in collapse(axes)] in ([], [self.stored.size]):
            self.stored = types.array_of(self.stored, shape)
        else:
            self.item_axes = axes + self.item_axes

    def absorb(self, item: Type) -> None:
        shape = types.array_shape(item) or types.tuple_shape(item)
        is_flat = isinstance(self.declared, Scalar) or (
            types.array_shape(item) and not types.array_shape(self.declared)
        )
        if shape and is_flat and self.shape[-len(shape) :] == shape:
            self.take_item_axes(len(shape))

    def receive(self, type_: Type) -> None:
        if self.read_only and not self.call.of_samples:
            raise TypeError(f"{self.name} is read-only or immutable, so it cannot be an output")
        self.absorb(type_)
        check_fits(self, type_)
        self.written = True

    def fit(self, view: View) -> Any:
        call, size = self.call, self.stored.size
        self.at = call.offset(self.slot)
        first, axes = view.walk(self.shape, self.strides)
        if first:
            call.shifts.append((self.slot, first))
        if view.leaves is not None:
            self.walked = first, axes, size
            axes = call.sample_axes(size) if call.sample_axes and not self.item_axes else axes
        step = axes[0][1] if axes else size
        # Whole vectors would overwrite the bytes between a record's fields, which may be another view's.
        is_dense = len(axes) <= 1 and abs(step) == size and not (self.written and types.has_gaps(self.stored))
        self.layout: int | Strided = step if is_dense and not self.item_axes else Strided.of(call, axes)
        self.leaf = None
        if view.leaves is not None and view.moved and isinstance(self.layout, int):
            self.leaf = sum(at >= 0 for at, *_ in view.leaves)
            view.leaves.append((self.at, step, self.align, self.hint))
        elif view.leaves is not None:
            view.leaves.append((-1, self.declared.size, 1, 0))
        self.item_strides_at = call.keep(*(stride for _, stride in self.item_axes))
        item_layout = (len(self.item_axes), self.item_strides_at) if self.item_axes else None
        return self.declared, self.at, self.align, self.layout, self.leaf, self.hint, item_layout

    def _address(self, g: Emitter, index: Value) -> Any:
        if self.leaf is not None and g.leaves is not None:
            return g.leaf_address(self.leaf)
        offset = index * self.layout if isinstance(self.layout, int) else self.layout.offset(g, index)
        return g.advance(g.state_address(self.at), offset)

    def _parts(self, g: Emitter, address: Any, axis: int) -> list[Any]:
        stride = g.state_integer(self.item_strides_at + 8 * axis)
        return [g.advance(address, stride * i) for i in range(self.item_axes[axis][0])]

    def load(self, g: Emitter, index: Value) -> Value:
        def read(address: Any, axis: int) -> Value:
            if axis == len(self.item_axes):
                return g.read(self.stored, address, self.align)
            return g.compound([read(part, axis + 1) for part in self._parts(g, address, axis)], "array")

        return read(self._address(g, index), 0)

    def store(self, g: Emitter, index: Value, value: Value) -> None:
        def write(address: Any, value: Value, axis: int) -> None:
            if axis == len(self.item_axes):
                return g.write(self.stored, address, self.align, value)
            for part, field in zip(self._parts(g, address, axis), g.fields(value), strict=True):
                write(part, field, axis + 1)

        write(self._address(g, index), value, 0)


class CapturedArray(Array):
    """One value, which an operator indexes as it likes."""

    def __init__(self, *parameters: Any) -> None:
        super().__init__(*parameters)
        self.shape = None  # type: ignore[assignment]

    @property
    def type(self) -> Type:  # type: ignore[override]
        if not self.axes:  # the result of an earlier reduction, say
            return types.loaded(self.stored)
        return types.Table(self.stored, len(self.axes), self.align)

    def fit(self, view: View) -> Any:
        self.at, self.axes_at = self.call.offset(self.slot), self.call.keep(*(n for axis in self.axes for n in axis))
        return self.stored, len(self.axes), self.align, self.at, self.axes_at

    def load(self, g: Emitter, index: Value) -> Value:
        if not self.axes:
            return g.read(self.stored, g.state_address(self.at), self.align)
        numbers = [g.state_integer(self.axes_at + 8 * i) for i in range(2 * len(self.axes))]
        return g.table(self.type, g.state_address(self.at), numbers[0::2], numbers[1::2])


class HostValue(Node):
    """A small NumPy array as an initial value: one item, passed in the state, or else one item a group."""

    def __init__(self, call: Call, name: str, dtype: Any, shape: Shape, as_array: Description | None = None) -> None:
        super().__init__(call, name)
        self.stored, self.own_shape = stored_type(name, dtype), shape
        self.slot = call.slot("0s" if as_array else f"{self.stored.size}s")
        self.array = as_array and call.build(as_array, name)
        if self.array:
            call.arrays.pop()  # it has no say in the device until we know that it is read in place

    def absorb(self, item: Type) -> None:
        if not self.array or self.array in self.call.arrays:
            return
        shape = types.array_shape(item) or types.tuple_shape(item)
        if shape and self.own_shape in (shape, (1, *shape)):
            self.stored, self.array = types.array_of(self.stored, shape), None
            self.call.formats[self.slot] = f"{self.stored.size}s"
        else:
            self.array.absorb(item)
            self.call.arrays.append(self.array)  # type: ignore[arg-type]
            self.shape = self.array.shape

    @property
    def declared(self) -> Type:
        return self.array.declared if self.array else self.stored

    @property
    def type(self) -> Type:  # type: ignore[override]
        return types.loaded(self.declared)

    def fit(self, view: View) -> Any:
        self.at = self.call.offset(self.slot)
        return self.array.bind(view) if self.array else (self.stored, self.at)

    def load(self, g: Emitter, index: Value) -> Value:
        return self.array.load(g, index) if self.array else g.read(self.stored, g.in_state(self.at), 8)


def _plain_array(call: Call, name: str, description: Description, user: str) -> Array:
    node = call.build(description, name)
    if not isinstance(node, Array):
        raise TypeError(f"the {user} in {name} needs an array, not an iterator or a number")
    return node


def subarrays(call: Call, name: str, description: Description, ndim: int) -> Node:
    node = _plain_array(call, name, description, "SubarrayIterator")
    node.take_item_axes(ndim)
    return node


def hinted(call: Call, name: str, description: Description, hint: str) -> Node:
    node = _plain_array(call, name, description, "CacheModifiedInputIterator")
    node.hint = HINTS.index(hint)
    return node
