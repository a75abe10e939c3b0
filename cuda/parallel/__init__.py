"""Parallel algorithms for GPU and CPU arrays, with operators written in plain Python."""

from . import _interop, algorithms, iterators
from ._core.errors import CompileError, CudaError
from ._ir.atomics import atomic_add
from ._runtime import Plan
from ._targets.cuda.device_array import DeviceArray
from ._targets.faults import synchronize
from ._targets.shapes import ArraySpec
from .algorithms import *  # noqa: F403
from .iterators import *  # noqa: F403
from .raw import RawOperator

__version__ = "0.1.0"
__all__ = ["ArraySpec", "CompileError", "CudaError", "DeviceArray", "Plan", "RawOperator", "atomic_add", "synchronize"]
__all__ += algorithms.__all__
__all__ += iterators.__all__
