"""What calls, operators and indexing mean inside an operator, where that differs from Numba's meaning.

Python's numbers are weak, sub-arrays do arithmetic, indices are checked, and both targets agree.
"""

from __future__ import annotations

import functools
import math
import operator
from types import FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np
from numba.core import types as nb

from .. import _promotion
from .. import _types as types
from .._nodes import Unusable
from . import containers, functions
from .numba_types import WEAK, Fixed, Shaped, Unsupported, form_of, scalar_of, show, to_numba

if TYPE_CHECKING:
    from .emitter import Emitter, Value

COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)
BITWISE = (operator.and_, operator.or_, operator.xor)
TAKE_AN_INTEGER_SECOND = (round, math.ldexp, np.ldexp)
IMMUTABLE = {
    getattr(operator, "i" + name.rstrip("_")): getattr(operator, name)
    for name in "add sub mul matmul truediv floordiv mod pow lshift rshift and_ or_ xor".split()
}
# On a sub-array these work item by item.
ELEMENTWISE = {*IMMUTABLE.values(), *COMPARISONS, operator.neg, operator.pos, operator.invert, abs, np.where, np.clip}
WIDENING = {*IMMUTABLE.values(), operator.neg, divmod} - {*BITWISE}
MAY_FILL_64_BITS = (operator.mul, operator.lshift)
LEFT_SHIFTS, RIGHT_SHIFTS = (operator.lshift, np.left_shift), (operator.rshift, np.right_shift)
GIVE_PYTHON_INTEGERS = (int, round, math.floor, math.ceil, math.trunc)


def is_ours(value: Any) -> bool:
    """Whether we give this object its meaning, rather than Numba."""
    if isinstance(value, FunctionType) and (value.__module__ or "").startswith("cuda.parallel."):
        return True
    if isinstance(value, Unusable) or (isinstance(value, type) and hasattr(value, "_fields")):
        return True
    return callable(value) and (value in functions.REPLACEMENTS or value in containers.FUNCTIONS)


def _callee(function_type: Any) -> Any:
    if isinstance(function_type, Fixed):
        return function_type.value
    return function_type.typing_key if isinstance(function_type, nb.Function) else function_type


def applies(function_type: Any, argument_types: Any, has_keywords: bool) -> bool:
    """Whether `call` must handle this call. Numba is left with the others: ranges, iterators, casts, methods."""
    if isinstance(function_type, Shaped | Fixed):
        return True
    if has_keywords or not isinstance(function_type, nb.Function):
        return False
    if any(isinstance(argument, nb.Array) for argument in argument_types):
        return any(form_of(argument) == "array" for argument in argument_types)
    on_tuples = _callee(function_type) in ELEMENTWISE | IMMUTABLE.keys() or isinstance(_callee(function_type), np.ufunc)
    return all(scalar_of(argument) or (on_tuples and form_of(argument)) for argument in argument_types)


def call(g: Emitter, function: Any, arguments: list[Value], keywords: dict[str, Value]) -> Value:
    if hasattr(function, "llvm"):
        if form_of(function.type) == "partial":
            callee, *bound = g.fields(function)
            named = dict(zip(function.type.names[1:], bound, strict=True))
            positional = [value for name, value in zip(function.type.names[1:], bound, strict=True) if not name]
            return call(g, callee, positional + arguments, {k: v for k, v in named.items() if k} | keywords)
        if form_of(function.type) == "function":
            return g.target.frontend.call_closure(g, function, arguments, keywords)
        if form_of(function.type) == "object" and "__call__" in function.type.names:
            return call(g, containers.attribute(g, function, "__call__"), arguments, keywords)
        if not isinstance(function.type, Fixed | nb.Callable):
            raise Unsupported(f"{show(function.type)} is not a function")
        function = _callee(function.type)
    function = IMMUTABLE.get(function, function)

    if isinstance(function, Unusable):
        raise Unsupported(function)
    if getattr(function, "staged", False):
        if not g.builder and hasattr(function, "returns"):
            return g._value(function.returns, lambda: None)
        return g.constant(function(g, *arguments))
    if isinstance(function, type) and hasattr(function, "_fields"):
        return containers.named_tuple(g, function, arguments, keywords)
    if isinstance(function, FunctionType) and function.__module__.startswith("cuda.parallel."):
        return g.target.frontend.call_internal(g, function, arguments)
    if keywords:
        raise Unsupported(f"{function.__name__} takes no keyword arguments here")
    if function in ELEMENTWISE:
        _refuse_special_method(function, arguments)
    if function in containers.FUNCTIONS:
        return containers.FUNCTIONS[function](g, *arguments)
    forms = {form_of(argument.type) for argument in arguments}
    if ("array" in forms and function in ELEMENTWISE) or (isinstance(function, np.ufunc) and forms != {None}):
        return containers.elementwise(g, function, arguments)
    if function is np.clip and len(arguments) == 3 and nb.none in (arguments[1].type, arguments[2].type):
        x, low, high = arguments
        return g.call(np.minimum, x, high) if low.type == nb.none else g.call(np.maximum, x, low)
    if all(scalar_of(argument.type) for argument in arguments):
        return _arithmetic(g, function, arguments)
    return g.native(function, *arguments)


def _arithmetic(g: Emitter, function: Any, arguments: list[Value]) -> Value:
    scalars: list[Any] = [scalar_of(argument.type) for argument in arguments]
    if not scalars or isinstance(function, nb.NumberClass) or function in (range, slice):
        return g.native(function, *arguments)
    common = functools.reduce(_promotion.promote, scalars)
    special = functions.FOR_COMPLEX if common.kind == "c" else functions.FOR_INTEGERS if common.kind != "f" else {}
    if function in (operator.pow, pow) and (power := _literal_power(g, arguments, common)) is not None:
        return power
    if function is math.log and len(arguments) == 2:
        return g.call(functions.log_in_base, *arguments)
    if function in COMPARISONS[:4] and common.kind == "c":
        return g.call(functions.compare_complex, g.constant(function), *(g.convert(a, common) for a in arguments))
    if function in COMPARISONS and {types.strong(scalar) for scalar in scalars} == {types.INT64, types.UINT64}:
        return _compare_mixed(g, function, arguments, scalars)

    if replacement := special.get(function) or functions.REPLACEMENTS.get(function):
        result = g.call(replacement, *arguments)
    else:
        if operands := _operand_type(function, common):
            keep = function in TAKE_AN_INTEGER_SECOND
            arguments = [a if keep and position else g.convert(a, operands) for position, a in enumerate(arguments)]
        result = g.native(function, *arguments)
        if function in LEFT_SHIFTS + RIGHT_SHIFTS:
            result = _guard_shift(g, function, result, *arguments)
    returned = scalar_of(result.type)
    if returned is None or returned.kind == "b":
        return result
    if common.weak or (function in GIVE_PYTHON_INTEGERS and returned == types.INT64):
        return g.cast(result, next(WEAK[weak] for weak in WEAK if weak.kind == returned.kind.replace("u", "i")))
    if function in BITWISE and not any(scalar.weak for scalar in scalars):
        return g.convert(result, common)  # exact, so the bitwise or of bytes can stay a byte
    is_single = types.alignment(common) == 4 and common.kind in "fc"
    if is_single and returned.kind in "fc" and function not in (float, complex):
        return g.cast(result, to_numba(types.SCALARS["float32" if returned.kind == "f" else "complex64"]))
    return result


def _guard_shift(g: Emitter, function: Any, result: Value, x: Value, count: Value) -> Value:
    """LLVM leaves a shift by the whole width or more undefined. NumPy shifts all the bits out."""
    scalar: Any = scalar_of(result.type)
    last = g.cast(g.constant(8 * scalar.size - 1), nb.uint64)
    emptied = g.constant(0)
    if function in RIGHT_SHIFTS and scalar.kind == "i":
        emptied = g.native(operator.rshift, g.cast(x, nb.int64), g.constant(63))
    return g.select(g.native(operator.gt, g.cast(count, nb.uint64), last), g.cast(emptied, result.type), result)


def _refuse_special_method(function: Any, arguments: list[Value]) -> None:
    """A named tuple is compiled as a plain one, which would give the operator another meaning."""
    name = function.__name__.rstrip("_")
    for argument in arguments:
        if form_of(argument.type) == "named":
            cls = types.named_class(argument.type.names)
            for method in (f"__{name}__", f"__r{name}__", f"__i{name}__"):
                if isinstance(getattr(cls, method, None), FunctionType):
                    raise Unsupported(f"{cls.__name__}.{method} is not compiled: call a plain function instead")


def _literal_power(g: Emitter, arguments: list[Value], common: types.Scalar) -> Value | None:
    exponent = getattr(arguments[-1].type, "literal_value", 0)
    if exponent in range(2, 9):
        return functools.reduce(operator.mul, [arguments[0]] * exponent)
    return g.call(pow, arguments[0], float(exponent)) if exponent < 0 and common == types.WEAK_INT else None


def _operand_type(function: Any, common: types.Scalar) -> types.Scalar | None:
    """What to convert all operands to, where Numba's own choice is not NumPy's or would surprise."""
    if common.kind in "fc":
        return types.strong(common)
    is_for_floats = isinstance(function, np.ufunc) and not any(loop[0] in "?bBlL" for loop in function.types)
    if is_for_floats or getattr(function, "__module__", "") == "math":
        return types.FLOAT64
    if common == types.UINT64 or (common.size == 4 and common.kind == "u" and function in MAY_FILL_64_BITS):
        return types.UINT64
    # Numba widens unsigned integers to uint64, where a small negative difference becomes huge.
    return types.INT64 if common.kind != "b" and function in WIDENING else None


def _compare_mixed(g: Emitter, function: Any, arguments: list[Value], scalars: list[types.Scalar]) -> Value:
    """Numba would compare them as floats."""
    signed = scalars[1].kind == "i"
    if_negative = function(0, -1) if signed else function(-1, 0)
    unsigned = g.native(function, *(g.convert(argument, types.UINT64) for argument in arguments))
    return g.select(arguments[signed] < 0, g.cast(g.constant(if_negative), nb.boolean), unsigned)
