"""The order of a sort as unsigned numbers: equal keys get equal ranks, and NaN the largest."""

import functools
import operator
from typing import Any

from ..._core import promotion, types
from ..._core.types import SCALARS, UINT64, Scalar, Type
from ..._ir import Emitter, Node, Value, staged

MOST_KEY_BYTES, MOST_ITEM_BYTES = 32, 128
METHODS = "__lt__", "__gt__"  # by which a named tuple would have an order of its own


@staged
def is_same(g: Emitter, a: Value, b: Value) -> Value:
    """All NaNs are one."""
    pairs = zip(g.scalars(a), g.scalars(b), strict=True)
    return functools.reduce(operator.and_, (x.equals(y) | (x.differs(x) & y.differs(y)) for x, y in pairs))


def key_size(type_: Type) -> int:
    return sum(scalar.size + (scalar.kind == "c") for scalar in types.scalars(types.strong(type_)))


def bits_in_order(g: Emitter, number: Value, scalar: Scalar) -> Value:
    """Of a real number. They tell zeros and NaNs apart."""
    unsigned = SCALARS[f"uint{8 * scalar.size}"]
    if scalar.kind in "bu":
        return g.convert(number, unsigned)
    sign = g.convert(g.constant(1 << 8 * scalar.size - 1), unsigned)
    if scalar.kind == "i":
        return g.reinterpret(number, unsigned) ^ sign
    bits = g.reinterpret(number, SCALARS[f"int{8 * scalar.size}"])
    return g.convert(bits, unsigned) ^ (g.convert(bits >> 8 * scalar.size - 1, unsigned) | sign)


def number_of(g: Emitter, bits: Value, scalar: Scalar) -> Value:
    """The inverse of `bits_in_order`."""
    if scalar.kind in "bu":
        return g.convert(bits, scalar)
    signed = SCALARS[f"int{8 * scalar.size}"]
    flipped = g.convert(g.convert(bits, signed) ^ -(1 << 8 * scalar.size - 1), signed)
    if scalar.kind == "i":
        return flipped
    return g.reinterpret(g.convert(g.select(flipped < 0, g.convert(bits, signed) ^ -1, flipped), signed), scalar)


def _ordered_bits(g: Emitter, number: Value, scalar: Scalar) -> Value:
    if scalar.kind != "f":
        return bits_in_order(g, number, scalar)
    bits = bits_in_order(g, number + 0.0, scalar)  # adding 0.0 makes -0.0 equal to 0.0
    return g.select(number.differs(number), g.convert(g.constant(-1), g.type_of(bits)), bits)


def parts_in_order(g: Emitter, key: Value) -> list[Value]:
    """Unsigned numbers, the most significant first."""
    parts = []
    for number in g.scalars(key):
        scalar = types.as_scalar(types.strong(g.type_of(number)))
        if scalar.kind == "c":
            # NumPy puts those with a NaN last: first a NaN imaginary part, then a NaN real part, then both.
            real, imaginary = g.parts_of_complex(number, scalar)
            parts.append(g.convert(real.differs(real) * 2 + imaginary.differs(imaginary), types.UINT8))
            parts += parts_in_order(g, g.compound([real, imaginary]))
        else:
            parts.append(_ordered_bits(g, g.convert(number, scalar), scalar))
    return parts


def rank(g: Emitter, key: Value, limb: Value, descending: tuple[bool, ...]) -> Value:
    """One 64-bit limb of the parts laid end to end. Each number of the key has a direction."""
    parts = [
        (part, falls)
        for number, falls in zip(g.scalars(key), descending, strict=True)
        for part in parts_in_order(g, number)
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
    *earlier, (x, y) = zip(parts_in_order(g, a), parts_in_order(g, b), strict=True)
    is_less = x < y
    for x, y in reversed(earlier):
        is_less = g.select(x.equals(y), is_less, x < y)
    return is_less


def common_key(g: Emitter, value: Value, own: Any, other: Any) -> Value:
    """Where uint64 meets a signed integer, both are ordered by sign and then by bits."""
    value = g.convert(value, own)
    if own == other:
        return value
    if isinstance(own, types.Scalar):
        return g.compound([value >= 0, g.convert(value, types.UINT64)])
    return g.compound([common_key(g, *parts) for parts in zip(g.fields(value), own.fields, other.fields, strict=True)])


def compared(ordered: Node, x: Node) -> tuple[Type, Type]:
    """What the items of each become, for `common_key`."""
    for node in (ordered, x):
        types.refuse_own_methods(node.type, *METHODS)
    promotion.check_matches(ordered.type, x.type, x.name)
    own = promotion.fieldwise(promotion.comparable, ordered.type, x.type, x.name)
    if key_size(own) > MOST_KEY_BYTES:
        raise ValueError(f"an item of {x.name} is larger than the {MOST_KEY_BYTES} bytes of a sort's key")
    return own, promotion.fieldwise(lambda a, b: promotion.comparable(b, a), ordered.type, x.type, x.name)
