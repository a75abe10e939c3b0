"""JAX, Numba, and any other library that we know through a protocol: the CUDA array interface, DLPack or NumPy's."""

import contextlib
import sys
import threading
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from .. import _bindings
from .._core.shapes import Shape, contiguous_strides
from .._ir import Description, refused
from .._ir.library import NUMPY, Allocate, Library
from .._ir.storage import HOST, array
from .._targets.cuda.device_array import LEGACY_STREAM, DeviceArray, Scratch, strided_view_class
from .libraries import read_numpy, refuse_masked
from .values import Values, owned

DLPACK_HOST, DLPACK_GPU = (1, 3), (2, 13)  # plain and pinned; plain and managed


class Foreign(Library):
    """Results are our own arrays, converted if the library says how."""

    is_foreign, has_shortcuts = True, False

    def __init__(self, name: str, stream: int | None, frees_early: bool, publish: Callable[[Any], Any] | None) -> None:
        self.name, self.stream, self.frees_early, self.publish = name, stream or 0, frees_early, publish
        self.has_stream, self.has_records = stream is not None, publish in (None, _to_numba)

    def allocator(self, device: int) -> Allocate:
        return (
            super().allocator(device)
            if device == HOST
            else lambda layout, stream: DeviceArray(layout[0], layout[1], device)
        )

    def scratch_allocator(self, device: int) -> Allocate:
        return (
            self.allocator(device) if device == HOST else lambda layout, stream: Scratch(layout[0][0], device, stream)
        )

    @staticmethod
    def address(array: Any) -> int:
        return NUMPY.address(array) if type(array) is np.ndarray else array.address

    def current_stream(self, device: int) -> int:
        return self.stream


def _to_jax(device: Any, result: Any) -> Any:
    jax = sys.modules["jax"]
    # A result of 64 bits may come of an argument that was made while JAX had them.
    with jax.enable_x64(True) if result.dtype.alignment == 8 else contextlib.nullcontext():
        if isinstance(result, np.ndarray):
            return jax.device_put(result, device)
        dtype = result.dtype
        if dtype.name != "bfloat16":
            return jax.dlpack.from_dlpack(result)
        result.dtype = np.dtype(np.uint16)  # cuda.core cannot export bfloat16
        return jax.dlpack.from_dlpack(result).view(dtype)


def _to_numba(result: Any) -> Any:
    converted = sys.modules["numba.cuda"].as_cuda_array(result, sync=False)
    converted.dtype = result.dtype  # Numba drops a record's fields
    return converted


@lru_cache(256)
def _foreign(cls: type, stream: int | None, namespace: Any, by_dlpack: bool) -> Foreign:
    package = cls.__module__.partition(".")[0]
    publish = _to_numba if package in ("numba", "numba_cuda") else getattr(namespace, "from_dlpack", None)
    return Foreign(cls.__name__, stream, by_dlpack, publish)


@lru_cache(256)
def _jax(device: Any, has_64_bits: bool) -> Foreign:
    is_gpu = device.platform != "cpu"
    library = Foreign("JAX", LEGACY_STREAM if is_gpu else None, is_gpu, partial(_to_jax, device))
    library.has_32_bits = not has_64_bits
    return library


NO_LIBRARY = Foreign("no array", None, False, None)


class Export:
    """An array lent through DLPack. JAX aborts if one thread ends a loan of an array while another begins one."""

    lock = threading.RLock()
    view: Any = None

    def __init__(self, x: Any) -> None:
        with self.lock:
            self.view = strided_view_class().from_dlpack(x, stream_ptr=LEGACY_STREAM)

    def __del__(self) -> None:
        with self.lock:
            self.view = None


def _lengths(shape: Shape, strides: Shape | None, item_size: int) -> tuple[Shape, Shape | None]:
    if not strides or 0 in shape or strides == (dense := contiguous_strides(shape, item_size)):
        return shape, None
    is_strided = any(extent > 1 and own != step for extent, own, step in zip(shape, strides, dense, strict=True))
    return shape, strides if is_strided else None


def read_by_protocol(x: Any, values: Values) -> Description | None:
    cls: Any = type(x)
    if hasattr(cls, "__dask_graph__") and x.__dask_graph__() is not None:  # `__array__` would compute all of it
        return refused, f"is a lazy {cls.__name__}: pass the Dask array that it holds, or call .compute() first"
    is_jax = isinstance(x, getattr(sys.modules.get("jax"), "Array", ()))
    namespace = x.__array_namespace__() if hasattr(cls, "__array_namespace__") else None
    if is_jax and not hasattr(cls, "unsafe_buffer_pointer"):
        return refused, "is a value that JAX is tracing: expected a concrete array"
    if is_jax and len(x.devices()) > 1:
        return refused, "is spread over several devices: put it on one, or call on each of its addressable_shards"
    library = is_jax and _jax(*x.devices(), sys.modules["jax"].config.jax_enable_x64)
    if not is_jax and (interface := getattr(x, "__cuda_array_interface__", None)):
        return _read_interface(x, interface, namespace, values)
    place = x.__dlpack_device__()[0] if hasattr(cls, "__dlpack_device__") else None
    if place in DLPACK_GPU:
        view = (export := Export(x)).view
        values.append(owned(view.ptr, export))
        strides = view.strides and tuple(stride * view.dtype.itemsize for stride in view.strides)
        library = library or _foreign(cls, LEGACY_STREAM, namespace, True)
        values.lengths += _lengths(view.shape, strides, view.dtype.itemsize)
        return array, library, view.dtype, view.device_id, view.ptr & 7, is_jax or view.readonly
    if place is not None and place not in DLPACK_HOST:
        return refused, f"is on a device of DLPack type {int(place)}: expected the CPU or a CUDA GPU"
    if hasattr(cls, "__array__") or hasattr(x, "__array_interface__") or cls.__name__ in ("memoryview", "array"):
        host = np.asarray(x)
    elif place:
        host = np.from_dlpack(x)
    else:
        return None
    read_numpy(host, values)
    values[-1] = owned(values[-1], host)
    # Writing to a copy would lose the result.
    is_copy = hasattr(cls, "__array__") and host.size > 0 and not np.may_share_memory(host, np.asarray(x))
    read_only = is_jax or is_copy or not host.flags.writeable
    return array, library or _foreign(cls, None, namespace, False), host.dtype, HOST, 0, read_only


def _read_interface(x: Any, interface: dict[str, Any], namespace: Any, values: Values) -> Description:
    if interface.get("mask") is not None:
        return refuse_masked(x, values)
    address, read_only = interface["data"]
    dtype = np.dtype(interface["typestr"])
    if dtype.kind == "V":
        own = getattr(x, "dtype", None)
        dtype = own if isinstance(own, np.dtype) else np.lib.format.descr_to_dtype(interface.get("descr", dtype.str))
    values.append(address or 0)
    device = (
        _bindings.query_int("cccl_pointer_device", address) if address else _bindings.query_int("cccl_current_device")
    )
    library = _foreign(x.__class__, interface.get("stream"), namespace, False)
    strides = interface.get("strides")
    values.lengths += _lengths(tuple(interface["shape"]), strides and tuple(strides), dtype.itemsize)
    return array, library, dtype, device, values[-1] & 7, read_only
