"""Binding a sequence to a kernel: from the kernel's flat index to an offset in a strided array."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .._core.extents import apply
from .._core.shapes import Axis, Shape, collapse
from .emitter import Emitter, Value

MOST_STATE_BYTES = 4000  # a kernel's parameters take at most 4096


class Field(NamedTuple):
    slot: int  # in the call's values
    format: str  # as `struct` packs it
    shift: int = 0  # bytes to add to an address


class State:
    """One kernel's parameters: the values that it uses, and after them the numbers that follow from the lengths."""

    def __init__(self) -> None:
        self.fields: list[Field] = []
        self.numbers: list[int] = []
        self.numbers_at = self.effects = 0
        self.mode = 0  # what its nodes ask of the kernel
        self.arrays: list[Any] = []  # as they were bound

    def place(self, field: Field) -> int:
        """Returns its offset."""
        size = struct.calcsize(field.format)
        self.fields.append(field._replace(format=field.format + "x" * (-size % 8)))
        at, self.numbers_at = self.numbers_at, self.numbers_at + size + -size % 8
        return at

    def keep(self, *numbers: int) -> int:
        """Returns what to give `Emitter.number` for the first."""
        self.numbers += numbers
        return len(self.numbers) - len(numbers)

    @property
    def size(self) -> int:
        return max(self.numbers_at + 8 * len(self.numbers), 8)


class Walk(NamedTuple):
    """The order in which a kernel's index visits the items of a shape."""

    shape: Shape = ()
    order: Sequence[int] | None = None  # the axes, slowest first; None for C order
    flipped: bool = False
    width: int = 0  # that of the kernel's cells, if it has them


class View(NamedTuple):
    """A walk, on its way down the nodes to their arrays."""

    state: State
    walk: Walk
    frame: Shape  # the shape that an endless sequence takes on
    leaves: list[tuple[int, int, int, int]] | None = None  # collects the arrays that the kernel visits in order
    moved: bool = True  # whether it moves the contiguous ones itself
    window: tuple[int, int | None] | None = None  # within a slice: its start and its length
    carried: int = 0  # within a gather's indices: how many last axes they lack
    stand_in: Callable[[int], list[Axis]] | None = None  # the axes to precompile for, by the size of an item

    def whole(self, shape: Shape) -> View:
        """For a sequence that is read at any place."""
        return View(self.state, Walk(shape, width=self.walk.width), shape)

    def visit(self, shape: Shape, strides: Shape, unit: int = 0) -> tuple[int, list[Axis]]:
        """The first item's offset, and the axes, of an array broadcast to this view. An endless one has a `unit`."""
        steps = [stride if extent > 1 else 0 for extent, stride in zip(shape, strides, strict=True)]
        first, walk = 0, self.walk
        if self.window:
            first = self.window[0] * (unit or sum(steps))
            steps = [] if self.window[1] == 1 else steps
        steps = [0] * (len(walk.shape) - len(steps) - self.carried) + steps + [0] * self.carried
        axes = collapse([(walk.shape[axis], steps[axis]) for axis in walk.order or range(len(walk.shape))])
        if not walk.flipped:
            return first, axes
        return first + sum((extent - 1) * step for extent, step in axes), [(extent, -step) for extent, step in axes]


def _shift(extent: int) -> int:
    return (extent - 1).bit_length() - 1


def _magic(extent: int, shift: int) -> int:
    """For division by multiplication, exact for indices below 2^63."""
    return (1 << 64 + shift) // extent + 1


class Strided(NamedTuple):
    """Axes kept in the state, so that code depends on their number alone."""

    rank: int
    at: int
    by_cell: tuple[bool, ...] = ()  # if the two axes are the kernel's rows and columns: whether each has a stride

    @classmethod
    def of(cls, view: View, axes: list[Axis]) -> Strided:
        numbers = [axes[0][1] if axes else 0]
        for extent, stride in axes[1:]:
            numbers += [stride, extent, apply(_magic, extent, shift := apply(_shift, extent)), shift]
        has_cells = len(axes) == 2 and axes[1][0] == view.walk.width
        return cls(max(len(axes), 1), view.state.keep(*numbers), tuple(step != 0 for _, step in axes if has_cells))

    def offset(self, g: Emitter, index: Value) -> Value:
        offset = g.integer(0)
        if self.by_cell and g.cell and g.cell.item is index:  # then the columns of a row share what they can
            parts = [part * g.number(self.at + i) for i, part in enumerate(g.cell[1:]) if self.by_cell[i]]
            return sum(parts, offset)
        for axis in reversed(range(self.rank - 1)):
            stride, extent, magic, shift = (g.number(self.at + 1 + 4 * axis + i) for i in range(4))
            outer = g.multiply_high(index, magic) >> (shift & 63)  # the mask spares a test of the count
            offset, index = offset + (index - outer * extent) * stride, outer
        return offset + index * g.number(self.at)
