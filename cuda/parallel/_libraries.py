"""The array libraries: how to read their arrays, allocate results, and find their streams. None is imported for us."""

from __future__ import annotations

import contextlib
import ctypes
import sys
import threading
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np

from . import _bindings
from . import _types as types
from ._device_array import LEGACY_STREAM, DeviceArray, Scratch, strided_view_class
from ._layout import Shape, contiguous_strides
from ._nodes import Description, refused
from ._storage import HOST, array
from ._types import Type

Values = list[Any]
DLPACK_HOST, DLPACK_GPU = (1, 3), (2, 13)  # plain and pinned; plain and managed


class Library:
    """NumPy, and the defaults for the others."""

    name = "NumPy"
    counts_strides_in_items = False
    has_records = has_unsigned_arithmetic = True
    has_stream = True  # whether work on its arrays may be pending
    frees_early = False  # whether it may reuse an array's memory while another library's stream still reads it
    get_stream: Any = None
    stream_source = "get_stream(device)"  # `current_stream`, for a shortcut
    publish: Callable[[Any], Any] | None = None  # turns what `allocator` made into the library's own array

    def allocator(self, shape: Shape, type_: Type, device: int) -> Callable[[int], Any]:
        """Returns a function of the stream."""
        dtype = types.to_dtype(type_)
        return lambda stream: np.empty(shape, dtype)

    def scratch_allocator(self, nbytes: int, device: int) -> Callable[[int], Any]:
        return self.allocator((nbytes,), types.UINT8, device)

    @staticmethod
    def address(array: Any) -> int:
        # `data` is the first field of a PyArrayObject, in NumPy's stable ABI. `array.ctypes` is ten times slower.
        return _word_at(id(array) + _OBJECT_HEADER).value

    def guard(self, x: str, node: Any, constant: Callable[[Any], str]) -> tuple[str, str]:
        """For a shortcut: source that tests whether `x` is contiguous and usable as `node` was, and for its address."""
        facts = f"{x}.flags.{'carray' if node.written or not node.slot else 'c_contiguous'}"
        return facts, f"{constant(_word_at)}(id({x}) + {_OBJECT_HEADER}).value"

    def current_stream(self, device: int) -> int:
        return 0

    def allocating_for(self, stream: int, device: int) -> Any:
        return contextlib.nullcontext()

    def __reduce__(self) -> Any:
        return Library, ()  # only a plan's samples are pickled, and they stand for any library


_word_at, _OBJECT_HEADER = ctypes.c_size_t.from_address, object.__basicsize__
NUMPY = Library()


def read_numpy(x: np.ndarray[Any, Any], values: Values) -> Description:
    values.append(_word_at(id(x) + _OBJECT_HEADER).value)
    return array, NUMPY, x.dtype, x.shape, x.strides, HOST, 0, not x.flags.writeable


def _refuse_masked(x: Any, values: Values) -> Description:
    return refused, "is a masked array, whose mask would be ignored: pass x.compressed() or x.filled(value)"


class CuPy(Library):
    name = "CuPy"
    stream_source = "get_stream(device).ptr"

    def __init__(self) -> None:
        self.cupy = sys.modules["cupy"]
        self.get_stream = get_stream = self.cupy.cuda.get_current_stream
        self.current_stream = lambda device: get_stream(device).ptr  # type: ignore[method-assign]

    def read(self, x: Any, values: Values) -> Description:
        data = x.data
        values.append(address := data.ptr)
        return array, self, x.dtype, x.shape, x.strides, data.device_id, address & 7

    def guard(self, x: str, node: Any, constant: Callable[[Any], str]) -> tuple[str, str]:
        return f"{x}._c_contiguous and (data := {x}.data).device_id == device", "data.ptr"

    def allocator(self, shape: Shape, type_: Type, device: int) -> Callable[[int], Any]:
        cupy, dtype = self.cupy, types.to_dtype(type_)
        ndarray, get_device = cupy.ndarray, cupy.cuda.runtime.getDevice

        def allocate(stream: int) -> Any:
            if get_device() == device:
                return ndarray(shape, dtype)
            with cupy.cuda.Device(device):
                return ndarray(shape, dtype)

        return allocate

    @staticmethod
    def address(array: Any) -> int:
        return array.data.ptr  # type: ignore[no-any-return]

    @contextlib.contextmanager
    def allocating_for(self, stream: int, device: int) -> Any:
        cuda = self.cupy.cuda
        with cuda.Device(device):
            # CuPy 14 renamed the way to wrap a stream.
            wrap = getattr(cuda.Stream, "from_external", None)
            with wrap(_StreamHandle(stream)) if wrap else cuda.ExternalStream(stream, device):
                yield


class _StreamHandle(int):
    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, int(self)


_MAKE_OPERATOR = "make an operator with cuda.parallel.torch.custom_op"


def _refuse_stand_in(x: Any, values: Values) -> Description:
    """A fake tensor gives an address as any other does, but has no memory there."""
    return refused, f"is a {type(x).__name__}, a traced or wrapped tensor: pass a plain one, or {_MAKE_OPERATOR}"


class Torch(Library):
    name = "PyTorch"
    counts_strides_in_items = True
    has_records = has_unsigned_arithmetic = False

    def __init__(self) -> None:
        self.torch = torch = sys.modules["torch"]
        self.address = torch.Tensor.data_ptr  # type: ignore[method-assign]
        self.get_stream = getattr(torch._C, "_cuda_getCurrentRawStream", None)
        self.current_stream = self.get_stream  # type: ignore[method-assign]

    def read(self, x: Any, values: Values) -> Description:
        if x.requires_grad and self.torch.is_grad_enabled():
            return refused, f"needs a gradient, which this call would not record: pass x.detach(), or {_MAKE_OPERATOR}"
        dtype = x.dtype
        if x.is_neg() or (dtype.is_complex and x.is_conj()):
            return refused, "is a lazily negated or conjugated tensor: pass x.resolve_conj().resolve_neg()"
        device = x.get_device()
        if not (x.is_cuda or x.is_cpu):
            return refused, f"is on the device {x.device}: expected the CPU or a CUDA GPU"
        try:
            strides, address = x.stride(), x.data_ptr()
        except RuntimeError:
            return refused, f"is a sparse, nested or traced tensor: pass a dense one, or to trace it, {_MAKE_OPERATOR}"
        values.append(address)
        return array, self, dtype, x.shape, strides, device, address & 7

    def guard(self, x: str, node: Any, constant: Callable[[Any], str]) -> tuple[str, str]:
        facts = [f"{x}.is_cpu" if node.device == HOST else f"{x}.is_cuda and {x}.get_device() == device"]
        facts += [f"{x}.is_contiguous()"] * (node.walked is not None or node.shape not in ((), (1,)))
        if (kind := next(types.scalars(node.stored)).kind) in "fc":
            facts += [f"not {x}.requires_grad", f"not {x}.is_neg()", *[f"not {x}.is_conj()"] * (kind == "c")]
        return " and ".join(facts), f"{x}.data_ptr()"

    def allocator(self, shape: Shape, type_: Type, device: int) -> Callable[[int], Any]:
        torch = self.torch
        empty, dtype = torch.empty, getattr(torch, type_.name)
        if device == HOST:
            return lambda stream: empty(size=shape, dtype=dtype, device="cpu")
        # What torch.compile's own output calls: it takes a third of the time, but knows only the current device.
        quick, get_device = torch._C._dynamo.guards._empty_strided_cuda, torch._C._cuda_getDevice
        strides = contiguous_strides(shape, 1)
        return lambda stream: (
            quick(shape, strides, dtype) if get_device() == device else empty(shape, dtype=dtype, device=device)
        )

    def allocating_for(self, stream: int, device: int) -> Any:
        cuda = self.torch.cuda
        return cuda.stream(
            cuda.ExternalStream(stream, device) if stream > LEGACY_STREAM else cuda.default_stream(device)
        )


class Foreign(Library):
    """A library that we know through a protocol. Results are our own arrays, converted if it says how."""

    guard = None  # type: ignore[assignment]

    def __init__(self, name: str, stream: int | None, frees_early: bool, publish: Callable[[Any], Any] | None) -> None:
        self.name, self.stream, self.frees_early, self.publish = name, stream or 0, frees_early, publish
        self.has_stream, self.has_records = stream is not None, publish in (None, _to_numba)

    def allocator(self, shape: Shape, type_: Type, device: int) -> Callable[[int], Any]:
        if device == HOST:
            return super().allocator(shape, type_, device)
        dtype = types.to_dtype(type_)
        return lambda stream: DeviceArray(shape, dtype, device)

    def scratch_allocator(self, nbytes: int, device: int) -> Callable[[int], Any]:
        return super().scratch_allocator(nbytes, device) if device == HOST else partial(Scratch, nbytes, device)

    @staticmethod
    def address(array: Any) -> int:
        return NUMPY.address(array) if type(array) is np.ndarray else array.address

    def current_stream(self, device: int) -> int:
        return self.stream


def _to_jax(result: Any) -> Any:
    jax = sys.modules["jax"]
    with jax.enable_x64(True):  # or JAX would cut 64-bit results down to 32
        if isinstance(result, np.ndarray):
            return jax.device_put(result, jax.devices("cpu")[0])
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
    publish = {"jax": _to_jax, "jaxlib": _to_jax, "numba": _to_numba, "numba_cuda": _to_numba}.get(package)
    return Foreign(cls.__name__, stream, by_dlpack, publish or getattr(namespace, "from_dlpack", None))


NO_LIBRARY = Foreign("no array", None, False, None)


class OwnedAddress(int):
    """An address that keeps its memory alive for as long as the call's values are."""

    owner: Any


def _owned(address: int, owner: Any) -> OwnedAddress:
    result = OwnedAddress(address)
    result.owner = owner
    return result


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


class LazyArgument(TypeError):
    """An argument is a Dask array. The one-call form of an algorithm catches this, and builds a graph instead."""


def _lazy(call: Any, name: str) -> Any:
    reason = "is a Dask array, which is lazy: only the arrays of a one-call algorithm may be, so call .compute() first"
    if not call.capturing:
        raise LazyArgument(f"{name} {reason}")
    return refused(call, name, reason)


def read_by_protocol(x: Any, values: Values) -> Description | None:
    cls: Any = type(x)
    if hasattr(cls, "__dask_graph__") and x.__dask_graph__() is not None:  # `__array__` would compute all of it
        return refused, f"is a lazy {cls.__name__}: pass the Dask array that it holds, or call .compute() first"
    is_jax = cls.__module__.startswith("jax")
    namespace = x.__array_namespace__() if hasattr(cls, "__array_namespace__") else None
    if is_jax and not hasattr(cls, "unsafe_buffer_pointer"):
        return refused, "is a value that JAX is tracing: expected a concrete array"
    if not is_jax and (interface := getattr(x, "__cuda_array_interface__", None)):
        return _read_interface(x, interface, namespace, values)
    place = x.__dlpack_device__()[0] if hasattr(cls, "__dlpack_device__") else None
    if place in DLPACK_GPU:
        view = (export := Export(x)).view
        values.append(_owned(view.ptr, export))
        strides = view.strides and tuple(stride * view.dtype.itemsize for stride in view.strides)
        library = _foreign(cls, LEGACY_STREAM, namespace, True)
        return array, library, view.dtype, view.shape, strides, view.device_id, view.ptr & 7, is_jax or view.readonly
    if place is not None and place not in DLPACK_HOST:
        return refused, f"is on a device of DLPack type {int(place)}: expected the CPU or a CUDA GPU"
    if hasattr(cls, "__array__") or hasattr(x, "__array_interface__") or cls.__name__ in ("memoryview", "array"):
        host = np.asarray(x)
    elif place:
        host = np.from_dlpack(x)
    else:
        return None
    values.append(_owned(NUMPY.address(host), host))
    # Writing to a copy would lose the result.
    is_copy = hasattr(cls, "__array__") and host.size > 0 and not np.may_share_memory(host, np.asarray(x))
    read_only = is_jax or is_copy or not host.flags.writeable
    return array, _foreign(cls, None, namespace, False), host.dtype, host.shape, host.strides, HOST, 0, read_only


def _read_interface(x: Any, interface: dict[str, Any], namespace: Any, values: Values) -> Description:
    if interface.get("mask") is not None:
        return _refuse_masked(x, values)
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
    return (
        array,
        library,
        dtype,
        tuple(interface["shape"]),
        strides and tuple(strides),
        device,
        values[-1] & 7,
        read_only,
    )


@cache
def instance(library: type[Library]) -> Any:
    return library()


def reader_for(cls: type) -> Callable[[Any, Values], Description] | None:
    """The fast readers, which use a library's own attributes: building a protocol's record costs more than a launch."""
    if issubclass(cls, np.ndarray):
        return _refuse_masked if hasattr(cls, "mask") else read_numpy
    tensor: Any = getattr(sys.modules.get("torch"), "Tensor", ())
    if issubclass(cls, tensor) and cls.__torch_dispatch__ is not tensor.__torch_dispatch__:  # type: ignore[attr-defined]
        return _refuse_stand_in
    for module, base, library in (("cupy", "ndarray", CuPy), ("torch", "Tensor", Torch)):
        if issubclass(cls, getattr(sys.modules.get(module), base, ())):
            return instance(library).read  # type: ignore[no-any-return]
    if issubclass(cls, getattr(sys.modules.get("dask.array"), "Array", ())):
        return lambda x, values: (_lazy,)
    if issubclass(cls, getattr(sys.modules.get("awkward"), "Array", ())):
        from . import _awkward

        return _awkward.read
    return None


def stream_handle(stream: Any) -> int:
    if type(stream) is int and stream >= 0:
        return stream
    if protocol := getattr(stream, "__cuda_stream__", None):
        return int((protocol() if callable(protocol) else protocol)[1])
    for attribute in ("ptr", "cuda_stream", "handle"):  # CuPy, PyTorch, Numba
        if (handle := getattr(stream, attribute, None)) is not None:
            return int(getattr(handle, "value", handle) or 0)
    raise TypeError(f"stream is {stream!r}: expected a library's stream, an object with __cuda_stream__, or its handle")
