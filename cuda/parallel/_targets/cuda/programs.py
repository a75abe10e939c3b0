"""Finds a kernel's machine code in the cache, or has Numba and the C library build it."""

from __future__ import annotations

import concurrent.futures.thread  # noqa: F401 (Numba loads it through SciPy, which is refused at exit)
import ctypes
import gc
import re
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import TYPE_CHECKING

from ... import _bindings
from ..._bindings import Bytes, check, get_bindings
from ..._core import types
from ..._core.errors import CompileError, CudaError, Release, mismatched_compilers, missing_gpu_dependency
from ..._core.modes import NO_COMBINE
from ..._ir import Kernel, Port
from .. import disk_cache
from ..target import Program, keep_sources
from . import patterns

if TYPE_CHECKING:
    from ..._compiler.backend import Backend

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


@contextmanager
def _blaming(raw_operators: list[str]) -> Iterator[None]:
    try:
        yield
    except CudaError as error:
        if not raw_operators:
            raise
        cure = 'it must be LTO-IR or source that defines an extern "C" __device__ function of that name'
        raise CompileError(f"the code of {' or '.join(raw_operators)} cannot be linked: {cure}\n{error}") from None


@cache
def load_compilers() -> tuple[str, str]:
    nvrtc, linker = _compiler_paths()
    with _blaming_releases():
        check(get_bindings().cccl_load_compilers(nvrtc.encode(), linker.encode()))
    return nvrtc, linker


def _warp_ir(words: int) -> bytes:
    def compile_() -> disk_cache.Entry:
        source, ir = f"#define CCCL_WORDS {words}\n#include <cccl_parallel/warp_cub.cuh>".encode(), Bytes()
        check(get_bindings().cccl_compile(source, _bindings.null_terminated(_bindings.get_paths()), ir))
        return None, ir.copy()

    return disk_cache.cached(("warp", words), compile_)[1]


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


def _join_helpers() -> None:
    """A child would inherit the locks of a helper inside NVRTC. Helpers start only under the lock of the builds."""
    for thread in threading.enumerate():
        if thread.name == HELPER:
            thread.join()


disk_cache.before_fork.append(_join_helpers)


@cache
def start_warp_ir() -> Callable[[], None]:
    return _beside(lambda: _warp_ir(SHARED_WORDS))


def compiler(fastmath: bool = False, debug: bool = False) -> Backend:
    # Loading Numba makes many objects and no garbage, and collections would add a tenth to the wait.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        from .compiler import backend

        return backend(fastmath, debug)
    finally:
        if was_collecting:
            gc.enable()


def _port(port: Port | None) -> _bindings.Port:
    leaves = port.leaves if port else ()
    return _bindings.Port((_bindings.Leaf * len(leaves))(*(_bindings.Leaf(*leaf) for leaf in leaves)), len(leaves))


def request_for(kernel: Kernel, debug: bool, arch: int) -> _bindings.Build:
    wide, narrow = types.word_counts(kernel.value)
    kept = types.slot_bytes(kernel.kept) // 4 if kernel.kept else 0
    mode = kernel.mode | NO_COMBINE * ("combine" not in patterns.functions(kernel))
    request = _bindings.Build(
        arch, kernel.state_bytes, wide, narrow, kept, kernel.key_bytes, kernel.commutative, mode, kernel.fastmath, debug
    )
    request.input, request.output = _port(kernel.input), _port(kernel.output)
    return request


def build(kernel: Kernel, debug: bool, arch: int) -> Program:
    """The program's owner is its cubin."""
    library, handle = get_bindings(), ctypes.c_void_p()
    request = request_for(kernel, debug, arch)
    create = getattr(library, f"cccl_device_{kernel.pattern}_build")

    def compile_() -> disk_cache.Entry:
        request.include_flags = _bindings.null_terminated(_bindings.get_paths())
        links_cub = patterns.links_cub(kernel)
        waits = [start_warp_ir()] if links_cub else []
        waits.append(_beside(lambda: check(create(None, request))))
        try:
            code = compiler(kernel.fastmath, debug).compile(kernel)
        finally:
            for wait in waits:
                wait()
        warp_ir = _warp_ir(max(2 * request.wide_words + request.words, SHARED_WORDS)) if links_cub else b""
        request.operators, request.warp_ir = Bytes.borrow(code.binary), Bytes.borrow(warp_ir)
        request.callees = (Bytes * len(code.callees))(*map(Bytes.borrow, code.callees))
        request.num_callees = len(code.callees)
        with _blaming(code.imports), _blaming_releases():
            check(create(handle, request))
        source, cubin = Bytes(), Bytes()
        check(library.cccl_program_code(handle, source, cubin))
        if debug:
            keep_sources(kernel, {".cu": source.copy().decode(), ".ll": code.text})
        return [code.faults | patterns.faults(kernel), code.changed], cubin.copy()

    (faults, changed), cubin = compile_() if debug else disk_cache.cached(("gpu", arch, kernel.key), compile_)
    if not handle:
        request.cubin = Bytes.borrow(cubin)
        check(create(handle, request))
    # Indexing makes a pointer without argtypes, which passes the packed bytes a little sooner.
    program = Program(library[f"cccl_device_{kernel.pattern}"], handle.value or 0, faults, changed, cubin)
    weakref.finalize(program, getattr(library, f"cccl_device_{kernel.pattern}_cleanup"), handle).atexit = False
    return program
