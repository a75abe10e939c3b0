"""Which reader an array's class has. No library is imported for us, and each adapter only when it is first needed."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from .._ir import Description, Scope, refused
from .._ir.library import NUMPY, OBJECT_HEADER, word_at
from .._ir.storage import HOST, NOWHERE, array
from .._targets.shapes import SPECS, ArraySpec
from .values import Reader, Values


def read_numpy(x: np.ndarray[Any, Any], values: Values) -> Description:
    flags = x.flags
    values.append(word_at(id(x) + OBJECT_HEADER).value)
    values.lengths += x.shape, None if flags.c_contiguous else x.strides
    return array, NUMPY, x.dtype, HOST, 0, not flags.writeable


def _read_spec(x: ArraySpec, values: Values) -> Description:
    if None in x.shape:
        return refused, "is an ArraySpec of unknown length"
    values.append(0)
    values.lengths += x.shape, None
    return array, SPECS, x.dtype, NOWHERE


def refuse_masked(x: Any, values: Values) -> Description:
    return refused, "is a masked array, whose mask would be ignored: pass x.compressed() or x.filled(value)"


class LazyArgument(TypeError):
    """An argument is a Dask array. The one-call form of an algorithm catches this, and builds a graph instead."""


def _lazy(scope: Scope, name: str) -> Any:
    reason = "is a Dask array, which is lazy: only the arrays of a one-call algorithm may be, so call .compute() first"
    if not scope.capturing:
        raise LazyArgument(f"{name} {reason}")
    return refused(scope, name, reason)


def reader_for(cls: type) -> Reader | None:
    """The fast readers, which use a library's own attributes: building a protocol's record costs more than a launch."""

    def is_of(module: str, name: str) -> bool:
        return issubclass(cls, getattr(sys.modules.get(module), name, ()))

    if issubclass(cls, np.ndarray):
        return refuse_masked if hasattr(cls, "mask") else read_numpy
    if is_of("cupy", "ndarray"):
        from .cupy import CUPY

        return CUPY.read
    if is_of("torch", "Tensor"):
        from . import torch

        return torch.reader_for(cls)
    if is_of("awkward", "Array"):
        from . import awkward

        return awkward.read
    return (lambda x, values: (_lazy,)) if is_of("dask.array", "Array") else _read_spec if cls is ArraySpec else None


def is_in_torch_compile() -> bool:
    """It passes over a frame in which it sees no tensor, and still traces those below."""
    torch = sys.modules["torch"]
    if torch.compiler.is_dynamo_compiling():
        return True
    # Not the getter: PyTorch 2.6's gives away a reference that it does not own, which in time ends the process.
    swap = torch._C._dynamo.eval_frame.set_eval_frame
    if (callback := swap(None)) is not None:
        swap(callback)
    return bool(callback)


def untraced(function: Callable[..., Any]) -> Callable[..., Any]:
    """Keeps torch.compile out of a function that reads arrays."""

    @wraps(function)
    def run(*arguments: Any, **keywords: Any) -> Any:
        if "torch._dynamo" in sys.modules and is_in_torch_compile():
            return sys.modules["torch"].compiler.disable(function)(*arguments, **keywords)
        return function(*arguments, **keywords)

    return run
