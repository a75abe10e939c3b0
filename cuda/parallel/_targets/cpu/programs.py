"""Loads a kernel's code, from the cache or from Numba."""

import os
from functools import cache
from typing import Any

from ... import _bindings
from ..._core.errors import CompileError
from ..._ir import Kernel
from .. import disk_cache
from ..target import Program, keep_sources

ENTRY = "cccl_loop"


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


def build(kernel: Kernel, debug: bool) -> Program:
    def compile_() -> disk_cache.Entry:
        from .compiler import backend

        code = backend(kernel.fastmath, debug).compile(kernel)
        if debug:
            keep_sources(kernel, {".ll": code.text})
        return [code.faults, code.changed, code.imports, code.has_loops], code.binary

    key = "cpu", _processor(), kernel.key
    (faults, changed, imports, has_loops), binary = compile_() if debug else disk_cache.cached(key, compile_)
    llvm = _llvm()
    machine = llvm.Target.from_default_triple().create_target_machine()
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    _resolve(imports)
    engine.add_object_file(llvm.ObjectFileRef.from_data(binary))
    engine.finalize_object()
    return Program(_bindings.Loop(engine.get_function_address(ENTRY)), 0, faults, changed, engine, has_loops)


def _resolve(symbols: list[str]) -> None:
    """LLVM ends the process if a symbol is missing. Most come from the C library, and a few from Numba."""
    for symbol in symbols:
        if not _llvm().address_of_symbol(symbol):
            from .compiler import backend

            backend(False, False)
            if not _llvm().address_of_symbol(symbol):
                raise CompileError(f"the operator needs `{symbol}`, which is not available to compiled code")
