"""The GPU target: finds a kernel's machine code in the cache, or has Numba and the C library build it."""

from __future__ import annotations

import concurrent.futures.thread  # noqa: F401 (Numba loads it through SciPy, which is refused at exit)
import ctypes
import gc
import importlib.util
import os
import re
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import TYPE_CHECKING, Any

from . import _bindings, _cache, _debug, _faults
from . import _types as types
from ._bindings import Bytes, check, get_bindings
from ._errors import CudaError, Release, mismatched_compilers, missing_gpu_dependency
from ._kernel import NO_COMBINE, Kernel, Port, Program
from ._storage import HOST

if TYPE_CHECKING:
    from ._compiler.target import Target

Compiler = Any
SHARED_WORDS = 4  # values up to this size share one unit of warp_cub.cuh
HELPER = "cuda.parallel NVRTC"
EMPTY_MODULE = b"""
target triple = "nvptx64-nvidia-cuda"
target datalayout = "e-p:64:64:64-i1:8:8-i8:8:8-i16:16:16-i32:32:32-i64:64:64-i128:128:128-f32:32:32-f64:64:64-\
v16:16:16-v32:32:32-v64:64:64-v128:128:128-n16:32:64"
!nvvmir.version = !{!0}
!0 = !{i32 2, i32 0}
"""


@cache
def has_gpu() -> bool:
    try:
        _bindings.query_int("cccl_device_arch", 0)
    except CudaError:
        return False
    return True


@cache
def has_gpu_extra() -> bool:
    return importlib.util.find_spec("numba_cuda") is not None


def default_device() -> int:
    return _bindings.query_int("cccl_current_device") if has_gpu_extra() and has_gpu() else HOST


@cache
def arch_of(device: int) -> int:
    _faults.devices.add(device)
    return _bindings.query_int("cccl_device_arch", device)


def parse_arch(name: str) -> int:
    if not (isinstance(name, str) and (match := re.fullmatch(r"sm_([1-9]\d{1,2})", name)) and int(match[1]) >= 75):
        raise ValueError(f"the architecture is {name!r}: expected 'sm_75' or later, such as 'sm_90'")
    return int(match[1])


@cache
def _compiler_paths() -> tuple[str, str]:
    try:
        from cuda.pathfinder import load_nvidia_dynamic_lib

        nvrtc, linker = (str(load_nvidia_dynamic_lib(name).abs_path) for name in ("nvrtc", "nvJitLink"))
    except (ImportError, RuntimeError) as error:
        raise missing_gpu_dependency(str(error).splitlines()[0]) from error
    return nvrtc, linker


def _release(path: str, function: str) -> Release:
    major, minor = ctypes.c_int(), ctypes.c_int()
    ctypes.CDLL(path)[function](ctypes.byref(major), ctypes.byref(minor))
    return major.value, minor.value


def _nvvm_release() -> Release:
    """`nvvmVersion` gives 2.0 in every release, but the PTX that NVVM writes names the real one."""
    try:
        from cuda.bindings import nvvm

        program = nvvm.create_program()
    except (ImportError, RuntimeError) as error:
        raise missing_gpu_dependency(str(error).splitlines()[0]) from error
    nvvm.add_module_to_program(program, EMPTY_MODULE, len(EMPTY_MODULE), "empty")
    nvvm.compile_program(program, 0, [])
    nvvm.get_compiled_result(program, ptx := bytearray(nvvm.get_compiled_result_size(program)))
    nvvm.destroy_program(program)
    major, minor = re.findall(rb"release (\d+)\.(\d+)", ptx)[0]
    return int(major), int(minor)


def compiler_releases() -> dict[str, Release]:
    nvrtc, linker = _compiler_paths()
    return {
        "NVRTC": _release(nvrtc, "nvrtcVersion"),
        "NVVM": _nvvm_release(),
        "nvJitLink": _release(linker, "nvJitLinkVersion"),
    }


@contextmanager
def _blaming_releases() -> Iterator[None]:
    """Compares the compilers' releases only after a failure, so that a sound installation never pays for it."""
    try:
        yield
    except CudaError as error:
        if mismatch := mismatched_compilers(compiler_releases()):
            raise mismatch from error
        raise


@cache
def load_compilers() -> tuple[str, str]:
    nvrtc, linker = _compiler_paths()
    with _blaming_releases():
        check(get_bindings().cccl_load_compilers(nvrtc.encode(), linker.encode()))
    return nvrtc, linker


def _warp_ir(words: int) -> bytes:
    def compile_() -> _cache.Entry:
        source, ir = f"#define CCCL_WORDS {words}\n#include <cccl_parallel/warp_cub.cuh>".encode(), Bytes()
        check(get_bindings().cccl_compile(source, _bindings.null_terminated(_bindings.get_paths()), ir))
        return None, ir.copy()

    return _cache.cached(("warp", words), compile_)[1]


def _beside(work: Callable[[], object]) -> Callable[[], None]:
    """CUB takes about as long to parse as Numba takes to load, so do both at once. Returns a function that waits."""

    def run() -> None:
        with suppress(CudaError):  # the build that needs the result will raise
            work()

    load_compilers()
    thread = threading.Thread(target=run, name=HELPER)
    try:
        thread.start()
    except RuntimeError:  # the interpreter is exiting, so the build does this work itself
        return lambda: None
    return thread.join


def _before_fork() -> None:
    """A child would inherit the locks of a helper inside NVRTC. Helpers start only under the lock of the builds."""
    _cache.building.acquire()
    for thread in threading.enumerate():
        if thread.name == HELPER:
            thread.join()


os.register_at_fork(
    before=_before_fork, after_in_parent=_cache.building.release, after_in_child=_cache.building.release
)


@cache
def start_warp_ir() -> Callable[[], None]:
    return _beside(lambda: _warp_ir(SHARED_WORDS))


def compiler(fastmath: bool = False, debug: bool = False) -> Target:
    # Loading Numba makes many objects and no garbage, and collections would add a tenth to the wait.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        from ._compiler import gpu

        return gpu.target(fastmath, debug)
    finally:
        if was_collecting:
            gc.enable()


def _port(port: Port | None) -> _bindings.Port:
    leaves = port.leaves if port else ()
    return _bindings.Port((_bindings.Leaf * len(leaves))(*(_bindings.Leaf(*leaf) for leaf in leaves)), len(leaves))


def request_for(kernel: Kernel, state_bytes: int, debug: bool, arch: int) -> _bindings.Build:
    wide, narrow = types.word_counts(kernel.value)
    kept = types.slot_bytes(kernel.kept) // 4 if kernel.kept else 0
    mode = kernel.mode | NO_COMBINE * ("combine" not in kernel.functions)
    request = _bindings.Build(
        arch, state_bytes, wide, narrow, kept, kernel.key_bytes, kernel.commutative, mode, kernel.fastmath, debug
    )
    request.input, request.output = _port(kernel.input), _port(kernel.output)
    return request


def build(kernel: Kernel, state_bytes: int, debug: bool, arch: int) -> Program:
    """The program's owner is its cubin."""
    library, handle = get_bindings(), ctypes.c_void_p()
    request = request_for(kernel, state_bytes, debug, arch)
    create = getattr(library, f"cccl_device_{kernel.algorithm}_build")

    def compile_() -> _cache.Entry:
        request.include_flags = _bindings.null_terminated(_bindings.get_paths())
        combines = not request.mode & NO_COMBINE
        waits = [start_warp_ir()] if combines else []
        waits.append(_beside(lambda: check(create(None, request))))
        try:
            code = compiler(kernel.fastmath, debug).compile(kernel, state_bytes)
        finally:
            for wait in waits:
                wait()
        warp_ir = _warp_ir(max(2 * request.wide_words + request.words, SHARED_WORDS)) if combines else b""
        request.operators, request.warp_ir = Bytes.borrow(code.binary), Bytes.borrow(warp_ir)
        with _blaming_releases():
            check(create(handle, request))
        source, cubin = Bytes(), Bytes()
        check(library.cccl_program_code(handle, source, cubin))
        if debug:
            _debug.keep_sources(kernel, {".cu": source.copy().decode(), ".ll": code.text})
        return code.faults | kernel.faults, cubin.copy()

    faults, cubin = compile_() if debug else _cache.cached(("gpu", arch, state_bytes, kernel.key), compile_)
    if not handle:
        request.cubin = Bytes.borrow(cubin)
        check(create(handle, request))
    # Indexing makes a pointer without argtypes, which passes the packed bytes a little sooner.
    program = Program(library[f"cccl_device_{kernel.algorithm}"], handle.value or 0, faults, cubin)
    weakref.finalize(program, getattr(library, f"cccl_device_{kernel.algorithm}_cleanup"), handle).atexit = False
    return program
