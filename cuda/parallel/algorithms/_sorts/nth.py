"""Items by their places in a group's order, found digit by digit and without sorting.

A block or a thread takes a whole group. A few long lines go through histograms instead, which fill the machine.
"""

from typing import Any

import numpy as np

from ..._core import types
from ..._core.types import INT32, INT64, UINT32, UINT64, Scalar
from ..._ir import BAD_OFFSETS, Emitter, Fixed, Kernel, Node, Sizes, Value, Walk
from ..._ir.derived import Along, Beside, Derived, Length
from ..._runtime import Call, run
from .._composing import for_each, positions
from .._groups import Cuts, Groups
from .._groups.cuts import is_range
from .._histograms.counting import count_bins
from . import ordering

MOST_PLACES, LEAST_LINES, LONGEST_ALONE = 8, 32, 1 << 16
DIGIT_BITS = 11
ROW = (1 << DIGIT_BITS) + 1  # of a histogram: the digits, and then the NaNs


def _scalar(items: Node) -> Scalar:
    return next(types.scalars(types.strong(items.type)))


def _ranked(g: Emitter, item: Value) -> tuple[Value, Value]:
    """Its rank, and its kind: 0 if it is left out, 2 for NaN, else 1."""
    number, counts = g.fields(item) if g.type_of(item).fields else (item, g.constant(True))
    rank = ordering.bits_in_order(g, number, types.as_scalar(types.strong(g.type_of(number))))
    return g.select(counts, rank, g.convert(g.constant(-1), g.type_of(rank))), counts * (number.differs(number) + 1)


class _Nth(Kernel):
    pattern = "nth"
    scalar: Scalar
    cuts: Cuts
    quantiles: Any

    def load(self, g: Emitter, index: Value) -> Value:
        return g.convert(g.compound(_ranked(g, self.item(g, index))), self.value)

    def _bounds(self, g: Emitter, group: Value) -> tuple[Value, Value]:
        cuts, length = self.cuts, self.cuts.length(g)
        if not self.has_segments:
            return group * length, (group + 1) * length
        first, segment = group // cuts.groups(g) * length, group % cuts.groups(g)
        begin, end = cuts.offset(g, segment), cuts.end(g, segment)
        g.check(is_range(begin, end, length), ValueError, BAD_OFFSETS)
        g.check(end - begin < 2**32, ValueError, "a range has 2**32 items or more")
        return first + begin, first + end

    def offset(self, g: Emitter, group: Value) -> Value:
        return self._bounds(g, group)[0]

    def end(self, g: Emitter, group: Value) -> Value:
        return self._bounds(g, group)[1]

    def wanted(self, g: Emitter, job: Value, count: Value) -> Value:
        return self.quantiles.wanted(g, job, count)  # type: ignore[no-any-return]

    def finish(self, g: Emitter, job: Value, count: Value, ranks: Value) -> None:
        self.quantiles.give(g, job, count, *(ordering.number_of(g, rank, self.scalar) for rank in g.fields(ranks)))


def _owner(g: Emitter, prefixes: Node, first: Value, targets: int, prefix: Value) -> Value:
    """The first of a line's targets that has this prefix, whose row serves all that do. Else -1."""
    owner = g.integer(-1)
    for target in reversed(range(targets)):
        owner = g.select(prefixes.load(g, first + target).equals(prefix), first + target, owner)
    return owner


def _bin(g: Emitter, pair: Value, prefixes: Node | None, targets: tuple[int], shift: Value, width: Value) -> Value:
    item, line = g.fields(pair)
    rank, kind = _ranked(g, item)
    known = g.convert(rank >> (shift & 63), g.type_of(rank))
    first, digit = line * targets[0], g.convert(known, INT32) & (g.integer(1) << (width & 31)) - 1
    if not prefixes:
        return g.select(kind > 0, first * ROW + g.select(kind > 1, ROW - 1, digit), -1)
    owner = _owner(g, prefixes, first, targets[0], g.convert(known >> (width & 63), g.type_of(rank)))
    return g.select((kind > 0) & (owner >= 0), owner * ROW + digit, -1)


def _narrow(g: Emitter, target: Value, running: Node, before: Node | None, after: Node, *parts: Any) -> None:
    """Adds a digit to a target's prefix. A state is that, the place among the items that have it, and their count."""
    quantiles, (targets,), width = parts
    first = target // targets * targets
    if before:
        prefix, place, count = g.fields(before.load(g, target))
        row = _owner(g, before.children[0], first, targets, prefix) * ROW
    else:
        prefix, row = g.zero(after.type.fields[0]), first * ROW
        count = g.select(
            running.load(g, row + ROW - 1) > running.load(g, row + ROW - 2), 0, running.load(g, row + ROW - 2)
        )
        place = g.call(min, quantiles.wanted(g, target // 2, count) + target % 2, count - 1)
    digit = g.bisect(row, row + ROW - 2, lambda i: running.load(g, i) > place) - row
    place = place - g.branch(digit > 0, lambda: running.load(g, row + digit - 1), lambda: g.integer(0))
    after.store(g, target, g.compound([prefix << width | g.convert(digit, g.type_of(prefix)), place, count]))


def _give(g: Emitter, job: Value, states: Node, quantiles: Any, scalar: Scalar) -> None:
    (low, _, count), (high, _, _) = (g.fields(states.load(g, job * 2 + i)) for i in (0, 1))
    quantiles.give(g, job, count, ordering.number_of(g, low, scalar), ordering.number_of(g, high, scalar))


def _by_histograms(call: Call, items: Node, groups: Groups, quantiles: Any, rank: Scalar) -> None:
    """Each quantile has two targets, and each target a row of counts in every pass."""
    scalar, targets, before = _scalar(items), (2 * int(quantiles.each),), None
    rows, pairs = (
        groups.lines * targets[0],
        Beside(items, Along(positions(call, groups.lines), 1) if groups.along else Length(call, 0)),
    )
    counts, running = (call.temporary((rows, ROW), INT64) for _ in range(2))
    for unknown in range(8 * scalar.size, 0, -DIGIT_BITS):
        width, after = min(unknown, DIGIT_BITS), call.temporary((rows,), types.Compound("tuple", (rank, INT64, INT64)))
        bins = Derived(INT32, _bin, pairs, before and before.children[0], targets, unknown - width, width)
        count_bins(call, bins, Walk(items.shape or ()), groups.count, rows * ROW, counts, Walk((rows, ROW)))
        run(call, "inclusive_scan", x=counts, op=Fixed(call, "op", np.add), axis=1, out=running)
        for_each(call, rows, _narrow, running, before, after, quantiles, targets, width)
        before = after
    for_each(call, rows // 2, _give, before, quantiles, scalar)


def select(call: Call, items: Node, groups: Groups, quantiles: Any) -> None:
    """`items` are one line or (lines, length), and may stand beside a mask."""
    scalar = _scalar(items)
    rank = UINT64 if scalar.size > 4 else UINT32
    # A plan's scratch must do for fewer lines.
    is_long = groups.length >= 2**32 or (groups.length > LONGEST_ALONE and (call.planned or groups.lines < LEAST_LINES))
    if is_long and not groups.bounds and groups.lines and quantiles.each:
        return _by_histograms(call, items, groups, quantiles, rank)
    kernel = _Nth(
        input=call.port(items, Walk(items.shape or ())),
        value=types.Compound("tuple", (rank, rank)),
        key_bytes=scalar.size,
        scalar=scalar,
        cuts=groups.cuts(),
        quantiles=call.bind(quantiles),
        has_segments=groups.is_pair,
    )
    call.launch(
        kernel, Sizes(groups.count, groups.lines * (groups.num_segments if groups.bounds else 1), quantiles.each)
    )
