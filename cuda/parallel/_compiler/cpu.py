"""A kernel's loop, with its functions inlined, as an object file for this processor."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

from llvmlite import binding
from llvmlite import ir as llvm
from numba.core import callconv, cgutils, compiler, funcdesc, lowering, targetconfig
from numba.core import types as nb
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from .. import _bindings
from .. import _types as types
from .._cpu import ENTRY
from .._errors import CompileError
from .._kernel import SIGNATURES, Kernel, Sizes, staged
from .._types import Type
from . import memory
from .emitter import BYTES, I8, I64, Emitter, Value
from .frontend import Typed
from .numba_types import to_numba
from .target import NO_ALLOCATION, Code, Target, Unit, mangle

HEADER_BYTES = ctypes.sizeof(_bindings.Call)  # both targets take the same packed call


class CpuTarget(Target):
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

    def build(self, unit: Unit, kernel: Kernel, state_bytes: int) -> Code:
        def body(g: Emitter, packed: Value, stage: Value, first: Value, last: Value) -> None:
            # In a local copy the optimiser can see that no store changes the state.
            size = HEADER_BYTES + state_bytes
            local = g.builder.bitcast(cgutils.alloca_once(g.builder, I64, size=size // 8), BYTES)
            cgutils.raw_memcpy(g.builder, local, packed.llvm, I64(size), 1)
            k = g.compound([Value(g, nb.voidptr, local)], "members", (), _members(kernel))
            g.call(kernel.loop, k, stage, first, last)

        unit.kernel = kernel
        unit.export(ENTRY, [nb.voidptr, nb.int64, nb.int64, nb.int64], body)
        context = binding.create_context()  # the global one would keep every kernel's constants and types
        module = binding.parse_assembly(str(unit.module), context)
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
        return Code(machine.emit_object(module), str(module), unit.faults, imports, unit.has_loops)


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


class Members(NamedTuple):
    """The attributes of a loop's `k`: the call's sizes, the kernel's functions, and places to keep values.

    Kernels that agree on these share the loop's type inference. A `k` is a pointer to the packed call.
    """

    value: Type
    kept: Type
    constants: tuple[tuple[str, Any], ...]

    def attribute(self, g: Emitter, k: Value, name: str) -> Value:
        if name in (constants := dict(self.constants)):
            return g.constant(constants[name])
        if name in Sizes._fields:
            return g._value(nb.int64, lambda: _header(g, k, name).llvm)
        return g.compound([g.constant(_member(name, self.value, self.kept)), k], "partial", ("", ""))


def _members(kernel: Kernel) -> Members:
    return Members(kernel.value, kernel.kept, tuple(kernel.cpu_constants().items()))


def _header(g: Emitter, k: Value, field: str) -> Value:
    g.state = g.advance(g.fields(k)[0].llvm, HEADER_BYTES)
    return g.call_size(field)


@cache
def _member(name: str, value: Type, kept: Type) -> Any:
    kinds = {"index": types.INT64, "value": value, "kept": kept or types.INT64}
    parameters, result = SIGNATURES.get(name) or STORAGE[name][1:]

    def member(g: Emitter, k: Value, *given: Value) -> Value | None:
        scratch = g.builder.inttoptr(_header(g, k, "temp_storage").llvm, BYTES)
        pairs = zip(given, parameters, strict=False)
        arguments = [g.convert(argument, kinds[kind]) if kind in kinds else argument for argument, kind in pairs]
        if name in STORAGE:
            returned = STORAGE[name][0](g, value, scratch, *arguments)
        else:
            returned = getattr(g.unit.kernel, name)(g, *arguments)  # type: ignore[union-attr]
        return result and g.cast(g.constant(returned), member.returns)  # type: ignore[attr-defined, return-value]

    others = {"buffer": nb.UniTuple(nb.voidptr, len([*types.scalars(value)])), "integers": nb.voidptr, None: nb.none}
    staged(member).returns = to_numba(kinds[result]) if result in kinds else others[result]  # type: ignore[attr-defined]
    return member


def _slot(g: Emitter, value: Type, scratch: Any, slot: Value, part: int = 8) -> Any:
    """A slot of the scratch holds an integer and then a value."""
    return g.advance(scratch, slot * (8 + types.slot_bytes(value)) + part)


def _note(g: Emitter, value: Type, scratch: Any, slot: Value, number: Value) -> None:
    g.write(types.INT64, _slot(g, value, scratch, slot, 0), 1, number)


def _noted(g: Emitter, value: Type, scratch: Any, slot: Value) -> Value:
    return g.read(types.INT64, _slot(g, value, scratch, slot, 0), 1)


def _lowest_bit(g: Emitter, value: Type, scratch: Any, bits: Value) -> Value:
    return Value(g, nb.int64, g.builder.cttz(bits.llvm, cgutils.true_bit))


def _save(g: Emitter, value: Type, scratch: Any, slot: Value, item: Value) -> None:
    memory.write_words(g, value, _slot(g, value, scratch, slot), item, 1)


def _saved(g: Emitter, value: Type, scratch: Any, slot: Value) -> Value:
    return memory.read_words(g, value, _slot(g, value, scratch, slot), 1)


def _buffer(g: Emitter, value: Type, scratch: Any, length: Value) -> Value:
    """On the stack, with one array for each number of a value, which is what vectorises."""
    arrays = []
    for scalar in types.scalars(value):
        array = cgutils.alloca_once(g.builder, I8, size=length.type.literal_value * scalar.size)
        array.align = 64
        arrays.append(Value(g, nb.voidptr, g.builder.bitcast(array, BYTES)))
    return g.compound(arrays)


def _integers(g: Emitter, value: Type, scratch: Any, length: Value) -> Value:
    return g.fields(_buffer(g, types.INT64, scratch, length))[0]


def _places(g: Emitter, value: Type, buffer: Value, slot: Value) -> Iterator[Any]:
    return (
        g.advance(array.llvm, slot * s.size) for array, s in zip(g.fields(buffer), types.scalars(value), strict=True)
    )


def _get(g: Emitter, value: Type, scratch: Any, buffer: Value, slot: Value) -> Value:
    places = _places(g, value, buffer, slot)
    return g.assemble(value, lambda scalar: g.read(scalar, next(places), 8))


def _put(g: Emitter, value: Type, scratch: Any, buffer: Value, slot: Value, item: Value) -> None:
    for scalar, place, number in zip(
        types.scalars(value), _places(g, value, buffer, slot), g.scalars(item), strict=True
    ):
        g.write(scalar, place, 8, number)


STORAGE: dict[str, Any] = {
    "save": (_save, ("index", "value"), None),
    "saved": (_saved, ("index",), "value"),
    "note": (_note, ("index", "index"), None),
    "noted": (_noted, ("index",), "index"),
    "lowest_bit": (_lowest_bit, ("index",), "index"),
    "integers": (_integers, ("length",), "integers"),
    "integer": (
        lambda g, _, __, array, i: g.read(types.INT64, g.advance(array.llvm, i * 8), 8),
        ("integers", "index"),
        "index",
    ),
    "set_integer": (
        lambda g, _, __, array, i, n: g.write(types.INT64, g.advance(array.llvm, i * 8), 8, n),
        ("integers", "index", "index"),
        None,
    ),
    "buffer": (_buffer, ("length",), "buffer"),
    "get": (_get, ("buffer", "index"), "value"),
    "put": (_put, ("buffer", "index", "value"), None),
    "nothing": (lambda g, value, scratch: g.zero(value), (), "value"),
}

target = cache(CpuTarget)
