"""Results on a GPU, for callers whose own library we cannot allocate from."""

import copy
import ctypes
import math
import weakref
from typing import Any

import numpy as np

from ... import _bindings
from ..._core.errors import missing_gpu_dependency

LEGACY_STREAM = 1


def strided_view_class() -> Any:
    try:
        from cuda.core.utils import StridedMemoryView
    except ImportError as error:
        raise missing_gpu_dependency(error) from error
    return StridedMemoryView


class Scratch:
    """Memory for one call, in the order of its stream."""

    def __init__(self, nbytes: int, device: int, stream: int) -> None:
        library, memory = _bindings.get_bindings(), ctypes.c_void_p()
        _bindings.check(library.cccl_allocate(device, stream, nbytes, memory))
        self.address = memory.value
        weakref.finalize(self, library.cccl_free, device, stream, memory).atexit = False


class DeviceArray:
    """A result on a GPU, when the call had no CuPy, PyTorch, JAX or Numba array to take after.

    Hand it to a library without a copy (`cupy.asarray(r)`, `torch.from_dlpack(r)`), or copy it to the host with
    `r.get()`, `np.asarray(r)` or `r.item()`. It is ordered on the legacy default stream, and freeing it waits for
    the GPU.

    >>> int(par.reduce(par.CountingIterator(1), np.add, num_items=4))
    10
    """

    __module__ = "cuda.parallel"

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype[Any], device: int) -> None:
        self.shape, self.dtype, self.device = shape, dtype, device
        self._owner: DeviceArray | None = None
        library, memory = _bindings.get_bindings(), ctypes.c_void_p()
        # Whoever borrows it may read it on any stream, and does not tell us when that is done.
        _bindings.check(library.cccl_allocate_shared(device, self.nbytes, memory))
        self.address = memory.value or 0
        weakref.finalize(self, library.cccl_free_shared, device, memory).atexit = False

    @classmethod
    def copy_of(cls, host: np.ndarray[Any, Any], device: int) -> "DeviceArray":
        host = np.array(host, host.dtype.newbyteorder("="), order="C")
        array, send = cls(host.shape, host.dtype, device), _bindings.get_bindings().cccl_copy_to_device
        _bindings.check(send(device, LEGACY_STREAM, array.address, host.ctypes.data, host.nbytes))
        return array

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        layout = {"shape": self.shape, "typestr": self.dtype.str, "descr": self.dtype.descr, "strides": None}
        return {**layout, "data": (self.address, False), "stream": LEGACY_STREAM, "version": 3}

    def __dlpack_device__(self) -> tuple[int, int]:
        return 2, self.device

    def __dlpack__(self, *, stream: int | None = None, **options: Any) -> Any:
        view_class = strided_view_class()
        from cuda.core import Buffer

        if stream not in (None, -1):
            _bindings.check(_bindings.get_bindings().cccl_stream_wait(self.device, stream, LEGACY_STREAM))
        buffer = Buffer.from_handle(self.address, max(self.nbytes, 1), owner=self)
        return view_class.from_buffer(buffer, self.shape, dtype=self.dtype).__dlpack__(**options)

    def __getitem__(self, prefix: slice) -> "DeviceArray":
        """Only `array[:count]`."""
        if not (self.shape and isinstance(prefix, slice) and prefix.start in (None, 0) and prefix.step is None):
            raise TypeError("a DeviceArray can only be cut short: hand it to an array library to index it")
        view = copy.copy(self)
        view.shape, view._owner = (len(range(self.shape[0])[prefix]), *self.shape[1:]), self
        return view

    def get(self) -> np.ndarray[Any, Any]:
        """Waits for the result and copies it to the host."""
        host = np.empty(self.shape, self.dtype)
        fetch = _bindings.get_bindings().cccl_copy_to_host
        _bindings.check(fetch(self.device, LEGACY_STREAM, host.ctypes.data, self.address, host.nbytes))
        return host

    def item(self) -> Any:
        return self.get().item()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        if copy is False:
            raise ValueError("an array on a GPU cannot become a NumPy array without a copy")
        return np.asarray(self.get(), dtype)

    def __bool__(self) -> bool:
        return bool(self.get())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __repr__(self) -> str:
        return f"DeviceArray({self.get()}, dtype={self.dtype}, device={self.device})"
