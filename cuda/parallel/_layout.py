"""From a kernel's flat index to an offset in a strided array."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from ._call import Call
    from ._compiler.emitter import Emitter, Value

Shape = tuple[int, ...]
Axis = tuple[int, int]  # extent and stride


def contiguous_strides(shape: Shape, item_size: int) -> Shape:
    strides = []
    for extent in reversed(shape):
        strides.append(item_size)
        item_size *= extent
    return tuple(reversed(strides))


def collapse(axes: Sequence[Axis]) -> list[Axis]:
    """The fewest axes that visit the same offsets in the same order. None at all for one item or for no items."""
    merged: list[Axis] = []
    for extent, stride in axes:
        if extent == 0:
            return []
        if merged and merged[-1][1] == extent * stride:
            merged[-1] = merged[-1][0] * extent, stride
        elif extent > 1:
            merged.append((extent, stride))
    return merged


class View(NamedTuple):
    """How a kernel's index walks a sequence. The nodes pass it down to their arrays."""

    call: Call
    shape: Shape
    order: Sequence[int]  # the axes, slowest first
    frame: Shape  # the shape that an endless sequence takes on
    flipped: bool = False
    leaves: list[Any] | None = None  # collects the arrays that the kernel walks in order, if it does
    moved: bool = True  # whether it moves the contiguous ones itself

    def walk(self, shape: Shape, strides: Shape) -> tuple[int, list[Axis]]:
        """The first item's offset, and the axes, of an array broadcast to this view."""
        steps = [0] * (len(self.shape) - len(shape))
        steps += [stride if extent > 1 else 0 for extent, stride in zip(shape, strides, strict=True)]
        axes = collapse([(self.shape[axis], steps[axis]) for axis in self.order])
        if not self.flipped:
            return 0, axes
        return sum((extent - 1) * stride for extent, stride in axes), [(extent, -stride) for extent, stride in axes]


class Strided(NamedTuple):
    """Axes kept in the state, so that code depends on their number alone."""

    rank: int
    at: int

    @classmethod
    def of(cls, call: Call, axes: list[Axis]) -> Strided:
        numbers = [axes[0][1] if axes else 0]
        for extent, stride in axes[1:]:
            # Division by multiplication, exact for indices below 2^63.
            shift = (extent - 1).bit_length() - 1
            numbers += [stride, extent, (1 << 64 + shift) // extent + 1, shift]
        return cls(max(len(axes), 1), call.keep(*numbers))

    def offset(self, g: Emitter, index: Value) -> Value:
        offset = g.integer(0)
        for axis in reversed(range(self.rank - 1)):
            stride, extent, magic, shift = (g.state_integer(self.at + 8 * (1 + 4 * axis + i)) for i in range(4))
            outer = g.multiply_high(index, magic) >> (shift & 63)  # the mask spares a test of the count
            offset, index = offset + (index - outer * extent) * stride, outer
        return offset + index * g.state_integer(self.at)
