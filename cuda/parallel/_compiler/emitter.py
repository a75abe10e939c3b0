"""Writes LLVM IR for both targets, in terms of typed values.

Without a builder it only follows the types, which is how the same code serves type inference.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from llvmlite import ir
from numba.core import cgutils
from numba.core import types as nb

from .._core import types
from .._core.types import Compound, Scalar, Type
from .._ir import Cell, Emitter, Value, staged
from . import integers, memory, rules
from .numba_types import WIDE, Huge, Unsupported, from_numba, scalar_of, show, strengthen, to_numba, tuple_type

if TYPE_CHECKING:
    from .backend import Backend, Unit

I8, I32, I64, I128 = ir.IntType(8), ir.IntType(32), ir.IntType(64), ir.IntType(128)
BYTES = I8.as_pointer()


class LlvmEmitter(Emitter):
    def __init__(self, backend: Backend, unit: Any = None, context: Any = None, builder: Any = None) -> None:
        self.backend, self.context, self.builder = backend, context, builder
        self.unit: Unit = unit  # None, like the builder, while only types are followed
        self.state: Any = None
        self.late_checks: list[tuple[Any, ...]] | None = None
        self.cell: Cell | None = None
        self.leaves = self.before = None

    def _value(self, numba_type: Any, emit: Callable[[], Any]) -> Value:
        return Value(self, numba_type, emit() if self.builder else None)

    def wrap(self, numba_type: Any, llvm: Any) -> Value:
        return Value(self, numba_type, llvm)

    # Values.

    def constant(self, value: Any) -> Value:
        if isinstance(value, Value):
            return value
        if type(value) is tuple:
            return self.compound([self.constant(item) for item in value])
        numba_type = value if isinstance(value, Huge) else self.backend.constant_type(value)
        number = float(numba_type.value) if isinstance(numba_type, Huge) else value
        return self._value(
            numba_type, lambda: self.context.get_constant_generic(self.builder, strengthen(numba_type), number)
        )

    def integer(self, value: int) -> Value:
        return self.cast(self.constant(value), nb.int64)

    def zero(self, type_: Type) -> Value:
        return self.convert(self.constant(0), type_)

    def type_of(self, value: Value) -> Type:
        return from_numba(value.type)

    def scalar_of(self, number: Value) -> Scalar:
        return types.as_scalar(self.type_of(number))

    def compound(
        self, fields: Sequence[Value], form: str = "tuple", names: tuple[str, ...] = (), tag: Any = None
    ) -> Value:
        numba_type = tuple_type([field.type for field in fields], form, names, tag)
        return self._value(
            numba_type, lambda: self.context.make_tuple(self.builder, numba_type, [f.llvm for f in fields])
        )

    def fields(self, value: Value) -> list[Value]:
        extract = self.builder.extract_value if self.builder else lambda *_: None
        return [Value(self, field, extract(value.llvm, i)) for i, field in enumerate(value.type)]

    def scalars(self, value: Value) -> Iterator[Value]:
        if isinstance(value.type, nb.BaseTuple):
            for field in self.fields(value):
                yield from self.scalars(field)
        else:
            yield value

    def assemble(self, type_: Type, scalar: Callable[[Scalar], Value]) -> Value:
        """Builds a value of a type, one number at a time."""
        if isinstance(type_, Compound):
            return self.compound(
                [self.assemble(field, scalar) for field in type_.fields], type_.form, type_.names, type_.tag
            )
        return self.convert(scalar(type_), type_)

    def cast(self, value: Value, numba_type: Any) -> Value:
        if value.type == WIDE and isinstance(numba_type, nb.Float | nb.Complex):  # neither target converts 128 bits
            signed, unsigned = (self.cast(self.cast(value, half), numba_type) for half in (nb.int64, nb.uint64))
            return self.select(value < 0, signed, unsigned)
        return self._value(numba_type, lambda: self.context.cast(self.builder, value.llvm, value.type, numba_type))

    def coerce(self, value: Value, numba_type: Any) -> Value:
        """A cast that no one asked for, so it must not change an integer."""
        if value.type != numba_type and isinstance(value.type, nb.BaseTuple) and isinstance(numba_type, nb.BaseTuple):
            value = self.compound([self.coerce(*pair) for pair in zip(self.fields(value), numba_type, strict=True)])
        elif value.type == integers.PYTHON_INT and numba_type == nb.uint64:
            self.check(value >= 0, OverflowError, integers.NEGATIVE)
        return self.cast(value, numba_type)

    def convert(self, value: Value, type_: Type) -> Value:
        """Casts number by number. One number fills every field of a compound."""
        if isinstance(type_, Compound):
            fields = self.fields(value) if isinstance(value.type, nb.BaseTuple) else [value] * len(type_.fields)
            converted = [self.convert(field, to) for field, to in zip(fields, type_.fields, strict=True)]
            return self.compound(converted, type_.form, type_.names, type_.tag)
        if type_.kind == "b" and scalar_of(value.type) != types.BOOL:
            return value.differs(0)
        if type_.kind == "c" and isinstance(value.type, nb.Boolean):
            value = self.cast(value, nb.uint8)
        return self.cast(value, to_numba(type_))

    def reinterpret(self, value: Value, scalar: Scalar) -> Value:
        """The same bits as another type of the same size."""
        numba_type = to_numba(scalar)
        return self._value(
            numba_type, lambda: self.builder.bitcast(value.llvm, self.context.get_value_type(numba_type))
        )

    # Calls.

    def call(self, function: Any, *arguments: Any, **keywords: Value) -> Value:
        """Calls a Python object, or a value that is a function, with the meaning that operators see."""
        return rules.call(self, function, [*map(self.constant, arguments)], keywords)

    def functions(self, members: dict[str, tuple[Callable[..., Any], Type | None]]) -> Value:
        """An object through which a plain function calls these, each given with its result's type."""

        def bound(write: Callable[..., Any], result: Type | None) -> Value:
            def member(g: LlvmEmitter, state: Value, *arguments: Value) -> Any:
                g.state = state.llvm
                returned = write(g, *(g.convert(value, types.strong(g.type_of(value))) for value in arguments))
                return result and g.convert(returned, result)

            staged(member).returns = to_numba(result) if result else nb.none  # type: ignore[attr-defined]
            return self.compound([self.constant(member), Value(self, nb.voidptr, self.state)], "partial", ("", ""))

        return self.compound([bound(*member) for member in members.values()], "object", tuple(members))

    def native(self, function: Any, *arguments: Value) -> Value:
        """Calls with Numba's own meaning."""
        given = [argument.type for argument in arguments]
        strong = [*map(strengthen, given)]
        function_type, signature = self.backend.resolve(self.backend.substitute(function, strong), given, {})

        if len(signature.args) != len(arguments):
            raise Unsupported(f"`{getattr(function, '__name__', function)}` is not supported in an operator")

        def emit() -> Any:
            may_loop = any(isinstance(argument, nb.Array | nb.RangeType) for argument in strong)
            self.unit.has_loops |= may_loop and function not in (len, operator.getitem)
            cast = [self.cast(argument, to).llvm for argument, to in zip(arguments, signature.args, strict=True)]
            return self.context.get_function(function_type, signature)(self.builder, cast)

        return self._value(signature.return_type, emit)

    def invoke(self, function: Any, arguments: list[Value]) -> Value:
        """Calls a function that the frontend has typed for these arguments."""
        return self._value(function.return_type, lambda: self.unit.call(self, function, [a.llvm for a in arguments]))

    # Control.

    def unify(self, values: Sequence[Value]) -> list[Value]:
        common = self.backend.typing.unify_types(*(value.type for value in values))
        if common is None:
            raise Unsupported(f"{' and '.join(show(value.type) for value in values)} have no common type")
        return [self.coerce(value, common) for value in values]

    def select(self, condition: Value, if_true: Any, if_false: Any) -> Value:
        a, b = self.unify([self.constant(if_true), self.constant(if_false)])
        if isinstance(a.type, nb.BaseTuple):  # by field, which vectorises
            pairs = zip(self.fields(a), self.fields(b), strict=True)
            fields = [self.select(condition, x, y) for x, y in pairs]
            return self.cast(self.compound(fields), a.type)
        return self._value(a.type, lambda: self.builder.select(condition.llvm, a.llvm, b.llvm))

    def branch(self, condition: Value, if_true: Callable[[], Value], if_false: Callable[[], Value]) -> Value:
        """Evaluates one side only. Both give the same type."""
        if not self.builder:
            return if_true()
        ends = []
        with self.builder.if_else(condition.llvm) as sides:
            for side, emit in zip(sides, (if_true, if_false), strict=True):
                with side:
                    ends.append((emit(), self.builder.block))
        merged = self.builder.phi(ends[0][0].llvm.type)
        for value, block in ends:
            merged.add_incoming(value.llvm, block)
        return Value(self, ends[0][0].type, merged)

    def bisect(self, low: Value, high: Value, is_past: Callable[[Value], Value]) -> Value:
        """The first index in [low, high) that is past, else `high`."""
        builder, entry = self.builder, self.builder.block
        test, step, done = (builder.append_basic_block() for _ in range(3))
        builder.branch(test)
        builder.position_at_end(test)
        lower, upper = (Value(self, nb.int64, builder.phi(I64)) for _ in range(2))
        builder.cbranch((lower < upper).llvm, step, done)
        builder.position_at_end(step)
        middle = (lower + upper) >> 1
        past = is_past(middle)
        for bound, first, then in (
            (lower, low, self.select(past, lower, middle + 1)),
            (upper, high, self.select(past, middle, upper)),
        ):
            bound.llvm.add_incoming(first.llvm, entry)
            bound.llvm.add_incoming(then.llvm, builder.block)
        builder.branch(test)
        builder.position_at_end(done)
        return lower

    def repeat(self, start: Value, step: Callable[[Value], tuple[Value, Value]]) -> Value:
        """`step` gives the next value, and whether to take another step."""
        builder, entry = self.builder, self.builder.block
        body, done = builder.append_basic_block(), builder.append_basic_block()
        builder.branch(body)
        builder.position_at_end(body)
        current = Value(self, start.type, builder.phi(start.llvm.type))
        following, goes_on = step(current)
        following = self.cast(following, start.type)
        current.llvm.add_incoming(start.llvm, entry)
        current.llvm.add_incoming(following.llvm, builder.block)
        builder.cbranch(goes_on.llvm, body, done)
        builder.position_at_end(done)
        return following

    def when(self, condition: Value) -> Any:
        return self.builder.if_then(condition.llvm)

    def check(self, condition: Value, exception: type[Exception], message: str) -> None:
        if self.builder:
            with cgutils.if_unlikely(self.builder, self.builder.not_(condition.llvm)):
                self.fail(exception, message)

    def fail(self, exception: type[BaseException], message: str) -> None:
        self.builder.ret(I32(self.unit.status(exception, message)))

    # Index arithmetic.

    def below(self, index: Value, bound: Any) -> Value:
        """`0 <= index < bound`"""
        return self.native(operator.lt, self.cast(index, nb.uint64), self.cast(self.constant(bound), nb.uint64))

    def multiply_high(self, a: Value, b: Value) -> Value:
        product = self.builder.mul(self.builder.zext(a.llvm, I128), self.builder.zext(b.llvm, I128))
        return Value(self, nb.int64, self.builder.trunc(self.builder.lshr(product, I128(64)), I64))

    # Memory. An address is a plain LLVM pointer to bytes.

    def advance(self, address: Any, offset: Value | int) -> Any:
        return self.builder.gep(address, [I64(offset) if isinstance(offset, int) else offset.llvm], inbounds=True)

    def load_word(self, llvm_type: Any, address: Any, align: int) -> Any:
        return self.builder.load(self.builder.bitcast(address, llvm_type.as_pointer()), align=align)

    def store_word(self, word: Any, address: Any, align: int) -> None:
        self.builder.store(word, self.builder.bitcast(address, word.type.as_pointer()), align=align)

    def atomic(self, operation: str, address: Any, *operands: Value) -> Value:
        """Returns what was there. "add", unsigned "max", or "cas" with what it expects and what it then stores."""
        scalar, words = self.scalar_of(operands[0]), [operand.llvm for operand in operands]
        return Value(self, operands[0].type, self.backend.atomic(self.builder, operation, address, words, scalar))

    def in_state(self, offset: int) -> Any:
        return self.advance(self.state, offset)

    def state_address(self, offset: int) -> Any:
        return self.builder.inttoptr(self.load_word(I64, self.in_state(offset), 8), BYTES)

    def in_numbers(self, which: int) -> Any:
        return self.in_state(self.unit.kernel.numbers_at + 8 * which)

    def number(self, which: int) -> Value:
        return Value(self, nb.int64, self.load_word(I64, self.in_numbers(which), 8))

    def leaf_address(self, leaf: int) -> Any:
        return self.load_word(BYTES, self.advance(self.leaves, 8 * leaf), 8)

    read, write, table, parts_of_complex = memory.read, memory.write, memory.table, memory.parts_of_complex
    rounded = memory.rounded
