"""Functions of plain numbers inside an operator: which type they work in, and which they give."""

from __future__ import annotations

import functools
import math
import operator
from typing import TYPE_CHECKING, Any

import numpy as np
from numba.core import types as nb

from .._core import promotion, types
from .._core.types import SCALARS, Scalar
from . import functions, integers
from .integers import COMPARISONS
from .numba_types import WEAK, Huge, Unsupported, Widened, is_integer, may_pass_int64, scalar_of, to_numba

if TYPE_CHECKING:
    from .._ir import Value
    from .emitter import LlvmEmitter

TAKE_AN_INTEGER_SECOND = (round, math.ldexp, np.ldexp)
KEEP_THE_BITS = (abs, operator.neg, operator.pos)  # but for the sign


def call(g: LlvmEmitter, function: Any, arguments: list[Value]) -> Value:
    scalars: list[Any] = [scalar_of(argument.type) for argument in arguments]
    if function is range and all(is_integer(argument.type) for argument in arguments):
        return g.native(range, *(g.convert(argument, types.INT64) for argument in arguments))
    if not scalars or function in (range, slice):
        return g.native(function, *arguments)
    if isinstance(function, nb.NumberClass):
        return _convert(g, function, *arguments)
    exact = [is_integer(argument.type) or isinstance(argument.type, Huge) for argument in arguments]
    if all(exact) and (result := integers.fold(g, function, arguments)) is not None:
        return result
    is_huge = all(exact) and any(isinstance(argument.type, Huge) for argument in arguments)
    if is_huge and (result := integers.with_huge(g, function, arguments)) is not None:
        return result
    if function in COMPARISONS:
        return _compare(g, function, arguments, functools.reduce(promotion.promote, scalars))
    common = functools.reduce(promotion.mix, scalars)
    is_logical = common.kind == "b" and function is operator.invert
    if common.kind in "biu" and function in integers.OPERATIONS:
        return ~arguments[0] if is_logical else integers.operate(g, function, arguments)
    if function is int and len(arguments) == 1 and common.kind != "c":
        return integers.to_python_int(g, arguments[0])
    if function is round and len(arguments) == 1 and common.kind == "f":
        return g.call(functions.nearest_integer, *arguments)
    if function is pow and len(arguments) != 2:
        raise Unsupported("`pow` takes no modulus here")
    if function in (operator.pow, pow) and (power := _literal_power(g, arguments, common)) is not None:
        return power
    if function is math.log and len(arguments) == 2:
        return g.call(functions.log_in_base, *arguments)

    special = functions.FOR_COMPLEX if common.kind == "c" else functions.FOR_INTEGERS if common.kind != "f" else {}
    if replacement := special.get(function) or functions.REPLACEMENTS.get(function):
        result = g.call(replacement, *arguments)
    else:
        result = g.native(function, *_operands(g, function, arguments, common))
    if function in KEEP_THE_BITS and isinstance(arguments[0].type, Widened):
        return g.cast(result, arguments[0].type)
    return _retyped(g, function, result, common)


def _convert(g: LlvmEmitter, cls: Any, *arguments: Value) -> Value:
    """`np.float32(x)` and the like."""
    to, source = scalar_of(cls.instance_type), scalar_of(arguments[0].type)
    if to and source and source.kind == "c" != to.kind:
        raise Unsupported(f"a complex number cannot become {to}: take its .real")
    if len(arguments) > 1 or not (to and source):
        return g.native(cls, *arguments)
    return (
        integers.from_float(g, arguments[0], to)
        if source.kind == "f" and to.kind in "iu"
        else g.convert(arguments[0], to)
    )


def _compare(g: LlvmEmitter, function: Any, arguments: list[Value], common: Scalar) -> Value:
    if common.kind in "biu":
        return integers.compare(g, function, arguments)
    halves = [argument.type.stored for argument in arguments if isinstance(argument.type, Widened)]
    if halves and common.kind == "f":  # a Python number takes the type of the item that it meets
        arguments = [g.rounded(a, halves[0]) if g.scalar_of(a).weak else a for a in arguments]
    arguments = [g.convert(argument, types.strong(common)) for argument in arguments]
    if common.kind == "c" and function not in (operator.eq, operator.ne):
        return g.call(functions.compare_complex, g.constant(function), *arguments)
    return g.native(function, *arguments)


def _literal_power(g: LlvmEmitter, arguments: list[Value], common: Scalar) -> Value | None:
    exponent = getattr(arguments[-1].type, "literal_value", 0)
    if exponent in range(2, 9):
        return functools.reduce(operator.mul, [arguments[0]] * exponent)
    return g.call(pow, arguments[0], float(exponent)) if exponent < 0 and common == types.WEAK_INT else None


def _operands(g: LlvmEmitter, function: Any, arguments: list[Value], common: Scalar) -> list[Value]:
    """Converts them for one of Numba's functions, whose own choice of a type is not NumPy's."""
    is_for_floats = isinstance(function, np.ufunc) and not any(loop[0] in "?bBlL" for loop in function.types)
    is_for_floats |= function in (operator.truediv, float, complex) or getattr(function, "__module__", "") == "math"
    if common.kind in "biu" and not is_for_floats:
        return arguments
    to = types.strong(common) if common.kind in "fc" else types.FLOAT64
    return [a if i and function in TAKE_AN_INTEGER_SECOND else g.convert(a, to) for i, a in enumerate(arguments)]


def _retyped(g: LlvmEmitter, function: Any, result: Value, common: Scalar) -> Value:
    """Floats that come of Python's numbers or of integers alone are weak, and those that come of float32 stay so."""
    if isinstance(result.type, nb.BaseTuple):
        return g.compound([_retyped(g, function, field, common) for field in g.fields(result)])
    returned = scalar_of(result.type)
    if returned is None or returned.kind == "b" or may_pass_int64(result.type) or isinstance(result.type, Widened):
        return result
    if common.weak or (common.kind in "biu" and returned.kind in "fc"):
        return g.cast(result, next(WEAK[weak] for weak in WEAK if weak.kind == returned.kind.replace("u", "i")))
    if (
        types.alignment(common) == 4
        and common.kind in "fc"
        and returned.kind in "fc"
        and function not in (float, complex)
    ):
        return g.cast(result, to_numba(SCALARS["float32" if returned.kind == "f" else "complex64"]))
    return result
