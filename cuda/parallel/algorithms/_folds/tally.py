"""Built-in sums and extremes by label, as integers, which atomics may combine in any order.

A sum is a long number in digits of 32 bits. For floats it spans their whole range, so only its result is rounded.
"""

import math

import numpy as np

from ..._core import types
from ..._core.builtins import BUILTINS
from ..._core.extents import apply
from ..._core.types import INT32, INT64, SCALARS, UINT64, Scalar
from ..._ir import Emitter, Node, Sizes, Value, Walk
from ..._ir.storage import Array
from ..._runtime import Call
from .._composing import positions, tasks, zeros
from .._groups.labels import checked
from .._sorts import ordering
from .fold import Fold, Folding

MOST_COLUMN_BYTES, FEWEST_COLUMNS = 220_000, {"f": 5, "i": 2, "u": 2}
SPECIAL = 2  # the first columns of a float count infinities of either sign. A NaN counts as both
_LARGEST = {
    BUILTINS[op]: op in (max, np.maximum, np.fmax) for op in (min, max, np.minimum, np.maximum, np.fmin, np.fmax)
}


def can_serve(fold: Fold, count: int, labels: int) -> bool:
    total, builtin = fold.operator.total, fold.operator.builtin
    if not (isinstance(total, Scalar) and total.kind in "iuf" and (builtin in _LARGEST or builtin is BUILTINS[np.add])):
        return False
    if getattr(fold.operator, "extremes", total) != total:  # then no items and the least ones give different results
        return False
    columns = 2 if builtin in _LARGEST else FEWEST_COLUMNS[total.kind]
    return not fold.source.has_effects and count < 2**31 and 0 < labels <= MOST_COLUMN_BYTES // (4 * columns)


def _columns(total: Scalar) -> int:
    """With one for the carries out of the highest digit."""
    return {"float32": SPECIAL + 10, "float64": SPECIAL + 67}.get(total.name, 3)


def reserve(call: Call, fold: Fold, labels: int) -> None:
    """The scratch that a tally of up to so many labels would take."""
    if can_serve(fold, 1, 1):
        total = types.as_scalar(fold.operator.total)
        call.temporary(
            (apply(min, labels, MOST_COLUMN_BYTES // (4 * FEWEST_COLUMNS[total.kind])), _columns(total)), INT64
        )


def _cut(g: Emitter, number: Value) -> tuple[Value, Value]:
    """A signed digit, and the rest."""
    low = g.convert(number, INT32)
    return low, (number >> 32) + (low < 0)


def _digits_of_float(g: Emitter, number: Value, scalar: Scalar) -> list[Value]:
    """The column, and the digits from there up."""
    fraction_bits, highest = np.finfo(scalar.name).nmant, 2 * np.finfo(scalar.name).maxexp - 1
    bits = g.reinterpret(number, whole := SCALARS[f"int{8 * scalar.size}"])
    exponent = g.convert(bits >> fraction_bits & highest, INT32)
    size = g.convert(bits & (1 << fraction_bits) - 1 | g.select(exponent > 0, 1 << fraction_bits, 0), whole)
    mantissa, place = g.convert(g.select(bits < 0, size * -1, size), whole), g.convert(exponent - (exponent > 0), INT32)
    if scalar.size == 4:
        digits = [*_cut(g, g.convert(mantissa, INT64) << (place & 31))]
    else:
        low, high = _cut(g, mantissa)
        low, carried = _cut(g, g.convert(low, INT64) << (place & 31))
        digits = [low, *_cut(g, (high << (place & 31)) + carried)]
    finite, words = [(place >> 5) + SPECIAL, *digits], types.Compound("tuple", (INT32,) * (len(digits) + 1))
    special = [g.integer(0), ~(number < 0), ~(number > 0), *[g.integer(0)] * (len(digits) - 2)]
    return g.fields(g.select(exponent < highest, *(g.convert(g.compound(parts), words) for parts in (finite, special))))


class _Tallying(Folding):
    cells: Array
    labels_at: int

    @property
    def scalar(self) -> Scalar:
        return types.as_scalar(self.operator.total)

    def _flipped(self, g: Emitter, rank: Value) -> Value:
        unsigned = SCALARS[f"uint{8 * self.scalar.size}"]
        flip = g.convert(g.constant(-int(not _LARGEST[self.operator.builtin])), unsigned)  # type: ignore[index]
        return g.convert(g.convert(rank, unsigned) ^ flip, unsigned)


class _Gathering(_Tallying):
    pattern = "tally"

    def _digits(self, g: Emitter, number: Value) -> list[Value]:
        if not self.key_bytes:
            if self.scalar.kind == "f":
                return _digits_of_float(g, number, self.scalar)
            return [g.integer(0), *_cut(g, g.convert(number, INT64))]
        rank = self._flipped(g, ordering.bits_in_order(g, number, self.scalar))
        if self.scalar.kind == "f":  # the ranks next to 0 and to the largest are both NaNs
            skips = self.operator.builtin in (BUILTINS[np.fmin], BUILTINS[np.fmax])
            rank = g.select(number.differs(number), g.convert(g.constant(1 if skips else -2), g.type_of(rank)), rank)
        return [g.integer(0), rank, *[rank >> 32] * (self.key_bytes > 4)]

    def load(self, g: Emitter, index: Value) -> Value:
        labels, items = self.input.node.children
        label = checked(g, labels.load(g, index), g.number(self.labels_at))
        number = g.branch(label >= 0, lambda: self.operator.hold(g, items.load(g, index)), lambda: g.zero(self.scalar))
        return g.convert(g.compound([label + 1, *self._digits(g, number)]), self.value)

    def count(self, g: Emitter, cell: Value, amount: Value) -> None:
        g.atomic("max" if self.key_bytes else "add", self.cells.address(g, cell), amount)


class _Settling(_Tallying):
    pattern = "transform"

    def load(self, g: Emitter, index: Value) -> Value:
        return g.zero(self.value)

    def store(self, g: Emitter, label: Value, _: Value) -> None:
        cells = [self.cells.load(g, g.number(self.labels_at) * i + label) for i in range(self.columns)]
        has_items = g.integer(1)
        if self.operator.is_extreme:
            has_items = g.convert(cells[0].differs(0), INT64)
            total = ordering.number_of(g, self._flipped(g, cells[0]), self.scalar)
            total = g.select(total.differs(total), math.nan, total) if self.scalar.kind == "f" else total
        else:
            total = self._rounded(g, cells) if self.scalar.kind == "f" else cells[0] + (cells[1] << 32)
        self.finish(g, label, has_items, g.convert(total, self.value))

    def _rounded(self, g: Emitter, cells: list[Value]) -> Value:
        """With signed digits, the highest that is not 0 outweighs all others, so they cannot cancel."""
        carried, top, total = g.integer(0), g.integer(0), g.zero(types.FLOAT64)
        leading = total
        for column, cell in enumerate(cells[SPECIAL:]):
            digit, carried = _cut(g, cell + carried)
            total = total * 2.0**-32 + g.convert(digit, types.FLOAT64)
            leading, top = g.select(digit.differs(0), total, leading), g.select(digit.differs(0), column, top)
        limits = np.finfo(self.scalar.name)
        finite = g.call(math.ldexp, leading, g.convert(top * 32 + (limits.minexp - limits.nmant), INT32))
        rises, falls = cells[0] > 0, cells[1] > 0
        return g.select(rises, g.select(falls, math.nan, math.inf), g.select(falls, -math.inf, finite))

    @property
    def columns(self) -> int:
        return 1 if self.operator.is_extreme else _columns(self.scalar)


def reduce(call: Call, fold: Fold, pairs: Node, walk: Walk, count: int, out: Node, results: Walk) -> None:
    """`pairs` are the labels beside the items."""
    total, is_extreme, labels = types.as_scalar(fold.operator.total), fold.operator.is_extreme, math.prod(results.shape)
    columns, digits = (1, -(-total.size // 4)) if is_extreme else (_columns(total), 2 + (total == types.FLOAT64))
    cells = zeros(call, columns * labels, UINT64 if is_extreme else INT64)
    parts = fold.parts(0, results, starts=False) | {"value": types.Compound("tuple", (INT32,) * (2 + digits))}
    parts |= {"input": call.port(pairs, walk), "cells": call.bind(cells), "labels_at": call.state.keep(labels)}
    call.launch(_Gathering(**parts, key_bytes=total.size * is_extreme), Sizes(count, labels, columns))
    parts = (
        fold.parts(0, results) | tasks(call, positions(call, labels)) | {"out": call.bind(out, call.into(out, results))}
    )
    call.launch(_Settling(**parts, cells=call.bind(cells), labels_at=call.state.keep(labels)), Sizes(labels))
