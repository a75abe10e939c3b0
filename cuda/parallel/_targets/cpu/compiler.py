"""A kernel's loop, with its functions inlined, as an object file for this processor."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from llvmlite import binding
from llvmlite import ir as llvm
from numba.core import callconv, cgutils, compiler, funcdesc, lowering, targetconfig
from numba.core import types as nb
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from ..._compiler.backend import NO_ALLOCATION, Backend, Compiled, Unit, mangle
from ..._compiler.emitter import BYTES, I64, LlvmEmitter
from ..._compiler.frontend import Typed
from ..._core.errors import CompileError
from ..._core.types import Type
from ..._ir import Kernel, Value
from ..._ir.raw import RawCode
from .members import HEADER_BYTES, Members
from .patterns import pattern_of
from .programs import ENTRY


class CpuBackend(Backend):
    def __init__(self, fastmath: bool, debug: bool) -> None:
        self.flags = flags = compiler.Flags()
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.error_model, flags.fastmath, flags.nrt = "numpy", fastmath, False
        with self.session():
            shared = cpu_target.target_context
            shared.refresh()
            rtsys.initialize(shared)
            numpy_errors = callconv.create_error_model("numpy", shared)
            context = shared.subtarget(error_model=numpy_errors, fastmath=flags.fastmath, enable_nrt=False)
            super().__init__(cpu_target.typing_context, context, lowering.Lower)

    @contextmanager
    def session(self) -> Iterator[None]:
        with global_compiler_lock, targetconfig.ConfigStack().enter(self.flags):
            yield

    def describe(self, function: Typed) -> Any:
        return funcdesc.PythonFunctionDescriptor.from_specialized_function(
            *(function.ir, function.types, function.return_type, function.calls),
            mangler=mangle,
            inline=True,
            noalias=False,
            abi_tags=(),
        )

    def library_for_function(self, unit: Unit) -> Any:
        return _Modules(unit.library)

    def widen_half(self, builder: Any, bits: Any) -> Any:
        return builder.fpext(builder.bitcast(bits, llvm.HalfType()), llvm.FloatType())

    def narrow_half(self, builder: Any, value: Any) -> Any:
        return builder.bitcast(builder.fptrunc(value, llvm.HalfType()), llvm.IntType(16))

    def atomic(self, builder: Any, operation: str, address: Any, operands: list[Any], scalar: Type) -> Any:
        place = builder.bitcast(address, operands[0].type.as_pointer())
        if operation == "cas":
            return builder.extract_value(builder.cmpxchg(place, *operands, "monotonic"), 0)
        name = "umax" if operation == "max" else "fadd" if scalar.kind == "f" else "add"
        return builder.atomic_rmw(name, place, *operands, "monotonic")

    def link_raw(self, unit: Unit, code: RawCode, passed: list[Type]) -> None:
        raise CompileError(f"the RawOperator {code.name} is code for a GPU, but the arrays are on the host")

    def build(self, unit: Unit, kernel: Kernel) -> Compiled:
        pattern = pattern_of(kernel)
        members = Members(kernel.value, kernel.kept, tuple(pattern.constants(kernel).items()))

        def body(g: LlvmEmitter, packed: Value, stage: Value, first: Value, last: Value) -> None:
            # In a local copy the optimiser can see that no store changes the state.
            size = HEADER_BYTES + kernel.state_bytes
            local = g.builder.bitcast(cgutils.alloca_once(g.builder, I64, size=size // 8), BYTES)
            cgutils.raw_memcpy(g.builder, local, packed.llvm, I64(size), 1)
            k = g.compound([Value(g, nb.voidptr, local)], "members", (), members)
            g.call(pattern.loop, k, stage, first, last)

        unit.export(ENTRY, [nb.voidptr, nb.int64, nb.int64, nb.int64], body)
        context = binding.create_context()  # the global one would keep every kernel's constants and types
        # Left to the garbage collector, the context could go before its module, which ends the process.
        with binding.parse_assembly(str(unit.module), context) as module:
            return _compiled(unit, module, context)


def _compiled(unit: Unit, module: Any, context: Any) -> Compiled:
    for library in unit.libraries:
        module.link_in(binding.parse_assembly(cgutils.normalize_ir_text(str(library.module)), context))
    for linked in dict.fromkeys(unit.library._linking_libraries):
        if linked is not rtsys.library:
            module.link_in(binding.parse_bitcode(linked._get_module_for_linking().as_bitcode(), context))
    for symbol in (*module.functions, *module.global_variables):
        if not symbol.is_declaration and symbol.name != ENTRY and not symbol.name.startswith("llvm."):
            symbol.linkage = "internal"
    _optimise(module, machine := unit.library.codegen._tm)
    imports = [s.name for s in (*module.functions, *module.global_variables) if s.is_declaration]
    if any(name.startswith("NRT_Mem") for name in imports):
        raise CompileError(NO_ALLOCATION)
    if "numba_gil_ensure" in imports:
        raise CompileError("an operator cannot print, or call into Python: return what you want to see")
    imports = [name for name in imports if not name.startswith("llvm.")]
    return Compiled(machine.emit_object(module), str(module), unit.faults, imports, unit.has_loops)


def _optimise(module: Any, machine: Any) -> None:
    tuning = binding.create_pipeline_tuning_options(speed_level=3)
    tuning.loop_vectorization, tuning.slp_vectorization = True, False
    builder = binding.create_pass_builder(machine, tuning)
    passes = builder.getModulePassManager()
    passes.run(module, builder)
    binding.newpassmanagers.NewPassManager._dispose(passes)  # its own `close` frees nothing
    passes.detach()


class _Modules:
    """Stands in for Numba's library, which would optimise each function by itself before we inline it."""

    def __init__(self, library: Any) -> None:
        self.create_ir_module, self.add_linking_library = library.create_ir_module, library.add_linking_library

    def add_ir_module(self, module: Any) -> None:
        self.module = module


backend = cache(CpuBackend)
