"""unique: a hash table finds the distinct items of a long input. If they are too many for it, all are sorted."""

import math
from typing import Any

import numpy as np

from ..._core import types
from ..._core.extents import apply
from ..._core.options import flag
from ..._core.shapes import Shape
from ..._core.types import INT32, INT64, UINT8
from ..._ir import Emitter, Fixed, Kernel, Node, Sizes, Value, Walk, staged, zipped
from ..._ir.derived import Beside, Derived, Walked
from ..._ir.lazy import Discard, Flat, Gather, Map, Position, StarMap
from ..._runtime import Arguments, Call, algorithm, planner, run
from .._composing import index_type, made_once, positions, same, stored, zeros
from .._groups.labels import high_bits
from .._histograms.counting import count_bins
from .._selections import compacting
from .._sorts.ordering import is_same
from .table import MOST_KEYS, MOST_PROBES, Table

LEAST_HASHED, FEW_BITS, MOST_BITS = 1 << 18, 15, 21
LEAST_PARTED = 1 << 22
COUNTED = 64  # one slot in so many is counted when it is taken


@staged
def _differs(g: Emitter, a: Value, b: Value) -> Value:
    return ~is_same(g, a, b)


def _previous(index: int) -> int:
    return max(index - 1, 0)


def _bits(count: int) -> int:
    """Few enough that sorting the slots costs little beside sorting the items."""
    return min(count.bit_length() - 4, MOST_BITS)


def _recall(g: Emitter, item: Value, table: Table, known: Node, size: Value) -> Value:
    """`known` has each slot's number, or 0 until that is noted. It spares the look at where that first occurs."""

    def probe(state: Value) -> tuple[Value, Value]:
        slot, left = g.fields(state)[0] + 1 & size - 1, g.fields(state)[1] - 1
        number = known.load(g, slot)
        found = g.compound([slot, g.select(number.equals(0), 0, left)])
        return found, number.differs(item) & (g.fields(found)[1] > 0)

    start = g.convert(table.hash(g, item)[0], INT64) - 1
    slot, left = g.fields(g.repeat(g.compound([start, g.integer(MOST_PROBES)]), probe))
    return g.select(left > 0, slot, -1)


def _slot_of(
    g: Emitter, pair: Value, table: Table, known: Node | None, taken: Any, method: Node, *numbers: Value
) -> Value:
    (item, index), (own, size), zero = g.fields(pair), numbers, g.integer(0)

    def insert() -> Value:
        slot, is_new = table.insert(g, index, item)
        with g.when(is_new & ((slot & COUNTED - 1).equals(0) | (slot < 0))):
            count = g.atomic("add", taken.address(g, zero), g.integer(COUNTED))
            with g.when((count * 5 > size * 3) | (slot < 0)):
                method.store(g, zero, own + 1)
        if known:
            with g.when((slot >= 0) & known.load(g, g.call(max, slot, 0)).equals(0) & item.differs(0)):
                known.store(g, slot, item)
        return slot

    def find() -> Value:
        slot = _recall(g, item, table, known, size) if known else g.integer(-1)
        return g.branch(slot < 0, insert, lambda: slot)

    return g.branch(method.load(g, zero).equals(own), find, lambda: zero)


def _fill_table(
    call: Call, x: Node, shape: Shape, slots: Node, bits: int, method: Node, number: int, needs_firsts: bool
) -> Table:
    """Stores each item's slot. If the table gets too full, `method` moves on from its `number`."""
    key = types.strong(x.type)
    table = Table(call, x, shape, bits, (key, key), may_fill=True)
    known, taken = None if key.fields or needs_firsts else zeros(call, table.size, key), zeros(call, 1, INT64)
    found = Derived(INT32, _slot_of, Beside(x, Position(call, "")), table, known, taken, method, number, table.size)
    stored(call, found, shape, math.prod(slots.shape or ()), slots)
    return table


def _key_in(g: Emitter, slot: Value, table: Table) -> Value:
    """Any will do for an empty slot."""
    return table.item(g, g.call(max, table.first(g, slot), 0))


def _look_up(g: Emitter, slot: Value, places: Node) -> Value:
    return places.load(g, g.convert(slot, INT64))


class _Listing(Kernel):
    """Its input is the slots of the table beside their keys, in order."""

    pattern, value = "select", INT64
    kept: types.Type
    table: Table
    results: tuple[Node | None, ...]
    counts: Node | None  # by slot
    total: Node

    def flag(self, g: Emitter, part: Value, index: Value) -> Value:
        return self.table.first(g, g.fields(self.item(g, index))[1]) >= 0

    def pick(self, g: Emitter, index: Value) -> Value:
        return self.item(g, index)

    def keep(self, g: Emitter, part: Value, position: Value, pair: Value) -> None:
        (key, slot), (values, firsts, counts, places) = g.fields(pair), self.results
        assert values
        values.store(g, position, key)
        if firsts:
            firsts.store(g, position, self.table.first(g, slot))
        if counts and self.counts:
            counts.store(g, position, _look_up(g, slot, self.counts))
        if places:
            places.store(g, g.convert(slot, INT64), position)

    def count(self, g: Emitter, part: Value, count: Value) -> None:
        self.total.store(g, part, count)


def _sort_slots(call: Call, table: Table) -> Node:
    key, slots = table.children[1].type, positions(call, table.size)
    ordered = zipped(call.temporary((table.size,), key), call.temporary((table.size,), INT32))
    run(call, "sort_by_key", keys=Derived(key, _key_in, slots, table), x=Derived(INT32, same, slots), out=ordered)
    return ordered


def _list_table(
    call: Call, table: Table, ordered: Node, slots: Node, values: Node, extras: dict[str, Node], total: Node
) -> None:
    """`slots` has each item's."""
    size, count = table.size, math.prod(slots.shape or ())
    counts, places = (call.temporary((size,), INT32) if name in extras else None for name in ("counts", "inverse"))
    if counts:
        count_bins(call, slots, Walk((count,)), count, size, counts, Walk((size,)))
    outputs = values, extras.get("index"), extras.get("counts")
    kernel = _Listing(
        input=call.port(ordered, Walk((size,))),
        kept=types.strong(ordered.type),
        table=call.bind(table.without_keys()),
        results=(*(out and compacting.bind_output(call, out, count) for out in outputs), places and call.bind(places)),
        counts=counts and call.bind(counts),
        total=call.bind(total),
    )
    call.launch(kernel, Sizes(size))
    if places:
        inverse = extras["inverse"]
        flat = Walked(inverse, Walk(inverse.shape or (count,)), (count,))
        stored(call, Derived(INT64, _look_up, slots, places), (count,), out=flat)


def _sort(call: Call, x: Node, count: int, needs_order: bool) -> tuple[Node, Node]:
    ordered = call.temporary((count,), x.declared or x.type)
    order: Node = Position(call, "order")
    if needs_order:
        rows = stored(call, Derived(index_type(count), same, order), (count,) if x.shape is None else x.shape, count)
        order = call.temporary((count,), index_type(count))
        run(call, "sort_by_key", keys=x, x=rows, out=zipped(ordered, order), axis=None, num_items=count)
    else:
        run(call, "sort", x=x, out=ordered, axis=None, num_items=count)
    return ordered, order


def _list_runs(call: Call, ordered: Node, order: Node, values: Node, extras: dict[str, Node], total: Node) -> None:
    runs, nowhere = {"count": total, "equal": Fixed(call, "equal", is_same)}, Discard(call, "nowhere")
    if "counts" in extras:
        run(call, "run_length_encode", x=ordered, out=zipped(values, extras["counts"]), **runs)
    if "index" in extras or "counts" not in extras:
        run(call, "unique_by_key", keys=ordered, x=order, out=zipped(values, extras.get("index", nowhere)), **runs)
    if "inverse" in extras:
        before = Gather(
            call, "before", ordered, Map(call, "", Position(call, "", ordered.shape), Fixed(call, "", _previous))
        )
        heads = StarMap(call, "heads", zipped(before, ordered), Fixed(call, "", _differs))
        _scatter_ranks(call, heads, order, Flat(call, "the inverse", extras["inverse"]))


def _scatter_ranks(call: Call, heads: Node, order: Node, inverse: Node) -> None:
    """Writes all over a long array are slow, so a partition first brings those to each part of it together."""
    (count,), add = order.shape or (0,), Fixed(call, "op", np.add)
    if count < LEAST_PARTED:
        return run(call, "inclusive_scan", x=heads, op=add, out=Gather(call, inverse.name, inverse, order))
    ranks, places, parted = (call.temporary((count,), order.type) for _ in range(3))
    run(call, "inclusive_scan", x=heads, op=add, out=ranks, dtype=types.to_dtype(order.type))
    key = high_bits(call, apply(int.bit_length, count - 1) - 8, 255)
    run(call, "sort_by_key", keys=order, x=ranks, key=key, out=zipped(places, parted))
    stored(call, parted, (count,), out=Gather(call, inverse.name, inverse, places))


def _set_up(call: Call, given: Arguments) -> None:
    x, (shape, count) = given.x, call.items(given.x, given.num_items)
    wanted = [
        name for name in ("index", "inverse", "counts") if flag(f"return_{name}", getattr(given, f"return_{name}"))
    ]
    compacting.check_can_cut(call, given)
    first, *outs = given.outputs(1 + len(wanted)) if wanted else (given.out,)
    values, extras = call.item_output(first, (count,), x), {}
    for name, out in zip(wanted, outs, strict=True):
        own = shape if name == "inverse" and count == math.prod(shape) else (count,)
        extras[name] = out = call.index_output(out, own, count - (name != "counts"))
        call.into(out, Walk(own if name == "inverse" else out.shape or own))
    call.pipeline.cuts = (0, *(None if name == "inverse" else 0 for name in wanted)) if wanted else 0
    total = call.count_output(given.count, (), count)

    method, tables = None, []  # the number of the table to use, and after the last the sort
    if LEAST_HASHED <= count <= MOST_KEYS and all(scalar.kind != "c" for scalar in types.scalars(x.type)):
        method, x, bits = zeros(call, 1, UINT8), made_once(call, x, shape, count), apply(_bits, count)
        slots = call.temporary((count,), INT32)
        for number, own_bits in enumerate(
            (FEW_BITS, bits) if call.target.tries_small_table and bits > FEW_BITS else (bits,)
        ):
            with call.only_if(method, number):
                tables.append(_fill_table(call, x, shape, slots, own_bits, method, number, "index" in extras))
    # An output may be the input, so all that reads that comes first.
    with call.only_if(method, len(tables)):
        ordered, order = _sort(call, x, count, bool(extras.keys() - {"counts"}))
    listings = []
    for number, table in enumerate(tables):
        with call.only_if(method, number):
            listings.append(_sort_slots(call, table))
    for number, (table, listing) in enumerate(zip(tables, listings, strict=True)):
        with call.only_if(method, number):
            _list_table(call, table, listing, slots, values, extras, total)
    with call.only_if(method, len(tables)):
        _list_runs(call, ordered, order, values, extras, total)


@algorithm(_set_up)
def unique(
    x: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    *,
    out: Any = None,
    num_items: int | None = None,
    stream: Any = None,
) -> Any:
    """The distinct items in order, with all NaNs as one, as `np.unique` gives them.

    It may also return where each first occurs, each item's place among them, and how often each occurs; `out` is then
    a tuple. It waits for the GPU, to learn the result's length.

    >>> par.unique(np.array([7, 2, 7, 5]), return_inverse=True, return_counts=True)
    (array([2, 5, 7]), array([2, 0, 2, 1]), array([1, 1, 2]))
    """


unique_into = planner(
    "unique", ("np.array([7, 7, 2]), np.zeros(3, int), np.zeros(1, int)", "", "[2 7 0] [2]"), counted=True
)
