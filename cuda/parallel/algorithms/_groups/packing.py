"""Makes adjacent segments of ranges in any order, by a permutation of the rows: each range's in turn, then the rest.

`owners` is its inverse. It is never cleared, since an entry counts only if the permutation agrees with it.
"""

from typing import Any

import numpy as np

from ..._core import types
from ..._ir import BAD_OFFSETS, Emitter, Fixed, Kernel, Node, Sizes, Value, View, Walk, zipped
from ..._ir.lazy import Position
from ..._runtime import Call, run
from .cuts import Cuts, is_range, position

OVERLAP = "the ranges overlap, but here each item has one result"


class _Lengths(Node):
    """Each range's length, and whether it begins elsewhere than the one before it ends."""

    def __init__(self, call: Call, bounds: tuple[Node, ...], count: int, length: int) -> None:
        super().__init__(call, "offsets")
        self.children, self.shape, self.length = bounds, (count,), length

    @property
    def type(self) -> types.Type:
        return types.Compound("tuple", (types.INT64, types.INT64))

    def fit(self, view: View) -> Any:
        self.at = view.state.keep(self.length)
        return self.at, super().fit(view.whole(view.frame))

    def load(self, g: Emitter, index: Value) -> Value:
        begin, end = (position(g, part, index) for part in self.children)
        g.check(is_range(begin, end, g.number(self.at)), ValueError, BAD_OFFSETS)
        has_gap = (index > 0) & begin.differs(position(g, self.children[1], g.call(max, index - 1, 0)))
        return g.convert(g.compound([end - begin, has_gap]), self.type)


class _Packing(Kernel):
    value = kept = types.INT64
    cuts: Cuts
    owners: Node

    def total(self, g: Emitter) -> Value:
        return self.cuts.total_before(g, self.cuts.groups(g))


class _PlaceRanges(_Packing):
    pattern = "transform"

    def store(self, g: Emitter, index: Value, _: Value) -> None:
        cuts = self.cuts
        with g.when(cuts.has_gaps(g) & (index < self.total(g))):
            group = g.bisect(g.integer(0), cuts.groups(g), lambda i: cuts.packed[0].load(g, i) > index)
            row = position(g, cuts.bounds[0], group) + index - cuts.total_before(g, group)
            cuts.packed[2].store(g, index, row)
            self.owners.store(g, row, index)


class _PlaceTheRest(_Packing):
    pattern = "select"

    def flag(self, g: Emitter, part: Value, row: Value) -> Value:
        def is_outside() -> Value:
            owner, total = position(g, self.owners, row), g.call(min, self.total(g), self.cuts.length(g))
            return g.branch(
                g.below(owner, total), lambda: position(g, self.cuts.packed[2], owner).differs(row), lambda: row >= 0
            )

        return g.branch(self.cuts.has_gaps(g), is_outside, lambda: row < 0)

    def pick(self, g: Emitter, row: Value) -> Value:
        return row

    def keep(self, g: Emitter, part: Value, rank: Value, row: Value) -> None:
        with g.when(self.total(g) + rank < self.cuts.length(g)):
            self.cuts.packed[2].store(g, self.total(g) + rank, row)

    def count(self, g: Emitter, part: Value, count: Value) -> None:
        g.check(~self.cuts.has_gaps(g) | (self.total(g) + count).equals(self.cuts.length(g)), ValueError, OVERLAP)


def pack(call: Call, bounds: tuple[Node, ...], count: int, length: int, may_overlap: bool) -> tuple[Node, ...]:
    """Returns `Cuts.packed`. With `may_overlap`, the rows outside all ranges get no place."""
    totals, gaps = call.temporary((count,), types.INT64), call.temporary((count,), types.BOOL)
    lengths, add = _Lengths(call, bounds, count, length), Fixed(call, "op", np.add)
    run(call, "inclusive_scan", x=lengths, op=add, out=zipped(totals, gaps))
    places, owners = (call.temporary((length,), types.INT64 if length > 2**32 else types.UINT32) for _ in range(2))
    for kernel in (_PlaceRanges, _PlaceTheRest)[: 2 - may_overlap]:
        starts = call.bind(bounds[0], Walk(bounds[0].shape or (count,)))
        cuts = Cuts(call.state.keep(length, 1, count, 1), (starts,), tuple(map(call.bind, (totals, gaps, places))))
        rows = call.port(Position(call, "rows"), Walk((length,)))
        call.launch(kernel(input=rows, cuts=cuts, owners=call.bind(owners)), Sizes(length))
    return totals, gaps, places
