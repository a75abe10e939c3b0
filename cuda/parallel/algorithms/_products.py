"""Products of floats, held as a mantissa and an exponent so that no part of one overflows.

A wide value is `(mantissas, exponents)`, both shaped as the plain value is. Integer fields keep an exponent of 0.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _types as types
from .._kernel import staged
from .._types import FLOAT32, FLOAT64, SCALARS, Scalar, Type

if TYPE_CHECKING:
    from .._compiler.emitter import Emitter, Value

INT32 = SCALARS["int32"]
# The bits of a float's mantissa, and those of the power of two that our exponent counts: it is of 2**64 for float32.
FORMATS = {FLOAT32: (23, 6), FLOAT64: (52, 9)}
MOST_EXPONENT = 2**30 - 1  # it takes half a billion items of the greatest size to get there


def wide_type(plain: Type) -> Type:
    return types.Compound("tuple", (plain, types.map_scalars(lambda _: INT32, plain)))


def _reals(g: Emitter, number: Value) -> list[Value]:
    return g.parts_of_complex(number, scalar) if (scalar := g.type_of(number)).kind == "c" else [number]


def _bits_of(real: Scalar) -> Scalar:
    return SCALARS[f"int{8 * real.size}"]


def _scaled(g: Emitter, number: Value, exponent: Value) -> tuple[Value, Value]:
    """Moves at most one unit from the exponent into the number, and says how much. No branch depends on either."""
    reals, step = _reals(g, number), g.call(np.clip, exponent, -1, 1)
    width, unit = FORMATS[real := g.type_of(reals[0])]
    factor = g.reinterpret(g.convert((step << unit) + (2 << unit) - 1 << width, _bits_of(real)), real)
    scaled = [part * factor for part in reals]
    return g.convert(g.call(complex, *scaled), g.type_of(number)) if reals[1:] else scaled[0], step


def _normalized(g: Emitter, number: Value, exponent: Value) -> tuple[Value, Value]:
    """One unit nearer to 1, if it is half a unit away. Zero, infinity and NaN stay what they are."""
    if g.type_of(number).kind not in "fc":
        return number, exponent
    size = functools.reduce(lambda a, b: g.call(max, a, b), [g.call(abs, part) for part in _reals(g, number)])
    width, unit = FORMATS[real := g.type_of(size)]
    units = (g.reinterpret(size, _bits_of(real)) >> width) + (1 << unit - 1) >> unit  # 2 of which are the bias
    mantissa, step = _scaled(g, number, g.integer(2) - units)
    return mantissa, exponent - step


def _joined(g: Emitter, plain: Type, pairs: list[tuple[Value, Value]]) -> Value:
    numbers = iter([number for numbers in zip(*pairs, strict=True) for number in numbers])
    return g.assemble(wide_type(plain), lambda _: next(numbers))


def _pairs(g: Emitter, wide: Value) -> Any:
    return zip(*map(g.scalars, g.fields(wide)), strict=True)


@staged
def widen(g: Emitter, plain: Value) -> Value:
    pairs = [_normalized(g, *_normalized(g, number, g.zero(INT32))) for number in g.scalars(plain)]
    return _joined(g, g.type_of(plain), pairs)


@staged
def multiply(g: Emitter, a: Value, b: Value) -> Value:
    pairs = [_normalized(g, x * y, i + j) for (x, i), (y, j) in zip(_pairs(g, a), _pairs(g, b), strict=True)]
    pairs = [(mantissa, g.call(np.clip, exponent, -MOST_EXPONENT, MOST_EXPONENT)) for mantissa, exponent in pairs]
    return _joined(g, g.type_of(a).fields[0], pairs)


@staged
def narrow(g: Emitter, wide: Value) -> Value:
    def plain(mantissa: Value, exponent: Value) -> Value:
        """The first step is exact, the second may round, and a third gives infinity or zero."""
        for _ in range(3 * (g.type_of(mantissa).kind in "fc")):
            mantissa, step = _scaled(g, mantissa, exponent)
            exponent -= step
        return mantissa

    numbers = iter([plain(*pair) for pair in _pairs(g, wide)])
    return g.assemble(g.type_of(wide).fields[0], lambda _: next(numbers))
