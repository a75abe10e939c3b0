"""The CPU target: loads a kernel's machine code, from the cache or from Numba, and runs it on a pool of threads.

The pool is our own because Numba's threading layers do not survive both `fork` and concurrent callers.
"""

import ctypes
import os
from collections.abc import Callable
from functools import cache
from typing import Any

from . import _cache, _debug
from ._errors import CompileError
from ._kernel import Kernel, Program, Stage

ENTRY = "cccl_loop"
ITEMS_A_THREAD = 1 << 17  # fewer take less time than waking a thread
_Loop = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)


@cache
def _llvm() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm


@cache
def _processor() -> Any:
    chosen = [os.environ.get(f"NUMBA_{name}") for name in ("CPU_NAME", "CPU_FEATURES", "ENABLE_AVX")]
    return _llvm().get_host_cpu_name(), _llvm().get_host_cpu_features().flatten(), chosen


def build(kernel: Kernel, state_bytes: int, debug: bool) -> Program:
    def compile_() -> _cache.Entry:
        from ._compiler import cpu

        code = cpu.target(kernel.fastmath, debug).compile(kernel, state_bytes)
        if debug:
            _debug.keep_sources(kernel, {".ll": code.text})
        return [code.faults, code.imports], code.binary

    key = "cpu", _processor(), state_bytes, kernel.key
    (faults, imports), binary = compile_() if debug else _cache.cached(key, compile_)
    llvm = _llvm()
    machine = llvm.Target.from_default_triple().create_target_machine()
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    _resolve(imports)
    engine.add_object_file(llvm.ObjectFileRef.from_data(binary))
    engine.finalize_object()
    return Program(_Loop(engine.get_function_address(ENTRY)), 0, faults, engine)


def _resolve(symbols: list[str]) -> None:
    """LLVM ends the process if a symbol is missing. Most come from the C library, and a few from Numba."""
    for symbol in symbols:
        if not _llvm().address_of_symbol(symbol):
            from ._compiler import cpu

            cpu.target(False, False)
            if not _llvm().address_of_symbol(symbol):
                raise CompileError(f"the operator needs `{symbol}`, which is not available to compiled code")


@cache
def num_threads() -> int:
    setting = os.environ.get("NUMBA_NUM_THREADS", "")
    if setting and not (setting.isdigit() and int(setting)):
        raise ValueError(f"NUMBA_NUM_THREADS is {setting!r}: expected a positive integer")
    return int(setting or len(os.sched_getaffinity(0)))


@cache
def _pool() -> Any:
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(num_threads() - 1, "cuda.parallel")


os.register_at_fork(after_in_child=_pool.cache_clear)


def run_stages(loop: Callable[..., int], stages: list[Stage], packed: bytes, is_serial: bool) -> int:
    """Returns the status of a task that failed, or 0."""
    for number, stage in enumerate(stages):
        threads = 1 if is_serial else min(stage.tasks, stage.items // ITEMS_A_THREAD, num_threads())
        status = (
            _share(loop, packed, number, stage.tasks, threads) if threads > 1 else loop(packed, number, 0, stage.tasks)
        )
        if status:
            return status
    return 0


def _share(loop: Callable[..., int], packed: bytes, stage: int, tasks: int, threads: int) -> int:
    count = min(tasks, 8 * threads)
    pieces = iter(range(count))

    def work() -> int:
        for piece in pieces:
            if status := loop(packed, stage, tasks * piece // count, tasks * (piece + 1) // count):
                return status
        return 0

    helpers = []
    try:
        for _ in range(threads - 1):
            helpers.append(_pool().submit(work))
        statuses = [work()]
    finally:
        # Even on an interrupt, no thread may outlive the arrays.
        for _ in pieces:
            pass
        others = [helper.result() for helper in helpers if not helper.cancel()]
    return max(statuses + others)
