"""What calls, operators and indexing mean inside an operator, where that differs from Numba's meaning.

Python's numbers are weak, sub-arrays do arithmetic, indices are checked, and both targets agree.
"""

from __future__ import annotations

import enum
import operator
from types import FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np
from numba.core import types as nb

from .._core.types import Unusable
from .._ir.atomics import atomic_add
from . import containers, external, functions, numbers, objects
from .integers import COMPARISONS
from .numba_types import Known, Shaped, Unsupported, form_of, scalar_of, show

if TYPE_CHECKING:
    from .._ir import Value
    from .emitter import LlvmEmitter

IMMUTABLE = {
    getattr(operator, "i" + name.rstrip("_")): getattr(operator, name)
    for name in "add sub mul matmul truediv floordiv mod pow lshift rshift and_ or_ xor".split()
}
# On a sub-array these work item by item.
ELEMENTWISE = {*IMMUTABLE.values(), *COMPARISONS, operator.neg, operator.pos, operator.invert, abs, np.where, np.clip}
MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "ne": "eq"}  # what else Python may call for a comparison
IDENTITY = (operator.is_, operator.is_not)


def is_ours(value: Any) -> bool:
    """Whether we give this object its meaning, rather than Numba."""
    if isinstance(value, FunctionType) and (value.__module__ or "").startswith("cuda.parallel."):
        return True
    if isinstance(value, Unusable | enum.Enum):
        return True
    return callable(value) and (value in functions.REPLACEMENTS or value in containers.FUNCTIONS)


def _callee(function_type: Any) -> Any:
    if isinstance(function_type, Known):
        return function_type.value
    return function_type.typing_key if isinstance(function_type, nb.Function) else function_type


def applies(function_type: Any, argument_types: Any, has_keywords: bool) -> bool:
    """Whether `call` must handle this call. Numba is left with the others: ranges, iterators, methods."""
    if isinstance(function_type, Shaped | Known):
        return True
    if has_keywords or not isinstance(function_type, nb.Function | nb.NumberClass):
        return False
    callee = _callee(function_type)
    if callee in IDENTITY:
        return not any(isinstance(argument, nb.Optional) for argument in argument_types)
    argument_types = [argument.type if isinstance(argument, nb.Optional) else argument for argument in argument_types]
    if any(isinstance(argument, nb.Array) for argument in argument_types):
        return any(form_of(argument) == "array" for argument in argument_types)
    if callee is float or callee in COMPARISONS:
        return True
    on_tuples = callee in ELEMENTWISE | IMMUTABLE.keys() or isinstance(callee, np.ufunc)
    return all(scalar_of(argument) or (on_tuples and form_of(argument)) for argument in argument_types)


def call(g: LlvmEmitter, function: Any, arguments: list[Value], keywords: dict[str, Value]) -> Value:
    if hasattr(function, "llvm"):
        if form_of(function.type) == "partial":
            callee, *bound = g.fields(function)
            named = dict(zip(function.type.names[1:], bound, strict=True))
            positional = [value for name, value in zip(function.type.names[1:], bound, strict=True) if not name]
            return call(g, callee, positional + arguments, {k: v for k, v in named.items() if k} | keywords)
        if form_of(function.type) == "function":
            return g.backend.frontend.call_closure(g, function, arguments, keywords)
        if form_of(function.type) == "raw" and not keywords:
            return external.call_raw(g, function, arguments)
        if form_of(function.type) == "class":
            return objects.construct(g, function, arguments, keywords)
        if form_of(function.type) == "object" and "__call__" in function.type.names:
            return call(g, containers.attribute(g, function, "__call__"), arguments, keywords)
        if not isinstance(function.type, Known | nb.Callable):
            raise Unsupported(f"{show(function.type)} is not a function")
        function = _callee(function.type)
    function = IMMUTABLE.get(function, function)

    if isinstance(function, Unusable):
        raise Unsupported(function)
    if function is atomic_add:
        if keywords or len(arguments) != 3:
            raise Unsupported("atomic_add takes an array, an index and a value, by position")
        return external.atomic_add(g, *arguments)
    if getattr(function, "staged", False):
        if not g.builder and hasattr(function, "returns"):
            return g._value(function.returns, lambda: None)
        return g.constant(function(g, *arguments))
    if isinstance(function, FunctionType) and function.__module__.startswith("cuda.parallel."):
        return g.backend.frontend.call_internal(g, function, arguments)
    if keywords:
        raise Unsupported(f"{function.__name__} takes no keyword arguments here")
    arguments = [g.cast(a, a.type.type) if isinstance(a.type, nb.Optional) else a for a in arguments]
    if function in ELEMENTWISE:
        name = function.__name__.rstrip("_")
        methods = [f"__{method}__" for method in (name, f"r{name}", f"i{name}", MIRRORED.get(name))]
        for argument in arguments:
            objects.refuse_methods(argument.type, *methods)
    if function in IDENTITY:
        is_identical = objects.is_identical(g, *arguments)
        return is_identical if function is operator.is_ else ~is_identical
    if function is float and arguments and isinstance(arguments[0].type, nb.StringLiteral):
        try:
            return g.constant(float(arguments[0].type.literal_value))
        except ValueError as error:
            raise Unsupported(str(error)) from None
    if function in containers.FUNCTIONS:
        return containers.FUNCTIONS[function](g, *arguments)
    forms = {form_of(argument.type) for argument in arguments}
    if ("array" in forms and function in ELEMENTWISE) or (isinstance(function, np.ufunc) and forms != {None}):
        return containers.elementwise(g, function, arguments)
    if function is operator.add and forms <= {"tuple", "named"}:
        return g.compound([field for argument in arguments for field in g.fields(argument)])
    if function is np.clip and len(arguments) == 3 and nb.none in (arguments[1].type, arguments[2].type):
        x, low, high = arguments
        return g.call(np.minimum, x, high) if low.type == nb.none else g.call(np.maximum, x, low)
    if all(scalar_of(argument.type) for argument in arguments):
        return numbers.call(g, function, arguments)
    return objects.compare(g, function, *arguments) if function in COMPARISONS else g.native(function, *arguments)
