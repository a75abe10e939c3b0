"""Numba's bytecode analysis and type inference, with our rules, and with captured values as an extra argument."""

from __future__ import annotations

import functools
import inspect
import linecache
import operator
import re
import warnings
from types import CellType, FunctionType, SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

from numba.core import analysis, compiler, errors, typed_passes, typing, untyped_passes
from numba.core import types as nb

from .._core import promotion, types
from .._core.errors import CompileError
from .._ir import Value
from . import containers, integers, rules
from .emitter import LlvmEmitter
from .numba_types import Unsupported, from_numba, show, strengthen, unify
from .rewriting import Captured, rewrite

if TYPE_CHECKING:
    from .backend import Backend

ITERATE = ("getiter", enumerate, zip)


class Typed(NamedTuple):
    ir: Any
    argument_types: tuple[Any, ...]
    types: Any
    return_type: Any
    calls: Any


class TypingContext:
    """The target's typing context, as seen by our functions alone. Numba's own functions keep Numba's rules."""

    def __init__(self, backend: Backend, context: Any) -> None:
        self._backend, self._context, self._g = backend, context, LlvmEmitter(backend)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def _follow(self, emit: Any, *argument_types: Any) -> Any:
        try:
            return emit(*(Value(self._g, argument) for argument in argument_types))
        except Unsupported as error:
            raise errors.TypingError(str(error)) from None

    def resolve_value_type(self, value: Any) -> Any:
        constant = self._follow(lambda: self._g.constant(value)).type
        return constant if isinstance(value, tuple) else nb.unliteral(constant)

    def resolve_function_type(self, function: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
        function = function if isinstance(function, nb.Type | str) else self._backend.constant_type(function)

        def result(callee: Value, *values: Value) -> Any:
            if rules.applies(function, arguments, bool(keywords)):
                named = dict(zip(keywords, values[len(arguments) :], strict=True))
                return typing.signature(self._g.call(callee, *values[: len(arguments)], **named).type, *arguments)
            if getattr(function, "typing_key", function) in ITERATE:  # a tuple of weak numbers yields weak numbers
                tuples = [
                    self._g.compound(self._g.unify(self._g.fields(v))) if _is_mixed(v.type) else v for v in values
                ]
                return self._backend.resolve(function, [value.type for value in tuples], {}, keeps_tuples=True)[1]
            strong = {name: strengthen(keyword) for name, keyword in keywords.items()}
            return self._backend.resolve(function, [*arguments], strong)[1]

        return self._follow(result, function, *arguments, *keywords.values())

    def resolve_static_getitem(self, value: Any, index: Any) -> Any:
        if not isinstance(value, nb.BaseTuple):
            return None
        return typing.signature(self._follow(lambda base: self._g.call(operator.getitem, base, index), value).type)

    def resolve_getattr(self, owner: Any, name: str) -> Any:
        if containers.has_own_attributes(owner):
            return self._follow(lambda base: containers.attribute(self._g, base, name), owner).type
        return self._context.resolve_getattr(strengthen(owner), name)

    def resolve_setitem(self, target: Any, index: Any, value: Any) -> Any:
        if not getattr(target, "mutable", False):
            raise errors.TypingError(f"an operator cannot change a {show(target)}: return a new value instead")
        return self._context.resolve_setitem(target, strengthen(index), strengthen(value))

    def resolve_static_setitem(self, target: Any, index: Any, value: Any) -> None:
        return None

    def unify_pairs(self, a: Any, b: Any) -> Any:
        return unify(a, b, self._context.unify_pairs)

    def unify_types(self, *candidates: Any) -> Any:
        return functools.reduce(lambda a, b: None if a is None else self.unify_pairs(a, b), sorted(candidates, key=str))

    def can_convert(self, source: Any, target: Any) -> Any:
        return self._context.can_convert(strengthen(source), strengthen(target))


def _is_mixed(numba_type: Any) -> bool:
    return isinstance(numba_type, nb.Tuple) and len(numba_type) > 0


class Frontend:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.typed = functools.lru_cache(512)(self.infer)

    def call_internal(self, g: LlvmEmitter, function: Any, arguments: list[Value]) -> Value:
        """Calls one of this package's functions, whose globals are constants."""
        try:
            arguments = _bind(g, function, arguments, {})
            return g.invoke(self.typed(function, tuple(argument.type for argument in arguments)), arguments)
        except CompileError as error:
            if str(error).startswith(function.__code__.co_filename):
                raise Unsupported(str(error).splitlines()[-1].strip()) from error
            raise

    def call_closure(self, g: LlvmEmitter, closure: Value, arguments: list[Value], keywords: dict[str, Value]) -> Value:
        """Calls a user's function. The last argument holds its captured values and defaults."""
        function = FunctionType(closure.type.tag.code, {}, closure=tuple(CellType() for _ in closure.type.tag.cells))
        captured = dict(zip(closure.type.names, g.fields(closure), strict=True))
        defaults = {name[:-1]: value for name, value in captured.items() if name.endswith("=")}
        try:
            arguments = [*_bind(g, function, arguments, keywords, defaults), closure]
        except Unsupported as error:
            raise _compile_error(function, None, str(error)) from None
        signature = closure.type.tag.signatures and _choose(g, function, closure.type.tag.signatures, arguments[:-1])
        if signature:
            arguments[:-1] = [_as_declared(g, *pair) for pair in zip(arguments, signature.args, strict=False)]
        result = g.invoke(self.typed(closure.type, tuple(argument.type for argument in arguments)), arguments)
        return _as_declared(g, result, signature.return_type) if signature else result

    def infer(self, function: Any, argument_types: tuple[Any, ...]) -> Typed:
        is_closure = not isinstance(function, FunctionType)
        local_types = dict(function.tag.local_types) if is_closure else {}
        function = self._rebuild(function) if is_closure else function
        state = compiler.StateDict(args=argument_types, flags=compiler.Flags(), typemap=None, calltypes=None)
        state.update(return_type=None, status=SimpleNamespace(can_fallback=False), locals=local_types)
        state.update(parfor_diagnostics=SimpleNamespace(replaced_fns={}))
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", errors.NumbaWarning)
                state.func_ir = compiler.run_frontend(function)
                state.func_id = state.func_ir.func_id
                untyped_passes.InlineClosureLikes().run_pass(state)
                rewrite(state.func_ir, is_closure)
                analysis.rewrite_semantic_constants(state.func_ir, argument_types)
                analysis.dead_branch_prune(state.func_ir, argument_types)
                untyped_passes.GenericRewrites().run_pass(state)
                untyped_passes.ReconstructSSA().run_pass(state)
                inferred = typed_passes.type_inference_stage(
                    self.backend.typing, self.backend.context, state.func_ir, argument_types, None, state.locals
                )
                state.typemap, state.return_type, state.calltypes = inferred[:3]
                typed_passes.PreLowerStripPhis().run_pass(state)
                typed_passes.IRLegalization().run_pass(state)
        except RecursionError:
            raise _compile_error(function, None, "recursion is not supported") from None
        except (errors.NumbaError, errors.UnsupportedBytecodeError, NotImplementedError) as error:
            raise explain(function, error) from None
        return Typed(state.func_ir, argument_types, *inferred[:3])

    def _rebuild(self, closure_type: Any) -> FunctionType:
        """The user's function with a marker for each captured value. Constants stay, since Numba's passes use them."""
        code = closure_type.tag
        values = [self.backend.constants.get(field, Captured(i)) for i, field in enumerate(closure_type)]
        scope = dict(zip((name for name, _ in code.globals), values, strict=False))
        cells = values[len(code.globals) : len(code.captures)]
        return FunctionType(code.code, scope | {"__name__": __name__}, closure=tuple(map(CellType, cells)))


def _as_declared(g: LlvmEmitter, value: Value, declared: Any) -> Value:
    """Converts numbers and tuples of them to a type in one of Numba's signatures."""
    own, wanted = from_numba(value.type), from_numba(declared)
    if not all(isinstance(leaf, types.Scalar) for type_ in (own, wanted) for leaf in types.scalars(type_)):
        return value
    if isinstance(own, types.Scalar) and own.kind == "f" and wanted.kind in "iu":
        return integers.from_float(g, value, types.as_scalar(wanted))
    return g.convert(value, promotion.spread(own, wanted))


def _choose(g: LlvmEmitter, function: Any, signatures: tuple[Any, ...], arguments: list[Value]) -> Any:
    """The signature that Numba would. It has no say about captured arrays, which are read as they are."""
    given = [nb.unliteral(strengthen(argument.type)) for argument in arguments]
    cases = {
        signature.replace(
            args=[a if isinstance(a, nb.Array) else p for a, p in zip(given, signature.args, strict=True)]
        )
        for signature in signatures
    }
    ordered = sorted(cases, key=str)
    if chosen := g.backend.numba_typing.resolve_overload(function, ordered, given, {}):
        return chosen
    raise _compile_error(function, None, f"none of its signatures takes ({', '.join(map(show, given))})")


def _bind(
    g: LlvmEmitter, function: Any, arguments: list[Value], keywords: dict[str, Value], defaults: Any = None
) -> list[Value]:
    signature = inspect.signature(function)
    parameters = [p.replace(default=(defaults or {}).get(p.name, p.default)) for p in signature.parameters.values()]
    try:
        bound = signature.replace(parameters=parameters).bind(*arguments, **keywords)
    except TypeError as error:
        raise Unsupported(f"it is called with {len(arguments) + len(keywords)} argument(s): {error}") from None
    bound.apply_defaults()
    if any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters):
        raise Unsupported("a ** parameter is not supported")
    return [g.constant(argument) for argument in bound.arguments.values()]


def explain(function: Any, error: Exception) -> CompileError:
    """Keeps the one line of Numba's pages that gives the reason."""
    lines = [line.strip() for line in re.sub(r"\x1b\[[0-9;]*m", "", str(error)).splitlines()]
    reason = next((line for line in lines if line and not line.startswith("Failed in")), type(error).__name__)
    line = getattr(getattr(error, "loc", None), "line", None)
    if found := re.search(r"\.? ?Raised from .* \((\d+)\)", reason):
        reason, line = reason[: found.start()], int(found[1])
    reason = re.sub(r"Cannot unify (.*) for '([^.']*)[^']*'.*", r"`\2` gets types that do not mix: \1", reason)
    return _compile_error(
        function, line, reason.replace("Can't unify return type from the following", "it returns unlike")
    )


def _compile_error(function: Any, line: int | None, reason: str) -> CompileError:
    code = function.__code__
    line = line if line and line > 0 else code.co_firstlineno
    source = linecache.getline(code.co_filename, line).strip() or code.co_name
    return CompileError(f"{code.co_filename}:{line}: {source}\n    cannot compile {code.co_name}: {reason}")
