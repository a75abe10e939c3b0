"""Products of floats, held as a mantissa and an exponent so that no part of one overflows.

A wide value is `(mantissas, exponents)`, both shaped as the plain value is. Integer fields keep an exponent of 0.
"""

import functools
from typing import Any

import numpy as np

from ..._core import types
from ..._core.types import FLOAT32, FLOAT64, INT32, Type
from ..._ir import Emitter, Value, staged

UNITS = {FLOAT32: 2.0**64, FLOAT64: 2.0**512}  # the base of the exponent; a mantissa lies within its square root of 1
MOST_EXPONENT = 2**30 - 1  # it takes half a billion items of the greatest size to get there


def wide_type(plain: Type) -> Type:
    return types.Compound("tuple", (plain, types.map_scalars(lambda _: INT32, plain)))


def _reals(g: Emitter, number: Value) -> list[Value]:
    return g.parts_of_complex(number, scalar) if (scalar := g.scalar_of(number)).kind == "c" else [number]


def _scaled(g: Emitter, number: Value, up: Value, down: Value) -> Value:
    reals = _reals(g, number)
    unit, one = UNITS[real := g.scalar_of(reals[0])], g.convert(g.constant(1), real)
    scaled = [part * g.select(up, unit, g.select(down, 1 / unit, one)) for part in reals]
    return g.convert(g.call(complex, *scaled), g.type_of(number)) if reals[1:] else scaled[0]


def _normalized(g: Emitter, number: Value, exponent: Value) -> tuple[Value, Value]:
    """One step nearer to 1. Zero, infinity and NaN stay what they are."""
    if g.type_of(number).kind not in "fc":
        return number, exponent
    size = functools.reduce(lambda a, b: g.call(max, a, b), [g.call(abs, part) for part in _reals(g, number)])
    root = UNITS[g.scalar_of(size)] ** 0.5
    is_small, is_large = size < 1 / root, size >= root
    return _scaled(g, number, is_small, is_large), g.convert(exponent + is_large - is_small, INT32)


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
        for step in range(3 * (g.type_of(mantissa).kind in "fc")):
            mantissa = _scaled(g, mantissa, exponent > step, exponent < -step)
        return mantissa

    numbers = iter([plain(*pair) for pair in _pairs(g, wide)])
    return g.assemble(g.type_of(wide).fields[0], lambda _: next(numbers))
