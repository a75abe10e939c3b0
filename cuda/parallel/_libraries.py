"""The array libraries: how to read their arrays, allocate results, and find their streams. None is imported for us."""

from __future__ import annotations

import contextlib
import ctypes
import sys
import threading
from collections.abc import Callable
from functools import cache, lru_cache, partial, wraps
from typing import Any

import numpy as np

from . import _bindings
from . import _types as types
from ._device_array import LEGACY_STREAM, DeviceArray, Scratch, strided_view_class
from ._layout import Shape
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
    has_32_bits = False  # whether its results are no wider, unless an argument is
    note_writes: Callable[[tuple[Any, ...]], None] | None = None  # is told of the arrays that a call writes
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

    def guard_once(self, constant: Callable[[Any], str]) -> str:
        """Source that tests what all its arrays depend on."""
        return ""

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


class OwnedAddress(int):
    """An address that keeps its memory alive for as long as the call's values are."""

    owner: Any


def owned(address: int, owner: Any) -> OwnedAddress:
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
        return array, library, view.dtype, view.shape, strides, view.device_id, view.ptr & 7, is_jax or view.readonly
    if place is not None and place not in DLPACK_HOST:
        return refused, f"is on a device of DLPack type {int(place)}: expected the CPU or a CUDA GPU"
    if hasattr(cls, "__array__") or hasattr(x, "__array_interface__") or cls.__name__ in ("memoryview", "array"):
        host = np.asarray(x)
    elif place:
        host = np.from_dlpack(x)
    else:
        return None
    values.append(owned(NUMPY.address(host), host))
    # Writing to a copy would lose the result.
    is_copy = hasattr(cls, "__array__") and host.size > 0 and not np.may_share_memory(host, np.asarray(x))
    read_only = is_jax or is_copy or not host.flags.writeable
    return (
        array,
        library or _foreign(cls, None, namespace, False),
        host.dtype,
        host.shape,
        host.strides,
        HOST,
        0,
        read_only,
    )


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
    if issubclass(cls, getattr(sys.modules.get("cupy"), "ndarray", ())):
        return instance(CuPy).read  # type: ignore[no-any-return]
    if issubclass(cls, getattr(sys.modules.get("torch"), "Tensor", ())):
        from . import _torch_tensors

        return _torch_tensors.reader_for(cls)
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


def is_in_torch_compile() -> bool:
    """It passes over a frame in which it sees no tensor, and still traces those below."""
    torch = sys.modules["torch"]
    return bool(torch.compiler.is_dynamo_compiling() or torch._C._dynamo.eval_frame.get_eval_frame_callback())


def untraced(function: Callable[..., Any]) -> Callable[..., Any]:
    """Keeps torch.compile out of a function that reads arrays."""

    @wraps(function)
    def run(*arguments: Any) -> Any:
        if "torch._dynamo" in sys.modules and is_in_torch_compile():
            return sys.modules["torch"].compiler.disable(function)(*arguments)
        return function(*arguments)

    return run
