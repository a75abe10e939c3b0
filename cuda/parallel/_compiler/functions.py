"""Scalar functions that one of Numba's targets lacks or treats differently, written once for both."""

import math
import operator
from typing import Any

import numpy as np

from .._builtins import BUILTINS


def compare_complex(compare: Any, a: Any, b: Any) -> Any:
    """By real part, then by imaginary part, as in NumPy."""
    if a != a or b != b:
        return False
    return compare(a.imag, b.imag) if a.real == b.real else compare(a.real, b.real)


def _floor(x: Any) -> Any:
    return int(np.floor(x))


def _ceil(x: Any) -> Any:
    return int(np.ceil(x))


def _trunc(x: Any) -> Any:
    return int(x)


def _where(condition: Any, a: Any, b: Any) -> Any:
    return a if condition else b


def _clip(x: Any, low: Any, high: Any) -> Any:
    return np.minimum(np.maximum(x, low), high)


def _logical_not(x: Any) -> Any:
    return x == 0


def _square(x: Any) -> Any:
    return x * x


def _reciprocal(x: Any) -> Any:
    return 1 / x


def _sign(x: Any) -> Any:
    return 1 if x > 0 else -1 if x < 0 else x


def _signbit(x: Any) -> Any:
    return math.copysign(1, x) < 0


def _isinf(x: Any) -> Any:
    return (abs(x.real) == math.inf) | (abs(x.imag) == math.inf)


def _isfinite(x: Any) -> Any:
    return (abs(x.real) < math.inf) & (abs(x.imag) < math.inf)


def _gcd(x: Any, y: Any) -> Any:
    a, b = abs(x + 0), abs(y + 0)
    while b:
        a, b = b, a % b
    return a


def _round(x: Any, decimals: Any = 0) -> Any:
    return np.rint(x * 10.0**decimals) / 10.0**decimals


def _angle(x: Any) -> Any:
    return math.atan2(x.imag, x.real)


REPLACEMENTS: dict[Any, Any] = {
    math.floor: _floor,
    math.ceil: _ceil,
    math.trunc: _trunc,
    np.where: _where,
    np.clip: _clip,
    np.logical_not: _logical_not,
    np.subtract: operator.sub,
    np.divide: operator.truediv,
    np.power: operator.pow,
    np.floor_divide: operator.floordiv,
    np.remainder: operator.mod,
    np.negative: operator.neg,
    np.positive: operator.pos,
    np.absolute: abs,
    np.square: _square,
    np.reciprocal: _reciprocal,
    np.sign: _sign,
    np.signbit: _signbit,
    np.isinf: _isinf,
    np.isfinite: _isfinite,
    np.round: _round,
    np.angle: _angle,
    np.gcd: _gcd,
    math.gcd: _gcd,
    math.cbrt: np.cbrt,
    math.fmod: np.fmod,
    **{name: row.function for name, row in BUILTINS.items() if isinstance(name, np.ufunc)},
}
