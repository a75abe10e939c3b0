"""A reduction of single items by label. Each stretch of them is folded into a table, and then the tables are.

Where one table for all labels would be too large, a stable partition by the labels' high bits comes first.
"""

from typing import NamedTuple

from ..._core import types
from ..._core.extents import apply
from ..._ir import Emitter, Group, Node, Sizes, Value, Walk, zipped
from ..._ir.derived import Beside, Derived, Masked
from ..._ir.lazy import Map
from ..._ir.storage import Array
from ..._runtime import Arguments, Call, run
from .._composing import for_each, made_once, positions
from .._groups import Groups
from .._groups.labels import Labels, checked, high_bits
from . import tally
from .fold import Fold, Folding
from .operators import Skipping
from .reduction import Reduction, reduction_parts

MOST_VALUE_BYTES = 64
LEAST_PART = 256


class _Tabling(Folding):
    """Its input is the labels beside the items."""

    pattern = "table"
    loads_once = may_be_empty = True
    bounds: Node
    at: int  # the number of labels, and the mask that leaves a label's slot
    partial: Skipping | None  # how the tables are stored, unless there is only one

    def label(self, g: Emitter, index: Value) -> Value:
        label = checked(g, self.input.node.children[0].load(g, index), g.number(self.at))
        return g.select(label < 0, -1, label & g.number(self.at + 1))

    def item(self, g: Emitter, index: Value) -> Value:
        return self.input.node.children[1].load(g, index)

    def offset(self, g: Emitter, table: Value) -> Value:
        return self.bounds.load(g, table)

    def finish(self, g: Emitter, slot: Value, has_items: Value, total: Value) -> None:
        if not self.partial:
            return super().finish(g, slot, has_items, total)
        self.out.store(g, slot, self.partial.maybe(g, total, has_items.differs(0)))


class _Merging(Reduction):
    count_at: int

    def load(self, g: Emitter, index: Value) -> Value:
        return g.convert(self.item(g, index), self.value)

    def finish(self, g: Emitter, label: Value, has_items: Value, total: Value) -> None:
        with g.when(label < g.number(self.count_at)):  # the last part may have spare slots
            super().finish(g, label, has_items, total)


def _stretch(g: Emitter, table: Value, items: Value, count: Value) -> Value:
    return g.call(min, table * items, count)


def _find_part(g: Emitter, part: Value, labels: Node, key: Node, starts: Node, firsts: Node, *numbers: Value) -> None:
    """Tables begin wherever a part or a stretch does. Labels that are out of range stay in the last part."""
    parts, items, count = numbers

    def is_past(index: Value) -> Value:
        digits = [*g.scalars(g.call(key.load(g, index), labels.load(g, index)))]
        return (digits[0] * 65536 + digits[1] if digits[1:] else digits[0]) >= part

    start = g.bisect(g.select(part < parts, g.integer(0), count), count, is_past)
    starts.store(g, part, start)
    firsts.store(g, part, start // items + part)


def _bound_table(g: Emitter, table: Value, starts: Node, firsts: Node, bounds: Node, *numbers: Value) -> None:
    parts, items = numbers
    part = g.bisect(g.integer(0), parts + 1, lambda i: firsts.load(g, i) > table) - 1
    bounds.store(g, table, g.call(max, starts.load(g, part), (table - part) * items))


def _has_label(g: Emitter, label: Value) -> Value:
    return label >= 0


def _first(g: Emitter, pair: Value) -> Value:
    return g.fields(pair)[0]


def _slots_of_a_part(labels: int, most_slots: int) -> int:
    """As few as the fewest passes of the partition allow, and a power of two."""
    bits, most = (labels - 1).bit_length(), most_slots.bit_length() - 1
    passes = -(-(bits - most) // 8)
    return max(1 << max(bits - 8 * passes, 0), min(1 << most, LEAST_PART))


class _Tables(NamedTuple):
    """Table `i` is for the items from `bounds[i]` to the next. Part `j` has the tables from `firsts[j]` on."""

    pairs: Node  # the labels beside the items
    walk: Walk
    number: int
    bounds: Node
    firsts: Node | None = None


def _partition(call: Call, given: Arguments, groups: Labels, labels: Node, slots: int, stretch: int) -> _Tables:
    x, count, parts = given.x, groups.length, -(-groups.count // slots)
    if not all(isinstance(part, Array | Group) for part in x.tree()):  # making an item may fail
        x = Derived(x.type, _first, Masked(x, Derived(types.BOOL, _has_label, labels)))
    key, x = high_bits(call, apply(int.bit_length, slots - 1), parts - 1), made_once(call, x, groups.shape, count)
    parted = zipped(*(call.temporary((count,), node.declared or node.type) for node in (labels, x)))
    run(call, "sort_by_key", keys=labels, x=x, key=key, out=parted, axis=None, num_items=count)
    (labels, x), tables = parted.children, count // stretch + parts
    starts, firsts, bounds = (call.temporary((n + 1,), types.INT64) for n in (parts, parts, tables))
    for_each(call, parts + 1, _find_part, labels, key, starts, firsts, parts, stretch, count)
    for_each(call, tables + 1, _bound_table, starts, firsts, bounds, parts, stretch)
    return _Tables(
        Beside(labels, Map(call, x.name, x, given.map) if given.map else x), Walk((count,)), tables, bounds, firsts
    )


def fits_tables(given: Arguments, fold: Fold) -> bool:
    return max(types.slot_bytes(given.x.type), types.slot_bytes(fold.operator.held)) <= MOST_VALUE_BYTES


def reduce_by_tables(call: Call, given: Arguments, fold: Fold, groups: Labels) -> None:
    count, num_labels, target, labels = groups.length, groups.count, call.target, groups.without(given.where)
    results = Walk(given.result_shape or (num_labels,))  # a histogram's has several axes
    out, pairs, walk = fold.output(given.out, results.shape), Beside(labels, fold.source), Walk(groups.shape)
    slot_bytes = types.slot_bytes(fold.operator.held) + 5  # as in table.h
    is_whole = num_labels <= target.table_bytes // slot_bytes
    if target.has_tally and (count > target.table_items or not is_whole) and tally.can_serve(fold, count, num_labels):
        return tally.reduce(call, fold, pairs, walk, count, out, results)
    if target.has_tally and call.planned and given.result_shape:
        tally.reserve(call, fold, num_labels)  # a later call may bring fewer edges

    slots = (
        apply(max, num_labels, 1) if is_whole else apply(_slots_of_a_part, num_labels, target.part_bytes // slot_bytes)
    )
    stretch = apply(max, target.table_items, slots * target.slot_items)
    if is_whole:
        number = apply(max, -(-count // stretch), 1)
        tables = _Tables(
            pairs, walk, number, Derived(types.INT64, _stretch, positions(call, number + 1), stretch, count)
        )
    else:
        tables = _partition(call, given, groups, labels, slots, stretch)
    partial = None if is_whole and tables.number == 1 else Skipping(fold.operator)
    totals = partial and call.temporary((tables.number, slots), partial.held)
    kernel = _Tabling(
        **fold.parts(0, results, starts=not partial),
        input=call.port(tables.pairs, tables.walk),
        out=call.bind(totals) if totals else call.bind(out, call.into(out, results)),
        bounds=call.bind(tables.bounds),
        at=call.state.keep(num_labels, -1 if is_whole else slots - 1),
        partial=partial and partial.bind(call),
        mode=fold.mode,
    )
    call.launch(kernel, Sizes(count, tables.number if num_labels or partial else 0, slots))
    if partial and totals:
        fold.operator, rows = partial, Groups(call, totals, Arguments(axis=0, offsets=tables.firsts))
        parts = reduction_parts(call, rows, totals, out, results) | fold.parts(0, results)
        call.launch(_Merging(**parts, count_at=call.state.keep(num_labels), mode=fold.mode | rows.mode), rows.sizes)
