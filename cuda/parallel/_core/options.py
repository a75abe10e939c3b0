"""A call's options: frozen before they serve as a key, and checked when the call is prepared."""

import operator
from functools import lru_cache
from types import NoneType
from typing import Any

import numpy as np

from .extents import Extent

IMMUTABLE = (NoneType, int, float, str, type, np.dtype, np.generic)


def frozen(option: Any) -> Any:
    """Its value now. A tensor would be a key by its identity, whatever became of its number."""
    if isinstance(option, IMMUTABLE) or type(option).__name__ == "dtype":  # PyTorch's
        return option
    if isinstance(option, tuple):
        parts = tuple(map(frozen, option))
        return option if type(option) is tuple and all(map(operator.is_, parts, option)) else parts
    if getattr(option, "shape", None) in ((), (1,)) and hasattr(option, "item"):
        return option.item()
    if hasattr(option, "__index__") and not hasattr(option, "shape"):
        return operator.index(option)
    raise TypeError(f"{option!r} is not a valid option: expected a number, a dtype, or a tuple in place of a list")


def _kinds(option: Any) -> Any:
    return tuple(map(_kinds, option)) if type(option) is tuple else type(option)


@lru_cache(4096, typed=True)
def quick_key(*options: Any) -> object:
    """The same object for the same options, where 2 is not 2.0. Those that it cannot tell apart are a TypeError."""
    if any(isinstance(option, tuple) or frozen(option) is not option for option in options):
        raise TypeError
    return object()


def thorough_key(options: tuple[Any, ...]) -> tuple[Any, ...]:
    """For frozen ones."""
    return options, _kinds(options)


def integer(name: str, value: Any) -> int:
    try:
        return value if isinstance(value, Extent) else operator.index(value)  # type: ignore[return-value]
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


def stream_handle(stream: Any) -> int:
    if type(stream) is int and stream >= 0:
        return stream
    if protocol := getattr(stream, "__cuda_stream__", None):
        return int((protocol() if callable(protocol) else protocol)[1])
    for attribute in ("ptr", "cuda_stream", "handle"):  # CuPy, PyTorch, Numba
        if (handle := getattr(stream, attribute, None)) is not None:
            return int(getattr(handle, "value", handle) or 0)
    raise TypeError(f"stream is {stream!r}: expected a library's stream, an object with __cuda_stream__, or its handle")
