"""A call's options: frozen before they serve as a key, and checked when the call is prepared."""

import operator
from types import NoneType
from typing import Any

import numpy as np

PLAIN = frozenset((NoneType, bool, int, float, str, type))  # immutable, and told apart by type and value


def frozen(option: Any) -> Any:
    """Its value now. A tensor would be a key by its identity, whatever became of its number."""
    if type(option) in PLAIN or isinstance(option, type | np.dtype | np.generic | int | float | str):
        return option
    if isinstance(option, tuple):
        return tuple(map(frozen, option))
    if type(option).__name__ == "dtype":  # PyTorch's
        return option
    if getattr(option, "shape", None) in ((), (1,)) and hasattr(option, "item"):
        return option.item()
    if hasattr(option, "__index__") and not hasattr(option, "shape"):
        return operator.index(option)
    raise TypeError(f"{option!r} is not a valid option: expected a number, a tuple or a dtype")


def kinds(option: Any) -> Any:
    """Keeps 2 and 2.0 apart in a key."""
    return tuple(map(kinds, option)) if type(option) is tuple else type(option)


def integer(name: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{name} is {value!r}: expected an integer") from None


def flag(name: str, value: Any) -> bool:
    if not (value is None or (isinstance(value, int | np.integer | np.bool_) and value in (0, 1))):
        raise TypeError(f"{name} is {value!r}: expected True or False")
    return bool(value)


def some_axes(axis: Any, ndim: int) -> tuple[int, ...]:
    try:
        return tuple(sorted(np.lib.array_utils.normalize_axis_tuple(axis, ndim)))
    except TypeError:
        raise TypeError(f"axis is {axis!r}: expected an integer or a tuple of them") from None
