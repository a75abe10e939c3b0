"""What the two targets share: types of constants, Numba's own rules, and lowering with ours."""

from __future__ import annotations

import functools
import operator
import re
import sys
import weakref
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from types import BuiltinFunctionType, ModuleType
from typing import Any, NamedTuple

from llvmlite import ir as llvm
from numba.core import analysis, errors, ir, typing
from numba.core import types as nb
from numba.core.datamodel import models

from .._core import types
from .._core.builtins import UNCOMPILED
from .._core.errors import CompileError, Messages
from .._core.types import Type, Unusable
from .._ir import Kernel, Value, staged
from .._ir.raw import RawCode
from . import containers, numba_types, objects, rules
from .emitter import BYTES, I32, I64, LlvmEmitter
from .frontend import Frontend, Typed, TypingContext, explain
from .numba_types import WEAK, Known, Unsupported, from_numba, show, strengthen, to_numba
from .rewriting import is_users

CONSTANTS = (tuple, float, complex, numba_types.Huge)  # that Numba would lower by its own types
FIRST_STATUS = 1 << 30  # Numba's own codes are small
NO_ALLOCATION = "an operator cannot create arrays, lists or strings: use numbers and tuples"


class Compiled(NamedTuple):
    binary: bytes
    text: str  # the LLVM IR
    faults: Messages
    imports: list[str]
    has_loops: bool = False
    callees: tuple[bytes, ...] = ()
    changed: tuple[int, ...] = ()


class Backend:
    context: Any
    lowering: Any

    def __init__(self, typing_context: Any, context: Any, lowering: Any) -> None:
        self.numba_typing, self.context = typing_context, context
        self.typing = TypingContext(self, typing_context)
        self.lowering = type("Lowering", (Lowering, lowering), {})
        self.frontend = Frontend(self)
        self.constants = weakref.WeakKeyDictionary[Any, Any]()  # the object behind each constant's type
        self._function_type = functools.cache(self._constant_type)
        typing_context.refresh()
        context.refresh()
        manager = context.data_model_manager
        for ours, theirs in numba_types.MODELS.items():
            manager.register(ours, manager._handlers[theirs])
        for cls, like in numba_types.FLOAT_MODELS.items():
            manager.register(cls, lambda owner, _, like=like: owner[like])
        manager.register(numba_types.Stored, lambda owner, stored: _bytes_model(owner, stored))

    # What each target supplies.

    def session(self) -> AbstractContextManager[Any]:
        raise NotImplementedError

    def describe(self, function: Typed) -> Any:
        raise NotImplementedError

    def library_for_function(self, unit: Unit) -> Any:
        raise NotImplementedError

    def build(self, unit: Unit, kernel: Kernel) -> Compiled:
        raise NotImplementedError

    def widen_half(self, builder: Any, bits: Any) -> Any:
        raise NotImplementedError

    def narrow_half(self, builder: Any, value: Any) -> Any:
        raise NotImplementedError

    def atomic(self, builder: Any, operation: str, address: Any, operands: list[Any], scalar: Type) -> Any:
        raise NotImplementedError

    def link_raw(self, unit: Unit, code: RawCode, passed: list[Type]) -> None:
        raise NotImplementedError

    def substitute(self, function: Any, arguments: list[Any]) -> Any:
        """The function by which this target knows one of NumPy's."""
        return function

    # Types.

    def constant_type(self, value: Any) -> Any:
        # numba-cuda's type for a function can change as it loads more of itself.
        return self._function_type(value) if isinstance(value, BuiltinFunctionType) else self._constant_type(value)

    def _constant_type(self, value: Any) -> Any:
        if type(value) in (float, complex):
            return WEAK[types.WEAK_FLOAT if type(value) is float else types.WEAK_COMPLEX]
        if type(value) is int and not -(2**63) <= value < 2**64:
            if abs(value) > sys.float_info.max:
                raise Unsupported("an integer is too large even for a float")
            return numba_types.Huge(value)
        if (home := str(getattr(value, "__module__", "")).partition(".")[0]) in UNCOMPILED:
            name = getattr(value, "__name__", type(value).__name__)
            value = Unusable(f"{home}'s `{name}` is not supported in an operator: use NumPy's function, or math's")
        try:
            if isinstance(value, ModuleType):
                numba_type = nb.Module(value)
            else:
                numba_type = Known(value) if rules.is_ours(value) else nb.maybe_literal(value)
            numba_type = numba_type or self.numba_typing.resolve_value_type(value)
        except (ValueError, errors.NumbaError):
            name = getattr(value, "__name__", type(value).__name__)
            numba_type = Known(value := Unusable(f"`{name}` is not supported in an operator"))
        if not numba_types.scalar_of(numba_type):
            self.constants[numba_type] = value
        return numba_type

    def resolve(
        self, function: Any, arguments: list[Any], keywords: dict[str, Any], keeps_tuples: bool = False
    ) -> tuple[Any, Any]:
        """Numba's own type and signature for a call."""
        for argument in arguments:
            objects.check_sequence(argument)
        arguments = [a if keeps_tuples and isinstance(a, nb.BaseTuple) else strengthen(a) for a in arguments]
        try:
            known = function if isinstance(function, nb.Type | str) else self.numba_typing.resolve_value_type(function)
            if signature := self.numba_typing.resolve_function_type(known, tuple(arguments), keywords):
                return known, signature
        except (ValueError, errors.NumbaError):
            pass
        name = getattr(getattr(function, "typing_key", function), "__name__", None) or str(function)
        if name in ("array", "asarray", "empty", "zeros", "ones", "full", "eye"):
            raise Unsupported(NO_ALLOCATION)
        name = {"getiter": "iteration", "getitem": "indexing"}.get(name, f"`{name}`")
        raise Unsupported(f"{name} is not supported for ({', '.join(map(show, arguments))})")

    def returned(self, function: Type, arguments: tuple[Type, ...]) -> Type:
        g = LlvmEmitter(self)
        with self._compiling():
            callee, *values = (Value(g, to_numba(type_, self.constant_type)) for type_ in (function, *arguments))
            return from_numba(g.call(callee, *values).type)

    def compile(self, kernel: Kernel) -> Compiled:
        with self._compiling():
            return self.build(unit := Unit(self, kernel), kernel)._replace(changed=tuple(unit.changed))

    @contextmanager
    def _compiling(self) -> Iterator[None]:
        with self.session():
            try:
                yield
            except Unsupported as error:
                raise CompileError(str(error)) from None
            finally:
                self.context.data_model_manager._cache.clear()  # its keys are weak, but its values hold them


def _bytes_model(manager: Any, stored: Any) -> Any:
    return models.PrimitiveModel(manager, stored, llvm.ArrayType(llvm.IntType(8), stored.item.size))


def mangle(name: str, *_: Any, uid: int, **__: Any) -> str:
    """Keeps the user's names out of the symbols."""
    return f"cccl_{uid}_{zlib.crc32(ascii(name).encode())}"


def _enter(body: Any, *arguments: Any) -> None:
    body(*arguments)


class Unit:
    """The functions of one program."""

    has_loops = False  # of the user's

    def __init__(self, backend: Backend, kernel: Kernel) -> None:
        self.backend, self.kernel = backend, kernel
        self.changed: set[int] = set()  # the slots of the captured arrays that it adds to
        self.callees: dict[tuple[str, str | bytes], bytes] = {}  # the LTO-IR of raw operators
        self.library = backend.context.codegen().create_library("cccl")
        self.module = self.library.create_ir_module("entries")
        self.faults: Messages = {}
        self.libraries: list[Any] = []  # of the functions, callees first
        self._lowered: dict[int, tuple[Typed, Any]] = {}

    def status(self, exception: type[BaseException], message: str) -> int:
        """A fault's number follows from its text, so it means the same in every program."""
        kind = next(base for base in exception.__mro__ if base.__module__ == "builtins")
        entry = [
            kind.__name__ if issubclass(kind, Exception) and "Unicode" not in kind.__name__ else "RuntimeError",
            message,
        ]
        status = FIRST_STATUS | zlib.crc32(ascii(entry).encode()) % FIRST_STATUS
        self.faults[str(status)] = entry
        return status

    def _lower(self, function: Typed) -> Any:
        if id(function) not in self._lowered:
            backend = self.backend
            description = backend.describe(function)
            self.has_loops |= is_users(function.ir) and bool(
                analysis.compute_cfg_from_blocks(function.ir.blocks).loops()
            )
            library = backend.library_for_function(self)
            with backend.context.push_code_library(library):
                lowering = backend.lowering(backend.context, library, description, function.ir, metadata={})
                lowering.unit = self
                try:
                    lowering.lower()
                except (errors.NumbaError, NotImplementedError, RuntimeError, KeyError, ValueError) as error:
                    raise _lowering_error(function, lowering.loc, error) from error
            self.libraries.append(library)
            self._lowered[id(function)] = function, description
        return self._lowered[id(function)][1]

    def call(self, g: LlvmEmitter, function: Typed, arguments: list[Any]) -> Any:
        signature = typing.signature(function.return_type, *function.argument_types)
        return g.context.call_internal(g.builder, self._lower(function), signature, arguments)

    def export(self, name: str, parameters: list[Any], body: Callable[..., Any]) -> None:
        """Defines a C function that returns a status. Its parameters are 64-bit integers and pointers."""
        body = staged(body)
        body.returns = nb.none  # type: ignore[attr-defined]
        inner = self.backend.frontend.infer(_enter, (Known(body), nb.Tuple(parameters)))
        description = self._lower(inner)
        c_types = [I64 if parameter == nb.int64 else BYTES for parameter in parameters]
        function = llvm.Function(self.module, llvm.FunctionType(I32, c_types), name)
        function.attributes.add("alwaysinline")
        builder, context = llvm.IRBuilder(function.append_basic_block()), self.backend.context
        convention = getattr(description, "call_conv", None) or context.call_conv
        callee_type = convention.get_function_type(nb.none, inner.argument_types)
        callee = llvm.Function(self.module, callee_type, description.mangled_name)
        arguments = [context.get_dummy_value(), context.make_tuple(builder, inner.argument_types[1], function.args)]
        status, _ = convention.call_function(builder, callee, nb.none, inner.argument_types, arguments)
        code = builder.select(builder.icmp_signed(">", status.code, I32(0)), status.code, I32(1))
        builder.ret(builder.select(status.is_error, code, I32(0)))

    def note_foreign_faults(self, text: str) -> None:
        """Numba's own code may fail too, as `range` does on a step of zero."""
        if any(int(status) < FIRST_STATUS for status in re.findall(r"ret i32 ([1-9]\d*)", text)):
            self.faults["1"] = ["RuntimeError", "the operator raised an exception"]


def _lowering_error(function: Typed, place: Any, error: Exception) -> CompileError:
    if "NRT required" in str(error):
        error = errors.TypingError(NO_ALLOCATION)
    error.loc = place  # type: ignore[attr-defined]
    return explain(function.ir.func_id.func, error)


class Lowering:
    """Mixed into each target's lowering. It gives the code for all that TypingContext typed by our rules."""

    unit: Unit
    context: Any
    builder: Any
    typeof: Any
    func_ir: Any
    loadvar: Any

    def _emitter(self) -> LlvmEmitter:
        return LlvmEmitter(self.unit.backend, self.unit, self.context, self.builder)

    def _compute_def_location(self) -> Any:
        """Numba would parse the function's source, which fails for a lambda in the middle of an expression."""
        return self.func_ir.loc

    def _read(self, g: LlvmEmitter, variable: Any) -> Value:
        return Value(g, self.typeof(variable.name), self.loadvar(variable.name))

    def lower_assign(self, numba_type: Any, statement: Any) -> Any:
        value = statement.value
        g = self._emitter()
        if isinstance(value, ir.Const | ir.Global | ir.FreeVar) and type(value.value) in CONSTANTS:
            return g.cast(g.constant(value.value), numba_type).llvm
        # Where branches meet, and at a `return`, a value takes on a common type.
        if isinstance(source := value.value if getattr(value, "op", "") == "cast" else value, ir.Var):
            return g.coerce(self._read(g, source), numba_type).llvm
        return super().lower_assign(numba_type, statement)  # type: ignore[misc]

    def lower_expr(self, numba_type: Any, expression: Any) -> Any:
        g = self._emitter()
        result = self._by_our_rules(g, expression)
        return super().lower_expr(numba_type, expression) if result is None else g.coerce(result, numba_type).llvm  # type: ignore[misc]

    def _by_our_rules(self, g: LlvmEmitter, expression: Any) -> Value | None:
        read, operation, keywords = functools.partial(self._read, g), expression.op, {}
        if operation == "getattr":
            base = read(expression.value)
            return containers.attribute(g, base, expression.attr) if containers.has_own_attributes(base.type) else None
        if operation in ("getitem", "static_getitem"):
            base = read(expression.value)
            if operation == "static_getitem" and isinstance(base.type, nb.BaseTuple):
                return g.call(operator.getitem, base, expression.index)
            return g.call(
                operator.getitem, base, read(expression.index if operation == "getitem" else expression.index_var)
            )
        if operation in ("binop", "inplace_binop"):
            function, arguments = g.constant(expression.fn), [read(expression.lhs), read(expression.rhs)]
        elif operation == "unary":
            function, arguments = g.constant(expression.fn), [read(expression.value)]
        elif operation == "call":
            function, arguments = read(expression.func), [*map(read, expression.args)]
            arguments += g.fields(read(expression.vararg)) if expression.vararg else []
            keywords = {name: read(variable) for name, variable in expression.kws}
        else:
            return None
        if not rules.applies(function.type, [argument.type for argument in arguments], bool(keywords)):
            return None
        return g.call(function, *arguments, **keywords)

    def return_exception(self, exception: Any, exc_args: Any = None, loc: Any = None) -> None:
        text = f": {', '.join(map(str, exc_args))}" if exc_args else ""
        message = f"the operator raised {exception.__name__}{text}" if is_users(self.func_ir) else text[2:]
        self._emitter().fail(exception, message)
