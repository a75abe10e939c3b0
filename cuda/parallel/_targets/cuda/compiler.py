"""All contact with numba-cuda. A kernel's functions become LTO-IR, for the C library to link."""

import cmath
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np
from llvmlite import ir as llvm
from numba.core import types as nb
from numba.core.compiler_lock import global_compiler_lock as numba_lock

from ..._compiler import memory
from ..._compiler.backend import Backend, Compiled, Unit, mangle
from ..._compiler.emitter import I64, LlvmEmitter
from ..._compiler.frontend import Typed
from ..._compiler.numba_types import Unsupported
from ..._core.errors import CompileError, missing_gpu_dependency
from ..._core.types import INT64, Type
from ..._ir import SIGNATURES, Kernel, Value
from ..._ir.raw import RawCode
from . import patterns, raw

CAPABILITY = (7, 5)  # IR for this links for every later architecture
# NumPy's functions that numba-cuda types but cannot compile.
FROM_LIBDEVICE = "cbrt ceil copysign exp exp2 expm1 fabs floor fmod ldexp log1p nextafter rint sqrt trunc".split()
I16, F32 = llvm.IntType(16), llvm.FloatType()


@contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    missing = object()
    previous = vars(owner).get(name, missing)
    setattr(owner, name, value)
    try:
        yield
    finally:
        delattr(owner, name) if previous is missing else setattr(owner, name, previous)


def _with_row_stack() -> Any:
    """numba-cuda reads this name while it loads, and NumPy 2.5 removed it."""
    return _replaced(np, "row_stack", vars(np).get("row_stack", lambda arrays: np.vstack(arrays)))


try:
    with _with_row_stack():
        import numba_cuda  # noqa: F401 (Numba has an older `numba.cuda` of its own)
        from numba.cuda import dispatcher, libdevice, lowering, utils
        from numba.cuda.core import callconv, funcdesc, targetconfig
        from numba.cuda.core.compiler_lock import global_compiler_lock
        from numba.cuda.cudadrv import error as nvvm_error
        from numba.cuda.cudadrv import nvvm
        from numba.cuda.descriptor import cuda_target
        from numba.cuda.flags import CUDAFlags
except ImportError as error:
    raise missing_gpu_dependency(error) from error


class GpuBackend(Backend):
    def __init__(self, fastmath: bool, debug: bool) -> None:
        self.options = {"fastmath": fastmath, "opt": 3}
        self.flags = flags = CUDAFlags()
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.error_model, flags.compute_capability, flags.lto = "numpy", CAPABILITY, True
        flags.fastmath, flags.nvvm_options = fastmath, self.options
        flags.debuginfo = flags.dbg_directives_only = debug
        with self.session(), _with_row_stack():
            shared = cuda_target.target_context
            shared.refresh()
            numpy_errors = callconv.create_error_model("numpy", shared)
            context = shared.subtarget(error_model=numpy_errors, fastmath=flags.fastmath, enable_debuginfo=debug)
            super().__init__(cuda_target.typing_context, context, lowering.CUDALower)

    @contextmanager
    def session(self) -> Iterator[None]:
        # Numba compiles its own helpers for the current device, and there may be none.
        device = SimpleNamespace(compute_capability=CAPABILITY)
        with (
            numba_lock,
            global_compiler_lock,
            utils.numba_target_override(),
            targetconfig.ConfigStack().enter(self.flags),
            _replaced(dispatcher, "get_current_device", lambda: device),
        ):
            yield

    def describe(self, function: Typed) -> Any:
        return funcdesc.PythonFunctionDescriptor.from_specialized_function(
            *(function.ir, function.types, function.return_type, function.calls),
            mangler=mangle,
            inline=True,
            noalias=False,
            abi_tags=(),
            call_conv=callconv.CUDACallConv(self.context),
            abi_info={},
        )

    def library_for_function(self, unit: Unit) -> Any:
        return self.context.codegen().create_library("function")  # one of these holds a single module

    def substitute(self, function: Any, arguments: list[Any]) -> Any:
        if not isinstance(function, np.ufunc):
            return function
        name = function.__name__
        if name in ("exp", "sqrt") and isinstance(arguments[0], nb.Complex):
            return getattr(cmath, name)
        if name in FROM_LIBDEVICE:
            return getattr(libdevice, name + "f" * all(argument == nb.float32 for argument in arguments))
        try:
            self.context.get_ufunc_info(function)
        except KeyError:
            raise Unsupported(f"`{name}` is not supported on a GPU") from None
        return function

    def widen_half(self, builder: Any, bits: Any) -> Any:
        return builder.asm(llvm.FunctionType(F32, [I16]), "cvt.f32.f16 $0, $1;", "=f,h", [bits], side_effect=False)

    def narrow_half(self, builder: Any, value: Any) -> Any:
        return builder.asm(llvm.FunctionType(I16, [F32]), "cvt.rn.f16.f32 $0, $1;", "=h,f", [value], side_effect=False)

    def atomic(self, builder: Any, operation: str, address: Any, operands: list[Any], scalar: Type) -> Any:
        kind = f"{'b' if operation == 'cas' else 'f' if scalar.kind == 'f' else 'u'}{8 * scalar.size}"
        register = ("fd" if scalar.kind == "f" else "rl")[scalar.size // 8]
        word, place = operands[0].type, builder.ptrtoint(address, I64)
        text = f"atom.global.{operation}.{kind} $0, [$1], $2{', $3' * (operation == 'cas')};"
        constraints = f"={register},l" + f",{register}" * len(operands)
        return builder.asm(
            llvm.FunctionType(word, [I64, *[word] * len(operands)]), text, constraints, [place, *operands], True
        )

    def link_raw(self, unit: Unit, code: RawCode, passed: list[Type]) -> None:
        if any(name == code.name and text != code.text for name, text in unit.callees):
            raise CompileError(f"two RawOperators of one call are named {code.name}, but have different code")
        unit.callees[code.name, code.text] = raw.ltoir(code, passed)

    def build(self, unit: Unit, kernel: Kernel) -> Compiled:
        for name in patterns.functions(kernel):
            parameters, result = SIGNATURES[name]
            kinds = [nb.int64 if kind == "index" else nb.voidptr for kind in ("state", *parameters)]
            unit.export(f"cccl_{name}", kinds + [nb.voidptr] * bool(result), _body(kernel, name))
        for library in unit.libraries:
            unit.library.add_linking_library(library)
        unit.library.add_ir_module(unit.module)
        unit.library.finalize()
        if unit.library._linking_files:
            raise CompileError("the operator needs external CUDA code or Numba's allocator, which cannot be linked")
        # NVVM drops a function that nothing has called yet, so callers go first.
        callees_first = dict.fromkeys(module for library in unit.libraries for module in reversed(library.modules))
        modules = [str(module) for module in (unit.module, *reversed(callees_first))]
        # The linker refuses line information unless this flag merges by the same rule as NVRTC's.
        modules = [module.replace('i32 2, !"Debug Info Version"', 'i32 1, !"Debug Info Version"') for module in modules]
        text = "\n".join(modules)
        unit.note_foreign_faults(text)
        try:
            binary = nvvm.compile_ir(modules, **self.options, arch="compute_75", **{"gen-lto": None})
        except nvvm_error.NvvmSupportError as error:
            raise missing_gpu_dependency(error) from error
        except nvvm_error.NvvmError as error:
            raise CompileError(f"the operator cannot be compiled for a GPU: {error}") from error
        callees = {text: ir for (_, text), ir in unit.callees.items()}
        return Compiled(binary, text, unit.faults, [name for name, _ in unit.callees], callees=(*callees.values(),))


def _body(kernel: Kernel, name: str) -> Any:
    """Adapts a kernel's method to the C signature, in which values travel through pointers."""
    parameters, result = SIGNATURES[name]
    held = {"value": kernel.value, "kept": kernel.kept}

    def body(g: LlvmEmitter, state: Value, *given: Value) -> None:
        g.state, g.late_checks, arguments = state.llvm, [], []
        for kind, argument in zip(parameters, given, strict=False):
            if kind in ("leaves", "before"):
                setattr(g, kind, argument.llvm)
            else:
                arguments.append(memory.read_words(g, type_, argument.llvm) if (type_ := held.get(kind)) else argument)
        returned = getattr(kernel, name)(g, *arguments)
        if result:
            memory.write_words(g, held.get(result) or INT64, given[-1].llvm, returned)
        for check in g.late_checks:
            g.check(*check)

    return body


backend = cache(GpuBackend)
