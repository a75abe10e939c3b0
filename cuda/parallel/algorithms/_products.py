"""Products of floats, held as a mantissa and a power of two so that no part of one overflows.

A wide value is `(mantissas, exponents)`, both shaped as the plain value is. Integer fields keep an exponent of 0.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .. import _types as types
from .._kernel import staged
from .._types import FLOAT32, FLOAT64, INT64, SCALARS, Scalar, Type

if TYPE_CHECKING:
    from .._compiler.emitter import Emitter, Value

FORMATS = {FLOAT32: (23, 127), FLOAT64: (52, 1023)}  # the bits of the mantissa, and the bias of the exponent


def wide_type(plain: Type) -> Type:
    return types.Compound("tuple", (plain, types.map_scalars(lambda _: INT64, plain)))


def _reals(g: Emitter, number: Value) -> list[Value]:
    return g.parts_of_complex(number, scalar) if (scalar := g.type_of(number)).kind == "c" else [number]


def _bits_of(real: Scalar) -> Scalar:
    return SCALARS[f"int{8 * real.size}"]


def _scaled(g: Emitter, number: Value, exponent: Value) -> tuple[Value, Value]:
    """Multiplies by as much of 2**exponent as is a normal float, and returns what is left of the exponent too."""
    reals = _reals(g, number)
    width, bias = FORMATS[real := g.type_of(reals[0])]
    step = g.call(min, g.call(max, exponent, 1 - bias), bias - 1)
    factor = g.reinterpret(g.convert(step + bias << width, _bits_of(real)), real)
    scaled = [part * factor for part in reals]
    return g.convert(g.call(complex, *scaled), g.type_of(number)) if reals[1:] else scaled[0], exponent - step


def _normalized(g: Emitter, number: Value, exponent: Value) -> tuple[Value, Value]:
    """With a mantissa near 1. Zero, infinity and NaN stay what they are."""
    if g.type_of(number).kind not in "fc":
        return number, exponent
    sizes = [g.call(abs, part) for part in _reals(g, number)]
    width, bias = FORMATS[real := g.type_of(sizes[0])]
    own = (g.reinterpret(g.call(max, sizes[0], sizes[-1]), _bits_of(real)) >> width) - bias
    mantissa, rest = _scaled(g, number, g.integer(0) - own)
    return mantissa, exponent + own + rest


def _joined(g: Emitter, plain: Type, pairs: list[tuple[Value, Value]]) -> Value:
    numbers = iter([number for numbers in zip(*pairs, strict=True) for number in numbers])
    return g.assemble(wide_type(plain), lambda _: next(numbers))


def _pairs(g: Emitter, wide: Value) -> Any:
    return zip(*map(g.scalars, g.fields(wide)), strict=True)


@staged
def widen(g: Emitter, plain: Value) -> Value:
    return _joined(g, g.type_of(plain), [_normalized(g, number, g.integer(0)) for number in g.scalars(plain)])


@staged
def multiply(g: Emitter, a: Value, b: Value) -> Value:
    products = [(x * y, i + j) for (x, i), (y, j) in zip(_pairs(g, a), _pairs(g, b), strict=True)]
    return _joined(g, g.type_of(a).fields[0], [_normalized(g, *product) for product in products])


@staged
def narrow(g: Emitter, wide: Value) -> Value:
    def plain(mantissa: Value, exponent: Value) -> Value:
        """Two steps reach infinity and zero, and only the second rounds."""
        if g.type_of(mantissa).kind not in "fc":
            return mantissa
        mantissa, rest = _scaled(g, mantissa, exponent >> 1)
        return _scaled(g, mantissa, exponent - (exponent >> 1) + rest)[0]

    numbers = iter([plain(*pair) for pair in _pairs(g, wide)])
    return g.assemble(g.type_of(wide).fields[0], lambda _: next(numbers))
