"""A hash table that holds, for each distinct key of a sequence, the index at which it first occurs.

A slot has that index with its bits inverted, so 0 is an empty one, and an atomic maximum keeps the first. The bits that
are left over hold a tag from the key's hash, so that a search seldom looks at any key but the right one.
"""

import copy
import functools
import math
import operator
from collections.abc import Callable
from typing import Any

from ..._core import types
from ..._core.extents import apply
from ..._core.shapes import Shape
from ..._core.types import INT64, UINT32, UINT64, Type
from ..._ir import Emitter, Node, Value, View, Walk
from ..._ir.derived import Walked, at_any_place
from ..._ir.lazy import Wrapper
from ..._runtime import Call
from .._composing import zeros
from .._sorts import ordering

MOST_KEYS, MOST_PROBES = 2**31 - 1, 256
MIXERS = 0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93


def has_nan(g: Emitter, key: Value) -> Value:
    return functools.reduce(operator.or_, (number.differs(number) for number in g.scalars(key)))


def bits_for(keys: int) -> int:
    """Of the slots for so many keys."""
    return (2 * keys).bit_length() or 1


def _size(bits: int) -> int:
    return 1 << bits


def _mask_for(count: int) -> int:
    return (1 << count.bit_length()) - 1


class Table(Wrapper):
    """`compared` are the types that its own keys and those sought become. If it `may_fill`, a long search gives up."""

    def __init__(
        self, call: Call, keys: Node, shape: Shape, bits: int, compared: tuple[Type, Type], may_fill: bool = False
    ) -> None:
        self.may_fill = may_fill
        self.size, self.bits, self.compared = apply(_size, bits), bits, compared
        self.index_mask = apply(_mask_for, apply(min, math.prod(shape), MOST_KEYS))
        super().__init__(call, keys.name, zeros(call, self.size, UINT32), Walked(keys, Walk(shape)))

    def fit(self, view: View) -> Any:
        self.at = view.state.keep(64 - self.bits, self.size - 1, self.index_mask)
        self.children = tuple(at_any_place(child, view) for child in self.children)
        return self.at, self.compared, self.may_fill, tuple(child.key for child in self.children)

    def without_keys(self) -> "Table":
        """For a kernel that may overwrite them."""
        table = copy.copy(self)
        table.children = self.children[:1]
        return table

    def item(self, g: Emitter, index: Value) -> Value:
        return self.children[1].load(g, index)

    def _word(self, g: Emitter, which: int) -> Value:
        return g.convert(g.number(self.at + which), UINT32)

    def _index_in(self, g: Emitter, entry: Value) -> Value:
        return g.convert(g.convert((entry ^ -1) & self._word(g, 2), UINT32), INT64)

    def first(self, g: Emitter, slot: Value) -> Value:
        """-1 for an empty slot."""
        entry = self.inner.load(g, g.convert(slot, INT64))
        return g.select(entry.equals(0), -1, self._index_in(g, entry))

    def hash(self, g: Emitter, key: Value) -> tuple[Value, Value]:
        """The first slot to look at, and the tag, with all bits of the index set."""
        mixed = g.zero(UINT64)
        for part in ordering.parts_in_order(g, key):
            mixed = g.convert((mixed ^ g.convert(part, UINT64)) * MIXERS[0], UINT64)
            mixed = mixed ^ mixed >> 32
        mixed = g.convert(mixed * MIXERS[1], UINT64)
        return g.convert(mixed >> (g.number(self.at) & 63), UINT32), g.convert(mixed | self._word(g, 2), UINT32)

    def _search(self, g: Emitter, key: Value, claim: Callable[[Value, Value], Value] | None) -> list[Value]:
        """The slot that has the key or is empty, and its entry. `claim(slot, tag)` gives that of one found empty."""
        home, tag = self.hash(g, key)

        def has_tag(entry: Value) -> Value:
            return g.convert(entry | self._word(g, 2), UINT32).equals(tag)

        def is_far(slot: Value) -> Value:
            return (g.convert(slot - home & self._word(g, 1), UINT32) >= MOST_PROBES) & self.may_fill

        def next_slot(state: Value) -> tuple[Value, Value]:
            slot = g.convert(g.fields(state)[0] + 1 & self._word(g, 1), UINT32)
            entry = self.inner.load(g, g.convert(slot, INT64))
            entry = g.select(is_far(slot), g.zero(UINT32), entry)
            return g.compound([slot, entry]), entry.differs(0) & ~has_tag(entry)

        def next_candidate(state: Value) -> tuple[Value, Value]:
            slot, found = g.fields(g.repeat(state, next_slot))
            entry = (
                g.branch(found.equals(0) & ~is_far(slot), lambda: claim(slot, tag), lambda: found) if claim else found
            )

            def is_other() -> Value:
                return ~g.call(
                    ordering.is_same,
                    ordering.common_key(g, self.item(g, self._index_in(g, entry)), *self.compared),
                    key,
                )

            return g.compound([slot, entry]), g.branch(
                entry.differs(0) & has_tag(entry), is_other, lambda: entry.differs(0)
            )

        slot, entry = g.fields(g.repeat(g.compound([g.convert(home - 1, UINT32), g.zero(UINT32)]), next_candidate))
        return [g.select(is_far(slot), -1, g.convert(slot, INT64)), entry]

    def insert(self, g: Emitter, index: Value, item: Value) -> tuple[Value, Value]:
        """Returns the slot, or -1 if it gave up, and whether the key is new."""
        slots: Any = self.inner

        def swap(operation: str, slot: Value, tag: Value) -> Value:
            expected = [g.zero(UINT32)] * (operation == "cas")
            return g.atomic(
                operation, slots.address(g, g.convert(slot, INT64)), *expected, g.convert(tag ^ index, UINT32)
            )

        key = ordering.common_key(g, item, *self.compared)
        slot, entry = self._search(g, key, functools.partial(swap, "cas"))
        with g.when(entry.differs(0) & (index < self._index_in(g, entry))):
            swap("max", slot, entry | self._word(g, 2))
        return slot, entry.equals(0)

    def find(self, g: Emitter, item: Value) -> Value:
        """The index of the first equal key, or -1."""
        entry = self._search(g, ordering.common_key(g, item, *reversed(self.compared)), None)[1]
        return g.convert(g.select(entry.equals(0), -1, self._index_in(g, entry)), types.INT32)
