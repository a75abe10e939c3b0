"""isin and join: each item is looked up in a hash table of the other side's keys."""

import math
import os
from typing import Any

import numpy as np

from ..._arguments.libraries import untraced
from ..._core import types
from ..._core.extents import apply
from ..._core.options import flag
from ..._core.types import BOOL, INT32, INT64
from ..._ir import Emitter, Fixed, Kernel, Node, Sizes, Value, Walk
from ..._ir.derived import Derived
from ..._ir.lazy import Exact
from ..._ir.storage import HOST
from ..._runtime import Arguments, Call, Plan, algorithm, planner, run
from ..._targets.prepared import TooShort
from .._composing import as_node, beside, for_each, made_once, positions, stored, zeros
from .._groups.labels import Labels
from .._selections import compacting
from .._sorts import ordering
from .table import MOST_KEYS, Table, bits_for, has_nan

STRETCH = 256  # of a join's results, for which one search finds the left items


def _insert(g: Emitter, index: Value, table: Table, repeats: Node | None) -> None:
    item = table.item(g, index)
    with g.when(~has_nan(g, item)):
        is_new = table.insert(g, index, item)[1]
        if repeats:
            with g.when(~(is_new | repeats.load(g, g.integer(0)))):
                repeats.store(g, g.integer(0), ~is_new)


def _table_for(call: Call, keys: Node, sought: Node, repeats: Node | None = None) -> tuple[Table, int]:
    """Also returns the number of keys. `repeats` becomes true if two are equal."""
    shape, count = call.items(keys)
    call.expect(count <= MOST_KEYS, f"{keys.name} has {count} items, and the limit is {MOST_KEYS}")
    for node in (keys, sought):
        types.check_value(node.type, f"an item of {node.name}")
        types.refuse_own_methods(node.type, "__eq__", "__ne__")
    table = Table(
        call, made_once(call, keys, shape, count), shape, apply(bits_for, count), ordering.compared(keys, sought)
    )
    for_each(call, count, _insert, table, repeats)
    return table, count


def _is_in(g: Emitter, item: Value, table: Table, invert: bool) -> Value:
    return (table.find(g, item) >= 0).differs(invert)


def _set_up_isin(call: Call, given: Arguments) -> None:
    shape, count = call.items(given.x, given.num_items)
    out = call.output(given.out, shape if count == math.prod(shape) else (count,), BOOL)
    table = _table_for(call, given.values, given.x)[0]
    stored(call, Derived(BOOL, _is_in, given.x, table, flag("invert", given.invert)), shape, count, out)


def _columns(items: list[Any], like: Any, x: Any) -> Any:
    """An array for each field of the items, beside `x`. If there are none, `like` says what fields they have."""
    if isinstance(first := items[0] if items else like, tuple):
        columns = zip(*items, strict=True) if items else [()] * len(first)
        return tuple(_columns([*column], part, x) for column, part in zip(columns, first, strict=True))
    # NumPy would make floats of integers on both sides of 2**63.
    is_unsigned = all(isinstance(item, int | np.integer) for item in items) and max(items, default=0) >= 2**63
    return beside(np.array(items, np.uint64 if is_unsigned else None), x)


@algorithm(_set_up_isin, tries_first=True)
@untraced
def isin(
    x: Any, values: Any, *, invert: bool = False, out: Any = None, num_items: int | None = None, stream: Any = None
) -> Any:
    """Whether each item of `x` is among the `values`, which may also be a list, a set or a range. NaN is in none.

    >>> par.isin(np.array([4, 7, 1]), [1, 4])
    array([ True, False,  True])
    """
    is_listed = type(values) is tuple and not isinstance(x, tuple) and all(map(np.isscalar, values))
    if not (is_listed or isinstance(values, list | set | frozenset | range)):
        return None
    values = _columns([*values], x, x)
    return isin(x, values, invert=invert, out=out, num_items=num_items, stream=stream)


isin_into = planner("isin", ("np.array([7, 7, 2]), np.array([2]), np.zeros(3, bool)", "", "[False False  True]"))


def _find(g: Emitter, item: Value, table: Table) -> Value:
    return table.find(g, item)


def _report(g: Emitter, total: Value, room: Value, count: Node, may_retry: bool) -> None:
    count.store(g, g.integer(0), total)
    if not may_retry:
        g.check(total <= room, ValueError, "the outputs are too short for the pairs: the count says how many they are")


class _Pairing(Kernel):
    """For right keys that all differ. Its input is each left item's match."""

    pattern = "select"
    value, kept = INT64, types.Compound("tuple", (INT64, INT32))
    keeps_all: bool
    may_retry: bool
    pairs: tuple[Node, ...]
    total: Node
    room_at: int

    def flag(self, g: Emitter, part: Value, index: Value) -> Value:
        return (self.item(g, index) >= 0) | self.keeps_all

    def pick(self, g: Emitter, index: Value) -> Value:
        return g.compound([index, self.item(g, index)])

    def keep(self, g: Emitter, part: Value, position: Value, pair: Value) -> None:
        with g.when(position < g.number(self.room_at)):
            for out, index in zip(self.pairs, g.fields(pair), strict=True):
                out.store(g, position, index)

    def count(self, g: Emitter, part: Value, count: Value) -> None:
        _report(g, count, g.number(self.room_at), self.total, self.may_retry)


def _label(g: Emitter, index: Value, table: Table) -> Value:
    return table.find(g, table.item(g, index))


def _count_pairs(g: Emitter, match: Value, offsets: Node, keeps_all: bool) -> Value:
    match = g.convert(match, INT64)
    return g.branch(
        match < 0, lambda: g.integer(int(keeps_all)), lambda: offsets.load(g, match + 1) - offsets.load(g, match)
    )


def _pairs_before(g: Emitter, ends: Node, left: Value) -> Value:
    return g.branch(left > 0, lambda: ends.load(g, left - 1), lambda: g.integer(0))


def _find_stretch(g: Emitter, stretch: Value, ends: Node, firsts: Node, count: Value, *report: Any) -> None:
    firsts.store(g, stretch, g.bisect(g.integer(0), count, lambda left: ends.load(g, left) > stretch * STRETCH))
    with g.when(stretch.equals(0)):
        _report(g, _pairs_before(g, ends, count), *report)


def _give_pair(g: Emitter, position: Value, ends: Node, firsts: Node, count: Value, room: Value, *nodes: Node) -> None:
    matches, order, offsets, lefts, rights = nodes
    total = _pairs_before(g, ends, count)
    with g.when((position < total) & (total <= room)):
        low, high = (firsts.load(g, position // STRETCH + i) for i in (0, 1))
        left = g.bisect(low, high, lambda i: ends.load(g, i) > position)
        match, within = g.convert(matches.load(g, left), INT64), position - _pairs_before(g, ends, left)
        right = g.branch(
            match < 0, lambda: match, lambda: g.convert(order.load(g, offsets.load(g, match) + within), INT64)
        )
        lefts.store(g, position, left)
        rights.store(g, position, right)


def _set_up_join(call: Call, given: Arguments) -> None:
    if given.how not in ("inner", "left"):
        raise ValueError(f"how is {given.how!r}: expected 'inner' or 'left'")
    left, keeps_all, may_retry = given.left, given.how == "left", not given.out
    shape, count = call.items(left, given.num_items)
    for node in (left, given.right):
        call.expect(len(node.shape or (0,)) == 1, f"{node.name} has shape {node.shape}: for several keys, pass a tuple")
        if may_retry and node.has_effects:
            raise TypeError("without out=, join may not run atomic_add exactly once for each item")
    compacting.check_can_cut(call, given)
    room, repeats = given.k or count, zeros(call, 1, BOOL)
    table, num_right = _table_for(call, given.right, left, repeats)
    lefts, rights = given.outputs(2)
    outputs = call.index_output(lefts, (room,), count - 1), call.index_output(rights, (room,), num_right - 1, keeps_all)
    for out in outputs:
        call.expect(len(out.shape or (0,)) == 1, f"{out.name} has shape {out.shape}: expected one axis")
    room = min((math.prod(out.shape) for out in outputs if out.shape is not None), default=room)
    total = Exact(call, "the count", call.count_output(given.count, (), 0))
    matches = stored(call, Derived(INT32, _find, left, table), shape, count, call.temporary((count,), INT32))

    with call.only_if(repeats, 0):
        parts = {"input": call.port(matches, Walk((count,))), "total": call.bind(total), "keeps_all": keeps_all}
        both = tuple(call.bind(out, Walk(out.shape or (room,))) for out in outputs)
        call.launch(_Pairing(**parts, pairs=both, room_at=call.state.keep(room), may_retry=may_retry), Sizes(count))
    with call.only_if(repeats):
        labels = Derived(INT32, _label, positions(call, num_right), table)
        groups = Labels(call, Arguments(x=labels, labels=labels, num_segments=num_right))
        groups.sort()
        ends, firsts = call.temporary((count,), INT64), call.temporary((stretches := room // STRETCH + 2,), INT64)
        counts = Derived(INT64, _count_pairs, matches, groups.offsets, keeps_all)
        run(call, "inclusive_scan", x=counts, op=Fixed(call, "op", np.add), out=ends)
        for_each(call, stretches, _find_stretch, ends, firsts, count, room, total, may_retry)
        for_each(call, room, _give_pair, ends, firsts, count, room, matches, groups.order, groups.offsets, *outputs)


@algorithm(_set_up_join, name="join")
def _join(left: Any, right: Any, how: Any, k: Any, out: Any, num_items: Any, stream: Any) -> Any:
    """With room for `k` pairs, or else for one for each left item."""


@untraced
def join(
    left: Any, right: Any, how: str = "inner", *, out: Any = None, num_items: int | None = None, stream: Any = None
) -> Any:
    """Returns `(left indices, right indices)` of all pairs of equal keys, ordered by left and then by right.

    With `how="left"`, a left key that matches none pairs with -1. NaN matches nothing. It waits for the GPU, to learn
    the result's length. pandas calls this `merge`.

    >>> par.join(np.array([5, 7, 9]), np.array([9, 5, 5]))
    (array([0, 0, 2]), array([1, 2, 0]))
    """
    try:
        return _join(left, right, how, None, out, num_items, stream)
    except TooShort as short:
        count = short.args[0]
    message = f"the join has {count} pairs, which take {16 * count / 2**30:.1f} GiB: some keys repeat on both sides"
    # Linux would grant more memory than it has, and end the process later.
    most = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if as_node(left)[0].device == HOST else 2**40
    if 16 * count > most:
        raise MemoryError(message)
    try:
        return _join(left, right, how, count, out, num_items, stream)
    except Exception as error:  # each library has its own for a lack of memory
        error.add_note(message)
        raise


class JoinPlan(Plan, of="join", outputs="d_left_out, d_right_out", counted=True):
    pass


def join_into(d_left: Any, d_right: Any, d_left_out: Any, d_right_out: Any, d_count: Any, how: str = "inner") -> Plan:
    """Plans `join`. Call it as `plan(temp_storage, d_left, d_right, d_left_out, d_right_out, d_count, num_items)`.

    Outputs that are too short are a fault, after which `d_count` says how long they must be.

    >>> arrays = np.array([5, 7]), np.array([5, 5]), *np.zeros((2, 3), int), np.zeros(1, int)
    >>> plan = par.join_into(*arrays)
    >>> _ = plan(np.empty(plan(None, *arrays), np.uint8), *arrays)
    >>> print(*arrays[2:])
    [0 0 0] [0 1 0] [2]
    """
    return JoinPlan(left=d_left, right=d_right, out=(d_left_out, d_right_out), count=d_count, how=how)
