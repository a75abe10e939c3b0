"""Refuses outputs that share memory with other arrays, unless that is known to give the right result."""

import math
from typing import Any, NamedTuple

from ._layout import collapse
from ._storage import Array


def _span(array: Array) -> tuple[int, int]:
    reaches = [(extent - 1) * stride for extent, stride in array.axes]
    return sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches) + array.item_size


def _is_empty(array: Array) -> bool:
    return any(extent == 0 for extent, _ in array.axes)


def check_distinct_items(output: Array) -> None:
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
    growth: tuple[int, int]  # how many bytes each gains for an item more

    @classmethod
    def of(cls, output: Array, other: Array, in_place: bool) -> "Pair | None":
        if _is_empty(output) or _is_empty(other):
            return None
        (low, high), (other_low, other_high) = _span(output), _span(other)
        blocks = [_block(array) for array in (output, other)]
        period = math.gcd(*blocks[0][1], *blocks[1][1])
        in_place = in_place and not other.written and output.walked is not None and output.walked == other.walked
        in_place = in_place and output.item_axes == other.item_axes
        message = f"{output.name} overlaps {other.name} in memory: pass a separate array, or a copy"
        sizes = blocks[0][0], blocks[1][0]
        growth = output.item_size * (output.walked is not None), other.item_size * (other.walked is not None)
        return cls(
            output.slot, other.slot, low - other_high, high - other_low, period, sizes, in_place, message, growth
        )

    def grown(self, items: int) -> "Pair":
        """For contiguous arrays."""
        return Pair(self[0], self[1], self.low - items * self.growth[1], self.high + items * self.growth[0], *self[4:])

    def check(self, values: list[Any]) -> None:
        distance = values[self.other] - values[self.output]
        if not self.low < distance < self.high or (self.in_place and distance == 0):
            return
        # Columns of one matrix, or fields of one array of records, interleave without touching.
        if not (self.period and self.sizes[0] <= distance % self.period <= self.period - self.sizes[1]):
            raise ValueError(self.message)


def _block(array: Array) -> tuple[int, list[int]]:
    """The bytes of the array's longest unbroken piece, and the strides between such pieces."""
    size, strides = array.item_size, []
    for _, stride, extent in sorted((abs(stride), stride, extent) for extent, stride in array.axes if extent > 1):
        if stride == size:
            size *= extent
        else:
            strides.append(stride)
    return size, strides
