"""Groups as a kernel's functions see them."""

from typing import Any, NamedTuple

from ..._core import types
from ..._ir import Emitter, Node, Value, key_of


def position(g: Emitter, offsets: Node, index: Value) -> Value:
    return g.convert(offsets.load(g, index), types.INT64)


def is_range(begin: Value, end: Value, length: Value) -> Value:
    return (begin >= 0) & (begin <= end) & (end <= length)


class Cuts(NamedTuple):
    """A row is a place along the grouped axis. If the ranges were packed, rows count as packing.py has laid them."""

    at: int
    bounds: tuple[Node, ...]  # none, the offsets, or the starts and the ends
    packed: tuple[Node, ...] = ()  # running totals of the ranges' lengths and of their gaps, and each row's real place

    @property
    def key(self) -> Any:
        return key_of(tuple(self))

    def length(self, g: Emitter) -> Value:
        return g.number(self.at)

    def inner(self, g: Emitter) -> Value:
        return g.number(self.at + 1)

    def groups(self, g: Emitter) -> Value:
        """Of the segments in a line, or else of the lines."""
        return g.number(self.at + 2)

    def lines(self, g: Emitter) -> Value:
        return g.number(self.at + 3)

    def row_of(self, g: Emitter, index: Value) -> Value:
        return index // self.inner(g) % self.length(g)

    def offset(self, g: Emitter, group: Value) -> Value:
        if not self.packed:
            return position(g, self.bounds[0], group) if self.bounds else group * self.length(g)
        first = g.select(self.has_gaps(g), 0, position(g, self.bounds[0], g.integer(0)))
        return g.select(self.is_too_full(g), 0, first + self.total_before(g, group))

    def end(self, g: Emitter, group: Value) -> Value:
        return position(g, self.bounds[1], group) if self.bounds[1:] else self.offset(g, group + 1)

    def total_before(self, g: Emitter, group: Value) -> Value:
        return g.select(group > 0, self.packed[0].load(g, g.call(max, group - 1, 0)), 0)

    def is_too_full(self, g: Emitter) -> Value:
        """Whether the ranges overlap too much to be packed. Then all segments are empty."""
        return self.total_before(g, self.groups(g)) > self.length(g)

    def has_gaps(self, g: Emitter) -> Value:
        """Else the ranges follow one another, and packing has left all rows in place."""
        return self.packed[1].load(g, self.groups(g) - 1)

    def real_row(self, g: Emitter, row: Value) -> Value:
        return g.branch(self.has_gaps(g), lambda: position(g, self.packed[2], row), lambda: row) if self.packed else row
