"""Integer arithmetic inside an operator: exact while it fits 64 bits, signed or not, and wrapping past them.

Most of it is int64, and that of uint64 is NumPy's. Three types are our own. COUNT is an int64 that is not negative, so
a uint64 that meets it stays one. NATURAL is not negative either, but may need the 64th bit. WIDE holds any number from
-2**63 to 2**64 - 1, in 128 bits of which LLVM drops those that nothing reads.
"""

from __future__ import annotations

import functools
import math
import operator
from typing import TYPE_CHECKING, Any

from numba.core import types as nb

from .._core import promotion, types
from .._core.types import INT64, SCALARS
from .numba_types import (
    COUNT,
    NATURAL,
    WEAK,
    WIDE,
    Huge,
    Unsupported,
    common_integer,
    is_natural,
    may_pass_int64,
    scalar_of,
    to_numba,
)

if TYPE_CHECKING:
    from .._ir import Value
    from .emitter import LlvmEmitter

PYTHON_INT = WEAK[types.WEAK_INT]
COMPARISONS = {
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
    operator.eq: "==",
    operator.ne: "!=",
}
BITWISE = (operator.and_, operator.or_, operator.xor)
INSTRUCTIONS = {
    operator.add: "add",
    operator.sub: "sub",
    operator.mul: "mul",
    operator.and_: "and_",
    operator.or_: "or_",
    operator.xor: "xor",
    operator.neg: "neg",
    operator.invert: "not_",
}
SHIFTS, DIVISIONS = (operator.lshift, operator.rshift), (operator.floordiv, operator.mod)
OPERATIONS = {*INSTRUCTIONS, *SHIFTS, *DIVISIONS, operator.pos, abs}
NEGATIVE = "a negative Python integer meets a uint64, which cannot hold the result: convert the uint64 with int()"


def _result_type(function: Any, operands: list[Any]) -> Any:
    scalars: list[Any] = [*map(scalar_of, operands)]
    common = functools.reduce(promotion.promote, scalars)
    naturals = [*map(is_natural, operands[:1] if function in SHIFTS else operands)]
    no_sign = all(naturals) and function not in (operator.sub, operator.neg, operator.invert)
    no_sign |= function is abs or (function is operator.mod and naturals[1])
    no_sign |= function is operator.and_ and any(naturals)
    if not any(map(may_pass_int64, operands)):
        keeps_width = function in BITWISE or (function is abs and all(naturals))
        if keeps_width and common.size < 8 and not any(scalar.weak for scalar in scalars):
            return to_numba(common)  # exact, so the bitwise or of bytes can stay a byte
        if common != SCALARS["uint32"] or function not in (operator.mul, operator.lshift):
            return PYTHON_INT if common.weak else COUNT if no_sign else nb.int64
    elif nb.uint64 in operands and all(natural or t == PYTHON_INT for natural, t in zip(naturals, operands)):  # noqa: B905
        return nb.uint64
    return NATURAL if no_sign else WIDE


def fold(g: LlvmEmitter, function: Any, arguments: list[Value]) -> Value | None:
    """Constants past 64 bits: long powers such as `10**40`, which Python leaves to run time, and what comes of them.

    Other literals are left alone, since they may be the first values of a loop's variables.
    """
    values: list[Any] = [
        getattr(a.type, "value" if isinstance(a.type, Huge) else "literal_value", None) for a in arguments
    ]
    if None in values:
        return None
    if function in (operator.pow, pow) and len(values) == 2 and 8 < values[1] <= 4096:
        return g.constant(power) if abs(power := pow(*values)) >= 2**63 else None
    is_huge = function in INSTRUCTIONS and any(isinstance(argument.type, Huge) for argument in arguments)
    return g.constant(function(*values)) if is_huge else None


def _widened(g: LlvmEmitter, arguments: list[Value], to: Any) -> list[Any]:
    return [g.cast(argument, to).llvm for argument in arguments]


def _is_negative(builder: Any, number: Any) -> Any:
    return builder.icmp_signed("<", number, number.type(0))


def _negated_if(builder: Any, condition: Any, number: Any) -> Any:
    return builder.select(condition, builder.neg(number), number)


def _shift(builder: Any, function: Any, number: Any, count: Any) -> Any:
    """LLVM leaves a shift by the whole width or more undefined. NumPy shifts all the bits out."""
    is_within = builder.icmp_unsigned("<", count, count.type(64))
    count = builder.and_(count, count.type(63))
    if function is operator.lshift:
        return builder.select(is_within, builder.shl(number, count), number.type(0))
    return builder.select(
        is_within, builder.ashr(number, count), builder.ashr(number, count.type(count.type.width - 1))
    )


def _divide(g: LlvmEmitter, function: Any, a: Any, b: Any) -> Any:
    """Of two numbers of 128 bits, by way of their sizes, which fit 64."""
    builder, zero = g.builder, a.type(0)
    signs = [_is_negative(builder, number) for number in (a, b)]
    sizes = [g.cast(g.wrap(WIDE, _negated_if(builder, *pair)), nb.uint64) for pair in zip(signs, (a, b), strict=True)]
    quotient, rest = _widened(g, [g.native(part, *sizes) for part in DIVISIONS], WIDE)
    differ = builder.xor(*signs)
    is_rounded_up = builder.and_(differ, builder.icmp_unsigned("!=", rest, zero))
    if function is operator.floordiv:
        return builder.sub(_negated_if(builder, differ, quotient), builder.zext(is_rounded_up, a.type))
    return builder.add(_negated_if(builder, signs[0], rest), builder.select(is_rounded_up, b, zero))


def _compute(g: LlvmEmitter, function: Any, arguments: list[Value], width: Any) -> Any:
    builder, numbers = g.builder, _widened(g, arguments, width)
    if function in INSTRUCTIONS:
        return getattr(builder, INSTRUCTIONS[function])(*numbers)
    if function in SHIFTS:
        return _shift(builder, function, *numbers)
    if function in DIVISIONS:
        if width == WIDE:
            return _divide(g, function, *numbers)
        return g.native(function, *(g.wrap(width, number) for number in numbers)).llvm
    return _negated_if(builder, _is_negative(builder, numbers[0]), numbers[0]) if function is abs else numbers[0]


def operate(g: LlvmEmitter, function: Any, arguments: list[Value]) -> Value:
    operands = [argument.type for argument in arguments]
    result_type, builder = _result_type(function, operands), g.builder
    if not builder:
        return g.wrap(result_type, None)
    if not may_pass_int64(result_type):
        return g.cast(g.wrap(nb.int64, _compute(g, function, arguments, nb.int64)), result_type)
    exact = _compute(g, function, arguments, WIDE)
    result, is_negative = g.cast(g.wrap(WIDE, exact), nb.uint64), _is_negative(builder, exact)
    if result_type == WIDE:
        fits = builder.and_(is_negative, builder.icmp_signed(">=", exact, exact.type(-(2**63))))
        return g.wrap(WIDE, builder.select(fits, exact, g.cast(result, WIDE).llvm))
    for argument in arguments[:1] if function in SHIFTS else arguments:
        if argument.type == PYTHON_INT and result_type == nb.uint64 and function not in BITWISE:
            g.check((argument >= 0) | ~g.wrap(nb.boolean, is_negative), OverflowError, NEGATIVE)
    return g.cast(result, result_type)


def compare(g: LlvmEmitter, function: Any, arguments: list[Value]) -> Value:
    width = WIDE if any(may_pass_int64(argument.type) for argument in arguments) else nb.int64
    return g._value(nb.boolean, lambda: g.builder.icmp_signed(COMPARISONS[function], *_widened(g, arguments, width)))


def extreme(g: LlvmEmitter, largest: bool, a: Value, b: Value) -> Value:
    """The larger of a uint64 and a signed number is no negative one, and the smaller fits int64."""
    common = common_integer(a.type, b.type)
    large = [t for t in (a.type, b.type) if may_pass_int64(t) and is_natural(t)]
    if large and not (is_natural(a.type) and is_natural(b.type)):
        common = (nb.uint64 if nb.uint64 in large else NATURAL) if largest else WIDE
    return g.select(b > a if largest else b < a, g.cast(b, common), g.cast(a, common))


def to_python_int(g: LlvmEmitter, number: Value) -> Value:
    """Which, unlike a uint64, may become negative."""
    if scalar_of(number.type).kind == "f":  # type: ignore[union-attr]
        return g.cast(from_float(g, number, INT64), PYTHON_INT)
    return g.cast(number, PYTHON_INT if not may_pass_int64(number.type) else WIDE if number.type == WIDE else NATURAL)


def from_float(g: LlvmEmitter, number: Value, to: types.Scalar) -> Value:
    """Past 64 bits no integer exists. Within them a narrow type wraps, as it does from an integer."""
    g.check(number.equals(number), ValueError, "NaN cannot become an integer")
    fits = (number >= -(2.0**63)) & (number < 2.0 ** (64 if to == types.UINT64 else 63))
    g.check(fits, OverflowError, "a float is too large to become an integer of 64 bits")
    signed = g.convert(number, INT64)
    return g.convert(g.select(number < 0, signed, g.convert(number, to)) if to == types.UINT64 else signed, to)


def with_huge(g: LlvmEmitter, function: Any, arguments: list[Value]) -> Value | None:
    """For integers of which one is a literal past 64 bits. None where a float is the right answer."""
    values = [argument.type.value if isinstance(argument.type, Huge) else 0 for argument in arguments]
    if function in COMPARISONS:
        return g.cast(g.constant(function(*values)), nb.boolean)
    if function is operator.mod and values == [0, 2**64]:
        return g.cast(arguments[0], nb.uint64 if arguments[0].type == nb.uint64 else NATURAL)
    if function in (operator.truediv, float) or getattr(function, "__module__", "") == math.__name__:
        return None
    raise Unsupported(f"{max(values, key=abs)} does not fit in 64 bits: write it as a float, or mask with 2**64 - 1")
