"""A hash table that holds, for each distinct key of a sequence, the index at which it first occurs.

A slot has that index with its bits inverted. So 0 is an empty one, and an atomic maximum keeps the first.
"""

import functools
import operator
from typing import Any

from ..._core import types
from ..._core.extents import apply
from ..._core.types import INT64, UINT32, UINT64, Type
from ..._ir import Emitter, Node, Value, View, Walk, staged
from ..._ir.derived import Walked, at_any_place
from ..._ir.lazy import Wrapper
from ..._runtime import Call
from .._composing import zeros
from .._sorts import ordering

MOST_KEYS = 2**31 - 1
MIXERS = 0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93


@staged
def is_same(g: Emitter, a: Value, b: Value) -> Value:
    """All NaNs are one."""
    pairs = zip(g.scalars(a), g.scalars(b), strict=True)
    return functools.reduce(operator.and_, (x.equals(y) | (x.differs(x) & y.differs(y)) for x, y in pairs))


def has_nan(g: Emitter, key: Value) -> Value:
    return functools.reduce(operator.or_, (number.differs(number) for number in g.scalars(key)))


def bits_for(keys: int) -> int:
    """Of the slots for so many keys. Probes are shorter in an emptier table, while that fits a cache."""
    return (keys * (4 if keys <= 2**20 else 2)).bit_length() or 1


def _size(bits: int) -> int:
    return 1 << bits


class Table(Wrapper):
    """`compared` are the types that its own keys and those sought become."""

    def __init__(self, call: Call, keys: Node, shape: Any, bits: int, compared: tuple[Type, Type]) -> None:
        self.size, self.bits, self.compared = apply(_size, bits), bits, compared
        super().__init__(call, keys.name, zeros(call, self.size, UINT32), Walked(keys, Walk(shape)))

    def fit(self, view: View) -> Any:
        self.at = view.state.keep(64 - self.bits, self.size - 1)
        self.children = tuple(at_any_place(child, view) for child in self.children)
        return self.at, self.compared, tuple(child.key for child in self.children)

    def item(self, g: Emitter, index: Value) -> Value:
        return self.children[1].load(g, index)

    def first(self, g: Emitter, slot: Value) -> Value:
        return self.first_in(g, self.inner, slot)

    @staticmethod
    def first_in(g: Emitter, slots: Node, slot: Value) -> Value:
        """-1 for an empty slot."""
        return g.convert(g.convert(slots.load(g, slot) ^ -1, types.INT32), INT64)

    def _home(self, g: Emitter, key: Value) -> Value:
        mixed = g.zero(UINT64)
        for part in ordering.parts_in_order(g, key):
            mixed = g.convert((mixed ^ g.convert(part, UINT64)) * MIXERS[0], UINT64)
            mixed = mixed ^ mixed >> 32
        return g.convert(g.convert(mixed * MIXERS[1], UINT64) >> (g.number(self.at) & 63), INT64)

    def _ends_search(self, g: Emitter, entry: Value, key: Value) -> Value:
        def holds_key() -> Value:
            own = self.item(g, g.convert(g.convert(entry ^ -1, UINT32), INT64))
            return g.call(is_same, ordering.common_key(g, own, *self.compared), key)

        return g.branch(entry.differs(0), holds_key, lambda: entry.equals(0))

    def insert(
        self, g: Emitter, index: Value, item: Value, most_probes: int = 2**62, repeats: Node | None = None
    ) -> Value:
        """Returns the slot, or -1 if the table is too full. `repeats` becomes true if the key was there."""
        slots: Any = self.inner
        key, own = ordering.common_key(g, item, *self.compared), g.convert(index ^ -1, UINT32)
        home, mask = self._home(g, key), g.number(self.at + 1)

        def probe(count: Value) -> tuple[Value, Value]:
            place, entry = slots.address(g, slot := home + count & mask), slots.load(g, slot)
            entry = g.branch(entry.equals(0), lambda: g.atomic("cas", place, g.zero(UINT32), own), lambda: entry)
            is_placed = self._ends_search(g, entry, key)
            with g.when(is_placed & entry.differs(0) & (entry < own)):
                g.atomic("max", place, own)
            if repeats:
                with g.when(is_placed & entry.differs(0) & ~repeats.load(g, g.integer(0))):
                    repeats.store(g, g.integer(0), is_placed)
            count = g.select(is_placed, count, count + 1)
            return count, ~is_placed & (count < most_probes)

        count = g.repeat(g.integer(0), probe)
        return g.select(count < most_probes, home + count & mask, -1)

    def find(self, g: Emitter, item: Value) -> Value:
        """The index of the first equal key, or -1."""
        key = ordering.common_key(g, item, *reversed(self.compared))

        def probe(state: Value) -> tuple[Value, Value]:
            entry = self.inner.load(g, slot := g.fields(state)[0])
            return g.compound([slot + 1 & g.number(self.at + 1), entry]), ~self._ends_search(g, entry, key)

        entry = g.fields(g.repeat(g.compound([self._home(g, key), g.zero(UINT32)]), probe))[1]
        return g.convert(entry ^ -1, types.INT32)
