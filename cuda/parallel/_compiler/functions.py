"""Scalar functions that one of Numba's targets lacks or treats differently, written once for both."""

import math
import operator
from typing import Any

import numpy as np

from .._core.builtins import BUILTINS


def compare_complex(compare: Any, a: Any, b: Any) -> Any:
    """By real part, then by imaginary part, as in NumPy."""
    if a != a or b != b:
        return False
    return compare(a.imag, b.imag) if a.real == b.real else compare(a.real, b.real)


def _floor(x: Any) -> Any:
    return int(np.floor(x))


def _ceil(x: Any) -> Any:
    return int(np.ceil(x))


def nearest_integer(x: Any) -> Any:
    return int(np.rint(x))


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
    a, b = abs(x), abs(y)
    while b:
        a, b = b, a % b
    return a


def _lcm(x: Any, y: Any) -> Any:
    return abs(x // _gcd(x, y) * y)


def _divmod(x: Any, y: Any) -> Any:
    return x // y, x % y


def _round(x: Any, decimals: Any = 0) -> Any:
    return np.rint(x * 10.0**decimals) / 10.0**decimals


def _angle(x: Any) -> Any:
    return math.atan2(x.imag, x.real)


def log_in_base(x: Any, base: Any) -> Any:
    return math.log(x) / math.log(base)


def _fmod(x: Any, y: Any) -> Any:
    return np.fmod(x * 1.0, y)


def _same(x: Any) -> Any:
    return x


def _integer_round(x: Any, decimals: Any = 0) -> Any:
    if decimals >= 0:
        return x
    unit = 10 ** abs(max(decimals, -18))
    count, rest = divmod(x, unit)
    return (count + (2 * rest + (count & 1) > unit)) * unit  # a half goes to the even one


def _integer_fmod(x: Any, y: Any) -> Any:
    return abs(x) % abs(y) * (-1 if x < 0 else 1)


def _integer_power(base: Any, exponent: Any) -> Any:
    if exponent < 0:
        raise ValueError("an integer cannot be raised to a negative integer power: make one of them a float")
    result, square = base * 0 + 1, base
    while exponent:
        result, square, exponent = result * square if exponent & 1 else result, square * square, exponent >> 1
    return result


def _complex_sign(z: Any) -> Any:
    return z / abs(z) if z != 0 else z


def _complex_divide(a: Any, b: Any) -> Any:
    """Smith's method. Numba's would raise on a zero, where NumPy gives infinities."""
    if b == 0:
        return complex(a.real / abs(b.real), a.imag / abs(b.real))
    if abs(b.real) >= abs(b.imag):
        ratio = b.imag / b.real
        size = b.real + b.imag * ratio
        return complex((a.real + a.imag * ratio) / size, (a.imag - a.real * ratio) / size)
    ratio = b.real / b.imag
    size = b.imag + b.real * ratio
    return complex((a.real * ratio + a.imag) / size, (a.imag * ratio - a.real) / size)


def _nan_to_num(x: Any) -> Any:
    most = np.finfo(x).max
    return 0 if x != x else min(max(x, -most), most)


def _isclose(a: Any, b: Any) -> Any:
    return (a == b) | (np.isfinite(b) & (abs(a - b) <= 1e-8 + 1e-5 * abs(b)))


FOR_COMPLEX: dict[Any, Any] = {np.sign: _complex_sign, operator.truediv: _complex_divide}
FOR_INTEGERS: dict[Any, Any] = {
    **dict.fromkeys((np.floor, np.ceil, np.trunc, np.nan_to_num, math.floor, math.ceil, math.trunc), _same),
    **dict.fromkeys((round, np.round), _integer_round),
    **dict.fromkeys((pow, operator.pow), _integer_power),
    **dict.fromkeys((divmod, np.divmod), _divmod),
    np.fmod: _integer_fmod,
    np.minimum: min,
    np.fmin: min,
    np.maximum: max,
    np.fmax: max,
    np.lcm: _lcm,
    math.lcm: _lcm,
}
REPLACEMENTS: dict[Any, Any] = {
    math.floor: _floor,
    math.ceil: _ceil,
    math.trunc: int,
    np.where: _where,
    np.clip: _clip,
    np.logical_not: _logical_not,
    np.subtract: operator.sub,
    np.divide: operator.truediv,
    np.power: operator.pow,
    np.floor_divide: operator.floordiv,
    np.remainder: operator.mod,
    np.left_shift: operator.lshift,
    np.right_shift: operator.rshift,
    np.invert: operator.invert,
    np.less: operator.lt,
    np.less_equal: operator.le,
    np.greater: operator.gt,
    np.greater_equal: operator.ge,
    np.equal: operator.eq,
    np.not_equal: operator.ne,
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
    math.fmod: _fmod,
    np.nan_to_num: _nan_to_num,
    np.isclose: _isclose,
    **{name: row.function for name, row in BUILTINS.items() if isinstance(name, np.ufunc)},
}
