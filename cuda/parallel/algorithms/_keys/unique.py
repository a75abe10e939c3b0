"""unique: a hash table finds the distinct items of a long input. If they are too many for it, all items are sorted."""

import math
from typing import Any

import numpy as np

from ..._core import types
from ..._core.extents import apply
from ..._core.options import flag
from ..._core.types import BOOL, INT32, INT64
from ..._ir import Emitter, Fixed, Kernel, Node, Sizes, Value, Walk, staged, zipped
from ..._ir.derived import Beside, Derived
from ..._ir.lazy import Discard, Flat, Gather, Map, Position, StarMap
from ..._runtime import Arguments, Call, algorithm, planner, run
from .._composing import index_type, is_false, made_once, positions, same, stored, zeros
from .._histograms.counting import count_bins
from .._selections import compacting
from .table import MOST_KEYS, Table, is_same

LEAST_HASHED, MOST_BITS, MOST_PROBES = 1 << 18, 21, 128


@staged
def _differs(g: Emitter, a: Value, b: Value) -> Value:
    return ~is_same(g, a, b)


def _previous(index: int) -> int:
    return max(index - 1, 0)


def _bits(count: int) -> int:
    """Few enough that sorting the slots costs little beside sorting the items."""
    return min(count.bit_length() - 4, MOST_BITS)


def _slot_of(g: Emitter, pair: Value, table: Table, is_full: Node) -> Value:
    (item, index), zero = g.fields(pair), g.integer(0)

    def insert() -> Value:
        with g.when((slot := table.insert(g, index, item, MOST_PROBES)) < 0):
            is_full.store(g, zero, slot < 0)
        return slot

    return g.branch(is_full.load(g, zero), lambda: zero, insert)


def _key_in(g: Emitter, slot: Value, table: Table) -> Value:
    """Any will do for an empty slot."""
    return table.item(g, g.call(max, table.first(g, slot), 0))


def _look_up(g: Emitter, slot: Value, places: Node) -> Value:
    return places.load(g, g.convert(slot, INT64))


class _Listing(Kernel):
    """Its input is the slots of the table beside their keys, in order."""

    pattern, value = "select", INT64
    kept: types.Type
    slots: Node
    results: tuple[Node | None, ...]
    counts: Node | None  # by slot
    total: Node

    def _first(self, g: Emitter, pair: Value) -> Value:
        return Table.first_in(g, self.slots, g.convert(g.fields(pair)[1], INT64))

    def flag(self, g: Emitter, part: Value, index: Value) -> Value:
        return self._first(g, self.item(g, index)) >= 0

    def pick(self, g: Emitter, index: Value) -> Value:
        return self.item(g, index)

    def keep(self, g: Emitter, part: Value, position: Value, pair: Value) -> None:
        (key, slot), (values, firsts, counts, places) = g.fields(pair), self.results
        assert values
        values.store(g, position, key)
        if firsts:
            firsts.store(g, position, self._first(g, pair))
        if counts and self.counts:
            counts.store(g, position, _look_up(g, slot, self.counts))
        if places:
            places.store(g, g.convert(slot, INT64), position)

    def count(self, g: Emitter, part: Value, count: Value) -> None:
        self.total.store(g, part, count)


def _list_table(call: Call, table: Table, slots: Node, values: Node, extras: dict[str, Node], total: Node) -> None:
    """`slots` has each item's."""
    size, keys, count = table.size, table.children[1], math.prod(slots.shape or ())
    ordered = zipped(call.temporary((size,), keys.type), call.temporary((size,), INT32))
    unordered = Derived(keys.type, _key_in, positions(call, size), table), Derived(INT32, same, positions(call, size))
    run(call, "sort_by_key", keys=unordered[0], x=unordered[1], out=ordered)
    counts, places = (call.temporary((size,), INT32) if name in extras else None for name in ("counts", "inverse"))
    if counts:
        count_bins(call, slots, Walk((count,)), count, size, counts, Walk((size,)))
    outputs = values, extras.get("index"), extras.get("counts")
    kernel = _Listing(
        input=call.port(ordered, Walk((size,))),
        kept=types.strong(ordered.type),
        slots=call.bind(table.inner),
        results=(*(out and compacting.bind_output(call, out, count) for out in outputs), places and call.bind(places)),
        counts=counts and call.bind(counts),
        total=call.bind(total),
    )
    call.launch(kernel, Sizes(size))
    if places:
        stored(
            call, Derived(INT64, _look_up, slots, places), (count,), out=Flat(call, "the inverse", extras["inverse"])
        )


def _sort(call: Call, x: Node, count: int, needs_order: bool) -> tuple[Node, Node]:
    ordered = call.temporary((count,), x.declared or x.type)
    order: Node = Position(call, "order")
    if needs_order:
        rows, order = Derived(index_type(count), same, order), call.temporary((count,), index_type(count))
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
        inverse = Gather(call, "the inverse", Flat(call, "the inverse", extras["inverse"]), order)
        run(call, "inclusive_scan", x=heads, op=Fixed(call, "op", np.add), out=inverse)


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

    is_full = table = None
    if LEAST_HASHED <= count <= MOST_KEYS and all(scalar.kind != "c" for scalar in types.scalars(x.type)):
        x, is_full, key = made_once(call, x, shape, count), zeros(call, 1, BOOL), types.strong(x.type)
        table = Table(call, x, shape, apply(_bits, count), (key, key))
        slots = Derived(INT32, _slot_of, Beside(x, Position(call, "")), table, is_full)
        slots = stored(call, slots, shape, count, call.temporary((count,), INT32))
    # An output may be the input, so all that reads that comes first.
    with call.only_if(is_full):
        ordered, order = _sort(call, x, count, bool(extras.keys() - {"counts"}))
    if is_full and table:
        with call.only_if(Derived(BOOL, is_false, is_full)):
            _list_table(call, table, slots, values, extras, total)
    with call.only_if(is_full):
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
