"""Parallel algorithms for GPU and CPU arrays, with operators written in plain Python."""

from . import algorithms, iterators
from ._algorithm import Plan
from ._device_array import DeviceArray
from ._errors import CompileError, CudaError
from ._faults import synchronize
from .algorithms import *  # noqa: F403
from .iterators import *  # noqa: F403

__version__ = "0.1.0"
__all__ = ["CompileError", "CudaError", "DeviceArray", "Plan", "synchronize"]
__all__ += algorithms.__all__
__all__ += iterators.__all__
