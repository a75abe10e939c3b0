"""The built-in operators. They are ordinary functions, compiled like the user's own, and all of them commute."""

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .types import Scalar

UNCOMPILED = frozenset(("cupy", "jax", "jaxlib", "torch"))  # the libraries whose functions are for whole arrays


def minimum(a: Any, b: Any) -> Any:
    return a if (a <= b) | (a != a) else b


def maximum(a: Any, b: Any) -> Any:
    return a if (a >= b) | (a != a) else b


def fmin(a: Any, b: Any) -> Any:
    return a if (a <= b) | (b != b) else b


def fmax(a: Any, b: Any) -> Any:
    return a if (a >= b) | (b != b) else b


def logaddexp(a: Any, b: Any) -> Any:
    if a == b:  # their difference would be NaN if both are infinite
        return a + math.log(2)
    return maximum(a, b) + math.log1p(math.exp(-abs(a * 1.0 - b)))


def logical_and(a: Any, b: Any) -> Any:
    return (a != 0) & (b != 0)


def logical_or(a: Any, b: Any) -> Any:
    return (a != 0) | (b != 0)


def logical_xor(a: Any, b: Any) -> Any:
    return (a != 0) ^ (b != 0)


def largest(scalar: Scalar) -> Any:
    if scalar.kind in "iu":
        return np.iinfo(scalar.name).max
    return {"b": True, "f": math.inf, "c": complex(math.inf, math.inf)}[scalar.kind]


def smallest(scalar: Scalar) -> Any:
    return np.iinfo(scalar.name).min if scalar.kind in "iu" else scalar.kind != "b" and -largest(scalar)


class Builtin(NamedTuple):
    function: Callable[[Any, Any], Any]
    identity: Callable[[Scalar], Any]
    identity_is_extreme: bool = False  # then only a segment may be empty, as NumPy refuses an empty array or axis
    is_by_field: bool = True  # else tuples compare from their first field on, as in Python
    is_logical: bool = False  # then the items count as true or false, even a lone one

    def __repr__(self) -> str:
        return self.function.__name__ + " of whole items" * (not self.is_by_field)


_ROWS = [
    ((np.add, operator.add, operator.iadd), Builtin(operator.add, lambda _: 0)),
    ((np.multiply, operator.mul, operator.imul), Builtin(operator.mul, lambda _: 1)),
    ((np.minimum,), Builtin(minimum, largest, identity_is_extreme=True)),
    ((np.maximum,), Builtin(maximum, smallest, identity_is_extreme=True)),
    ((min,), Builtin(minimum, largest, identity_is_extreme=True, is_by_field=False)),
    ((max,), Builtin(maximum, smallest, identity_is_extreme=True, is_by_field=False)),
    ((np.fmin,), Builtin(fmin, largest, identity_is_extreme=True)),
    ((np.fmax,), Builtin(fmax, smallest, identity_is_extreme=True)),
    ((np.logaddexp,), Builtin(logaddexp, lambda _: -math.inf)),
    ((np.logical_and,), Builtin(logical_and, lambda _: True, is_logical=True)),
    ((np.logical_or,), Builtin(logical_or, lambda _: False, is_logical=True)),
    ((np.logical_xor,), Builtin(logical_xor, lambda _: False, is_logical=True)),
    ((np.bitwise_and, operator.and_, operator.iand), Builtin(operator.and_, lambda _: -1)),
    ((np.bitwise_or, operator.or_, operator.ior), Builtin(operator.or_, lambda _: 0)),
    ((np.bitwise_xor, operator.xor, operator.ixor), Builtin(operator.xor, lambda _: 0)),
]
BUILTINS: dict[Any, Builtin] = {spelling: builtin for spellings, builtin in _ROWS for spelling in spellings}

_NOT_ASSOCIATIVE = {
    np: "subtract divide floor_divide remainder fmod divmod power float_power arctan2 left_shift right_shift ldexp "
    "nextafter heaviside less less_equal greater greater_equal",
    operator: "sub isub truediv itruediv floordiv ifloordiv mod imod pow ipow lshift rshift lt le gt ge",
    math: "pow atan2 fmod remainder ldexp nextafter log",
}
NOT_ASSOCIATIVE = {
    pow,
    divmod,
    *(getattr(home, name) for home, names in _NOT_ASSOCIATIVE.items() for name in names.split()),
}
ONLY_FOR_BOOLS = (np.equal, np.not_equal, operator.eq, operator.ne)
# The bytecode of the same, written out.
NOT_ASSOCIATIVE_CODE = {
    f.__code__.co_code
    for f in (lambda a, b: a - b, lambda a, b: a / b, lambda a, b: a // b, lambda a, b: a % b, lambda a, b: a**b)
}
# The operator to name when a function of whole arrays is given.
OPERATOR_OF = {
    name: operator_
    for operator_, names in {
        "np.add": "sum nansum fsum cumsum mean",
        "np.multiply": "prod nanprod cumprod",
        "np.maximum": "max amax",
        "np.minimum": "min amin",
        "np.fmax": "nanmax",
        "np.fmin": "nanmin",
        "np.logical_or": "any",
        "np.logical_and": "all",
        "np.logaddexp": "logsumexp",
    }.items()
    for name in names.split()
}
