"""Preparing a call: the nodes of its arguments, the layout of its state, and the results that it allocates."""

from __future__ import annotations

import math
import operator
import os
import struct
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from . import _gpu, _inference, _promotion
from . import _types as types
from ._kernel import Port
from ._layout import Axis, Shape, View
from ._libraries import NO_LIBRARY, NUMPY, Library
from ._nodes import Description, Exact, Fixed, Group, Node, Number, stored_type
from ._options import integer
from ._storage import HOST, Array
from ._types import Compound, Scalar, Type

MOST_STATE_BYTES = 4000  # a kernel's parameters take at most 4096


class Call:
    def __init__(self, name: str, planned: bool = False) -> None:
        self.name = name
        self.planned = planned  # the two-phase form, whose outputs may be longer than needed
        self.of_samples = False  # a plan's samples have types, but their shapes and devices mean nothing
        self.debug = os.environ.get("CUDA_PARALLEL_DEBUG", "0") not in ("", "0")
        self.formats = ["Q"]  # how to pack each run-time value; the first is the scratch, which ends the header
        self.kept: list[int] = []  # the numbers that follow from the descriptions, packed after the values
        self.shifts: list[tuple[int, int]] = []  # bytes to add to the address in a slot
        self.arrays: list[Array] = []
        self.allocated: list[tuple[Shape, Shape, Type, Array]] = []  # with the shape of one item apart
        self.builders: list[Callable[[list[Any]], Any]] = []  # each makes one result out of the allocated arrays
        self.counts: Array | None = None  # where the kernel says how long the results are, if the host must know
        self.classes: dict[types.NamedClass, Any] = {}  # so that results come back as the user's named tuples
        self.most_items = 2**62  # past which an index or a count might not fit its output
        self.capturing = False
        self.depth = 0
        self.sample_axes: Callable[[int], list[Axis]] | None = None  # a layout to precompile for, by item size
        self.sample_length = 2  # and a length of the groups, for the algorithms that choose a kernel by it

    def build(self, description: Description, name: str) -> Node:
        self.depth += 1
        if self.depth > 4 * types.MOST_NESTING:
            raise ValueError(f"the arguments of {self.name} are nested too deeply")
        node: Node = description[0](self, name, *description[1:])
        self.depth -= 1
        return node

    # The state.

    def slot(self, format_: str) -> int:
        self.formats.append(format_)
        return len(self.formats) - 1

    @cached_property
    def _offsets(self) -> list[int]:
        """Fixed at the first `bind`, when all slots exist."""
        offsets = [-8]
        for format_ in self.formats:
            offsets.append(offsets[-1] + -(-struct.calcsize(format_) // 8) * 8)
        return offsets

    def offset(self, slot: int) -> int:
        return self._offsets[slot]

    def keep(self, *numbers: int) -> int:
        """Puts 64-bit integers in the state and returns their offset."""
        at = self._offsets[-1] + 8 * len(self.kept)
        self.kept += numbers
        return at

    @property
    def state_bytes(self) -> int:
        size = max(self.keep(), 8)
        if size > MOST_STATE_BYTES:
            raise ValueError(
                f"the arguments and captured values of {self.name} take {size} bytes, and the limit is "
                f"{MOST_STATE_BYTES}: put long lists of numbers in an array"
            )
        return size

    # Where it runs.

    @cached_property
    def device(self) -> int:
        return self.arrays[0].device if self.arrays else _gpu.default_device()

    @property
    def library(self) -> Library:
        return self.arrays[0].library if self.arrays else NUMPY if self.device == HOST else NO_LIBRARY

    def check_one_device(self) -> None:
        def place(array: Array) -> str:
            return f"{array.name} is on " + ("the host" if array.device == HOST else f"GPU {array.device}")

        for array in self.arrays:
            if array.device != self.device:
                first = place(self.arrays[0]) if self.arrays[0].device == self.device else "the call runs on the GPU"
                raise TypeError(f"{first}, but {place(array)}: the arrays of one call must be on one device")

    # What algorithms ask of their arguments.

    def returned(self, function: Node, *arguments: Type) -> Type:
        if not is_function(function):
            raise TypeError(f"{function.name} must be a function")
        return _inference.returned(function.type, arguments, self.device != HOST)

    def items(self, source: Node, num_items: Any) -> tuple[Shape, int]:
        """An input's shape, and how many of its items to use."""
        if source is None:
            raise TypeError("an input is None: x must be an array or an iterator")
        if is_function(source) or isinstance(source, Fixed) or _is_only_numbers(source):
            raise TypeError(f"{source.name} must be an array or an iterator")
        if self.of_samples and source.shape is None:
            num_items = 2
        if num_items is None:
            if source.shape is None:
                raise ValueError(f"{source.name} is endless, so num_items is needed")
            return source.shape, math.prod(source.shape)
        count = integer("num_items", num_items)
        most = 2**62 if source.shape is None else math.prod(source.shape)
        if not 0 <= count <= most:
            raise ValueError(f"num_items is {count}, but {source.name} has {most} items")
        return (count,) if source.shape is None else source.shape, count

    def sample_shape(self, source: Node, axis: Any) -> Shape:
        """A shape with the axes that a plan names. A sample may be empty, or have too few."""
        axes = [integer("axis", number) for number in (axis if isinstance(axis, tuple) else (axis,))]
        ndim = max(len(source.shape or ()), *(max(number + 1, -number) for number in axes), 1)
        return (2,) * ndim

    def port(
        self, node: Node, shape: Shape, order: Sequence[int] | None = None, flipped: bool = False, moved: bool = True
    ) -> Port:
        """Binds a sequence that the kernel walks in order."""
        leaves: list[Any] = []
        key = node.bind(self._view(node, shape, order, flipped)._replace(leaves=leaves, moved=moved))
        return Port(node, tuple(leaves), key)

    def bind(self, node: Node, shape: Shape = (), order: Sequence[int] | None = None, flipped: bool = False) -> Node:
        """Binds a function, or a sequence that is visited one item at a time."""
        node.bind(self._view(node, shape, order, flipped))
        return node

    def _view(self, node: Node, shape: Shape, order: Sequence[int] | None, flipped: bool) -> View:
        if self.of_samples and node.shape not in (None, shape):
            shape, order = node.shape or (), None
        return View(self, shape, order or range(len(shape)), shape, flipped)

    @cached_property
    def has_32_bits(self) -> bool:
        """Whether new results are no wider, as JAX's are without x64."""
        is_wide = (array.library.has_32_bits and types.alignment(array.stored) == 8 for array in self.arrays)
        return self.library.has_32_bits and not any(is_wide)

    def output(self, out: Node | None, shape: Shape, computed: Type, stored: Type | None = None) -> Node:
        """Where values of type `computed` go: to `out`, or to new arrays, of type `stored` if that is given."""
        types.check_value(computed, "the result")
        if out is None:
            stored = narrow = types.strong(stored or computed)
            if self.has_32_bits:
                narrow = types.within_32_bits(stored, is_unsigned=self.arrays[0].stored == types.SCALARS["uint32"])
            out, build = self._allocate(shape, narrow)
            self.builders.append(build)
            out = out if narrow == stored else Exact(self, out.name, out)
        out.receive(computed)
        return out

    def dtype(self, like: Type, dtype: Any, out: Node | None) -> Type:
        """The user's `dtype=`, for values like these."""
        stored = _promotion.spread(like, stored_type("dtype", dtype))
        if self.has_32_bits and not out and types.alignment(stored) == 8:
            raise TypeError(f"dtype is {stored}, which JAX would cut to 32 bits: set jax_enable_x64")
        return stored

    def index_output(self, out: Node | None, shape: Shape, largest: int, in_segments: bool = False) -> Node:
        """For indices or counts of up to `largest`. Those within segments may be -1, and are mostly far smaller."""
        out = self.output(out, shape, types.INT64, types.SCALARS["int32"] if self.has_32_bits else None)
        return Exact(self, out.name, out) if in_segments else self._check_room(out, largest)

    def count_output(self, out: Node | None, shape: Shape, largest: int) -> Node:
        """For results whose length depends on the data."""
        if out is None:
            out = self.counts = self._allocate(shape, types.INT64)[0]  # type: ignore[assignment]
        out.receive(types.INT64)
        return self._check_room(out, largest)

    def _check_room(self, out: Node, largest: int) -> Node:
        most = types.whole_numbers(out.declared or types.INT64)[1]
        if largest > most and not self.of_samples:
            raise ValueError(f"{out.name} is {out.declared}, but may have to hold {largest}: use a wider integer type")
        self.most_items = min(self.most_items, most)
        return out

    @property
    def assemble(self) -> Callable[[list[Any]], Any] | None:
        builders = self.builders
        if len(builders) > 1:
            return lambda arrays: tuple(build(arrays) for build in builders)
        return builders[0] if builders else None

    def _allocate(self, shape: Shape, type_: Type) -> tuple[Node, Callable[[list[Any]], Any]]:
        if self.planned:
            raise TypeError(f"an output of {self.name} is None: a plan allocates nothing")
        item, item_shape = types.array_item(type_), types.array_shape(type_)
        library = self.library
        if isinstance(item, Scalar) or (item.form == "record" and library.has_records):
            item = types.from_dtype(types.to_dtype(item)) if isinstance(item, Compound) else item
            node = Array(self, "the result", library, item, shape + item_shape, None, self.device)
            node.absorb(type_)
            self.allocated.append((shape, item_shape, item, node))
            return node, operator.itemgetter(len(self.allocated) - 1)
        parts = [self._allocate(shape, field) for field in type_.fields]
        group = Group(self, "the result", "tuple", (), None)
        group.children = tuple(node for node, _ in parts)
        make = (self.classes.get(type_.tag) or types.plain_class(type_.names))._make if type_.form == "named" else tuple
        builders = [build for _, build in parts]
        return group, lambda arrays: make([build(arrays) for build in builders])

    def check_shape(self, out: Node, shape: Shape, count: int | None = None, exact: bool = False) -> Shape:
        """Returns the shape to bind `out` with: `shape`, or unless `exact`, a flat buffer's for `count` items."""
        needed = math.prod(shape) if count is None else count
        if out.shape is None or out.shape == shape or self.of_samples:
            return shape
        size = math.prod(out.shape)
        is_buffer = len(out.shape) == 1 and (size == needed or (size > needed and self.planned))
        if not exact and (is_buffer or size == needed == 1):
            return out.shape
        expected = shape if exact or count is None else (count,)
        raise ValueError(f"{out.name} has shape {out.shape}, but the result has shape {expected}")


def _is_only_numbers(node: Node) -> bool:
    return isinstance(node, Number) or (isinstance(node, Group) and all(map(_is_only_numbers, node.children)))


def is_function(node: Node) -> bool:
    if isinstance(node, Fixed):
        return callable(node.type.value)
    return isinstance(node, Group) and node.form in types.CALLABLES
