"""libcccl.c.parallel.so through ctypes, and the places of the headers that it compiles."""

import ctypes
import os
import shutil
from collections.abc import Iterable
from ctypes import POINTER, c_char_p, c_int, c_int32, c_int64, c_size_t, c_uint64, c_void_p
from functools import cache
from typing import Any

import cuda

from ._core.errors import CudaError

ALGORITHMS = (
    "transform",
    "reduce",
    "segmented_reduce",
    "range_reduce",
    "column_reduce",
    "scan",
    "column_scan",
    "select",
    "sort",
    "merge_sort",
    "top_k",
    "histogram",
    "table",
    "tally",
    "window",
    "nth",
)
INVALID_ARGUMENT = 1


class Bytes(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("size", c_size_t))

    @classmethod
    def borrow(cls, data: bytes) -> "Bytes":
        """Points at `data`, which the caller keeps alive."""
        return cls(ctypes.cast(c_char_p(data), c_void_p).value, len(data))

    def copy(self) -> bytes:
        return ctypes.string_at(self.data, self.size)


class Leaf(ctypes.Structure):
    _fields_ = (("address_at", c_int32), ("step", c_int32), ("align", c_int32), ("hint", c_int32))


class Port(ctypes.Structure):
    _fields_ = (("leaves", POINTER(Leaf)), ("num_leaves", c_size_t))


class Build(ctypes.Structure):
    _fields_ = (
        ("arch", c_int32),
        ("state_bytes", c_int32),
        ("wide_words", c_int32),
        ("words", c_int32),
        ("kept_words", c_int32),
        ("key_bytes", c_int32),
        ("commutative", c_int32),
        ("mode", c_int32),
        ("fastmath", c_int32),
        ("line_info", c_int32),
        ("input", Port),
        ("output", Port),
        ("include_flags", POINTER(c_char_p)),
        ("operators", Bytes),
        ("warp_ir", Bytes),
        ("cubin", Bytes),
        ("callees", POINTER(Bytes)),
        ("num_callees", c_size_t),
    )


class CallHeader(ctypes.Structure):
    _fields_ = (
        ("program", c_void_p),
        ("device", c_int64),
        ("num_items", c_int64),
        ("num_groups", c_int64),
        ("inner", c_int64),
        ("outer", c_int64),
        ("size_out", POINTER(c_size_t)),
        ("temp_storage_bytes", c_size_t),
        ("stream", c_void_p),
        ("fault", c_void_p),
        ("fault_tag", c_uint64),
        ("temp_storage", c_void_p),
    )


class Stage(ctypes.Structure):
    _fields_ = (("tasks", c_int64), ("threads", c_int64))


class Watch(ctypes.Structure):
    _fields_ = (("leave", c_void_p), ("enter", c_void_p), ("is_interrupted", c_void_p))


Loop = ctypes.CFUNCTYPE(c_int, c_char_p, c_int64, c_int64, c_int64)

SIGNATURES: dict[str, tuple[Any, ...]] = {
    "cccl_last_error": (),
    "cccl_program_code": (c_void_p, POINTER(Bytes), POINTER(Bytes)),
    "cccl_load_compilers": (c_char_p, c_char_p),
    "cccl_compile": (c_char_p, POINTER(c_char_p), POINTER(Bytes)),
    "cccl_host_run": (Loop, c_char_p, POINTER(Stage), c_int64, c_int64, POINTER(Watch), POINTER(c_int)),
    "cccl_current_device": (POINTER(c_int),),
    "cccl_device_arch": (c_int, POINTER(c_int)),
    "cccl_pointer_device": (c_void_p, POINTER(c_int)),
    "cccl_synchronize": (c_int,),
    "cccl_stream_synchronize": (c_int, c_void_p),
    "cccl_stream_is_captured": (c_int, c_void_p, POINTER(c_int)),
    "cccl_stream_wait": (c_int, c_void_p, c_void_p),
    "cccl_allocate": (c_int, c_void_p, c_size_t, POINTER(c_void_p)),
    "cccl_free": (c_int, c_void_p, c_void_p),
    "cccl_allocate_shared": (c_int, c_size_t, POINTER(c_void_p)),
    "cccl_free_shared": (c_int, c_void_p),
    "cccl_copy_to_device": (c_int, c_void_p, c_void_p, c_void_p, c_size_t),
    "cccl_copy_to_host": (c_int, c_void_p, c_void_p, c_void_p, c_size_t),
    "cccl_allocate_faults": (c_int, c_size_t, POINTER(c_void_p)),
}
for _name in ALGORITHMS:
    SIGNATURES[f"cccl_device_{_name}_build"] = (POINTER(c_void_p), POINTER(Build))
    SIGNATURES[f"cccl_device_{_name}"] = (c_char_p,)  # a packed cccl_call and its state: the cheapest thing to convert
    SIGNATURES[f"cccl_device_{_name}_cleanup"] = (c_void_p,)


def installed(relative: str) -> str:
    """Finds a built file. `__file__` would miss it where a checkout or an editable install supplies the modules."""
    for folder in cuda.__path__:
        if os.path.exists(path := os.path.join(folder, relative)):
            return path
    raise ImportError(f"cuda/{relative} is missing: install the package with `pip install .`")


def library_path() -> str:
    return installed("parallel/libcccl.c.parallel.so")


@cache
def get_bindings() -> ctypes.CDLL:
    library = ctypes.CDLL(library_path())
    for name, argtypes in SIGNATURES.items():
        function = getattr(library, name)
        function.argtypes, function.restype = argtypes, c_int
    library.cccl_last_error.restype = c_char_p
    return library


def check(status: int) -> None:
    if status:
        message = get_bindings().cccl_last_error().decode(errors="replace").rstrip()
        raise (ValueError if status == INVALID_ARGUMENT else CudaError)(message)


def query_int(name: str, *args: int) -> int:
    """Calls a function whose last parameter receives an int."""
    result = c_int()
    check(getattr(get_bindings(), name)(*args, result))
    return result.value


def toolkit() -> str | None:
    if path := os.environ.get("CUDA_PATH"):
        return path
    if nvcc := shutil.which("nvcc"):
        root = os.path.dirname(os.path.dirname(os.path.realpath(nvcc)))
        if os.path.exists(os.path.join(root, "include", "cuda.h")):
            return root
    return "/usr/local/cuda" if os.path.isdir("/usr/local/cuda") else None


def get_paths() -> list[bytes]:
    """NVRTC's -I flags: our kernels; CUB, Thrust and libcudacxx, which share a folder; the toolkit, if there is one."""
    folders = [os.path.dirname(installed("_include/cccl_parallel")), installed("_include/cccl")]
    if root := toolkit():
        folders.append(os.path.join(root, "include"))
    return [b"-I" + os.fsencode(folder) for folder in folders]


def null_terminated(strings: Iterable[bytes]) -> ctypes.Array[c_char_p]:
    items = [*strings, None]
    return (c_char_p * len(items))(*items)
