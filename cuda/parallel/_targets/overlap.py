"""Refuses outputs that share memory with other arrays, unless that is known to give the right result."""

import math
from typing import NamedTuple

from .._core.extents import apply
from .._core.shapes import collapse
from .._ir import Step
from .._ir.storage import Array


def _span(array: Array) -> tuple[int, int]:
    if array.is_dense:
        return 0, _block(array)[0]
    reaches = [(extent - 1) * stride for extent, stride in array.axes]
    return sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches) + array.item_size


def _is_empty(array: Array) -> bool:
    return any(extent == 0 for extent, _ in array.axes)


def _check_distinct_items(output: Array) -> None:
    reach = output.item_size
    for stride, extent in sorted((abs(stride), extent) for extent, stride in collapse(output.axes)):
        if stride < reach:
            raise ValueError(f"{output.name} cannot be an output: its items may overlap, as in a broadcast array")
        reach += (extent - 1) * stride


class Pair(NamedTuple):
    """Two arrays' spans meet if `low < address of other - address of output < high`."""

    output: int  # slots in the call's values
    other: int
    low: int
    high: int
    period: int  # divides every stride of both
    sizes: tuple[int, int]
    in_place: bool
    message: str

    @classmethod
    def of(cls, output: Array, other: Array, in_place: bool) -> "Pair":
        (low, high), (other_low, other_high) = _span(output), _span(other)
        (size, strides), (other_size, other_strides) = _block(output), _block(other)
        period = apply(math.gcd, *strides, *other_strides)
        in_place = in_place and not other.written and output.walked is not None and output.walked == other.walked
        in_place = in_place and output.item_axes == other.item_axes
        message = f"{output.name} overlaps {other.name} in memory: pass a separate array, or a copy"
        sizes = size, other_size
        return cls(output.slot, other.slot, low - other_high, high - other_low, period, sizes, in_place, message)

    def allows(self, distance: int) -> bool:
        if not self.low < distance < self.high or (self.in_place and distance == 0):
            return True
        # Columns of one matrix, or fields of one array of records, interleave without touching.
        return bool(self.period and self.sizes[0] <= distance % self.period <= self.period - self.sizes[1])


def _block(array: Array) -> tuple[int, list[int]]:
    """The bytes of the array's longest unbroken piece, and the strides between such pieces."""
    if array.is_dense:
        return array.item_size * math.prod(extent for extent, _ in array.axes), []
    size, strides = array.item_size, []
    for _, stride, extent in sorted((abs(stride), stride, extent) for extent, stride in array.axes if extent > 1):
        if stride == size:
            size *= extent
        else:
            strides.append(stride)
    return size, strides


def pairs(steps: list[Step]) -> list[Pair]:
    """An input that only earlier steps read may be overwritten."""
    uses = [
        (number, a) for number, step in enumerate(steps) for a in step.state.arrays if a.is_given and not _is_empty(a)
    ]
    found = []
    for number, output in uses:
        if output.written and not output.is_dense:
            _check_distinct_items(output)
        kernel = steps[number].kernel
        for other_number, other in uses if output.written else ():
            is_read_before = other_number < number + (kernel.reads_before_writing and output.shape is not None)
            if output.shape is other.shape is None:  # captured arrays, whose changes are atomic
                continue
            if other.slot < output.slot if other.written else not is_read_before:
                found.append(Pair.of(output, other, kernel.in_place and other_number == number))
    return found


def with_scratch(temp: Array, arrays: list[Array]) -> list[Pair]:
    return [Pair.of(temp, array, False) for array in arrays if array is not temp and not _is_empty(array)]
