"""CuPy's arrays. It is loaded when a call first meets one."""

import contextlib
from collections.abc import Callable
from typing import Any

import cupy

from .._ir import Description
from .._ir.library import Allocate, Layout, Library
from .._ir.storage import array
from .values import Values


class CuPy(Library):
    name = "CuPy"
    stream_source = "get_stream(device).ptr"

    get_stream = staticmethod(cupy.cuda.get_current_stream)

    def current_stream(self, device: int) -> int:
        return self.get_stream(device).ptr  # type: ignore[no-any-return]

    def read(self, x: Any, values: Values) -> Description:
        data = x.data
        values.append(address := data.ptr)
        values.lengths += x.shape, None if x._c_contiguous else x.strides
        return array, self, x.dtype, data.device_id, address & 7

    def guard(self, x: str, node: Any, constant: Callable[[Any], str]) -> tuple[str, str]:
        return f"{x}._c_contiguous and " * node.is_dense + f"(data := {x}.data).device_id == device", "data.ptr"

    def allocator(self, device: int) -> Allocate:
        ndarray, get_device = cupy.ndarray, cupy.cuda.runtime.getDevice

        def allocate(layout: Layout, stream: int) -> Any:
            if get_device() == device:
                return ndarray(*layout)
            with cupy.cuda.Device(device):
                return ndarray(*layout)

        return allocate

    @staticmethod
    def address(array: Any) -> int:
        return array.data.ptr  # type: ignore[no-any-return]

    @contextlib.contextmanager
    def allocating_for(self, stream: int, device: int) -> Any:
        cuda = cupy.cuda
        with cuda.Device(device):
            # CuPy 14 renamed the way to wrap a stream.
            wrap = getattr(cuda.Stream, "from_external", None)
            with wrap(_StreamHandle(stream)) if wrap else cuda.ExternalStream(stream, device):
                yield


class _StreamHandle(int):
    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, int(self)


CUPY = CuPy()
