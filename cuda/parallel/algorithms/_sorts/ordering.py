"""The order of a sort as unsigned numbers: equal keys get equal ranks, and NaN the largest."""

from ..._core import types
from ..._core.types import SCALARS, UINT64, Scalar, Type
from ..._ir import Emitter, Value

MOST_KEY_BYTES, MOST_ITEM_BYTES = 32, 128
METHODS = "__lt__", "__gt__"  # by which a named tuple would have an order of its own


def key_size(type_: Type) -> int:
    return sum(scalar.size + (scalar.kind == "c") for scalar in types.scalars(types.strong(type_)))


def _ordered_bits(g: Emitter, number: Value, scalar: Scalar) -> Value:
    unsigned = SCALARS[f"uint{8 * scalar.size}"]
    if scalar.kind in "bu":
        return g.convert(number, unsigned)
    sign = g.convert(g.constant(1 << 8 * scalar.size - 1), unsigned)
    if scalar.kind == "i":
        return g.reinterpret(number, unsigned) ^ sign
    bits = g.reinterpret(number + 0.0, SCALARS[f"int{8 * scalar.size}"])  # adding 0.0 makes -0.0 equal to 0.0
    flipped = g.convert(bits, unsigned) ^ (g.convert(bits >> 8 * scalar.size - 1, unsigned) | sign)
    return g.select(number.differs(number), g.convert(g.constant(-1), unsigned), flipped)


def _parts(g: Emitter, key: Value) -> list[Value]:
    """Unsigned numbers, the most significant first."""
    parts = []
    for number in g.scalars(key):
        scalar = types.as_scalar(types.strong(g.type_of(number)))
        if scalar.kind == "c":
            # NumPy puts those with a NaN last: first a NaN imaginary part, then a NaN real part, then both.
            real, imaginary = g.parts_of_complex(number, scalar)
            parts.append(g.convert(real.differs(real) * 2 + imaginary.differs(imaginary), types.UINT8))
            parts += _parts(g, g.compound([real, imaginary]))
        else:
            parts.append(_ordered_bits(g, g.convert(number, scalar), scalar))
    return parts


def rank(g: Emitter, key: Value, limb: Value, descending: tuple[bool, ...]) -> Value:
    """One 64-bit limb of the parts laid end to end. Each number of the key has a direction."""
    parts = [
        (part, falls) for number, falls in zip(g.scalars(key), descending, strict=True) for part in _parts(g, number)
    ]
    limbs, used = [g.zero(UINT64) for _ in range(MOST_KEY_BYTES // 8 + 1)], 0
    for part, falls in reversed(parts):
        scalar = g.type_of(part)
        wide = g.convert(part ^ g.convert(g.constant(-1), scalar) if falls else part, UINT64)
        which, shift = divmod(used, 8)
        limbs[which] = limbs[which] | wide << 8 * shift
        if shift + scalar.size > 8:
            limbs[which + 1] = wide >> 64 - 8 * shift
        used += scalar.size
    result = limbs[0]
    for which in range(1, -(-used // 8)):
        result = g.select(limb.equals(which), limbs[which], result)
    return result


def precedes(g: Emitter, a: Value, b: Value) -> Value:
    *earlier, (x, y) = zip(_parts(g, a), _parts(g, b), strict=True)
    is_less = x < y
    for x, y in reversed(earlier):
        is_less = g.select(x.equals(y), is_less, x < y)
    return is_less
