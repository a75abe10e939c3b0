"""An associative operator, with the types in which a kernel accumulates it."""

import copy
import functools
from typing import Any, Self

import numpy as np

from ..._core import builtins, promotion, types
from ..._core.builtins import BUILTINS, Builtin
from ..._core.types import Compound, Type
from ..._ir import Emitter, Fixed, Group, Node, Value, key_of, staged
from ..._runtime import Call
from .._sorts.ordering import METHODS, is_same
from . import products

MIXED_SIGNS = "uint64 and negative numbers meet in one total, and no integer type holds both: give dtype="
NO_ITEMS = "a group has no items, and there is no initial value to give"


class Operator:
    """Every attribute is part of a kernel's key."""

    total: Type  # the accumulator
    held: Type  # what a kernel holds for it
    commutes: bool
    rounds: bool
    has_identity: bool  # else only an initial value can stand for no items
    is_neutral = False  # whether its identity leaves every item as it is
    is_extreme = False  # then only a segment may be empty, as NumPy refuses an empty array or axis
    builtin: Builtin | None = None
    parts: tuple[Any, ...] = ()  # its function's node, or the operators that it is made of

    @property
    def key(self) -> Any:
        return type(self).__name__, *map(key_of, vars(self).values())

    def bind(self, call: Call) -> Self:
        bound = copy.copy(self)
        bound.parts = tuple(call.bind(part) if isinstance(part, Node) else part.bind(call) for part in self.parts)
        return bound

    def combine(self, g: Emitter, a: Value, b: Value) -> Value:
        raise NotImplementedError

    def hold(self, g: Emitter, given: Value) -> Value:
        """An item or an initial value, as the kernel holds it."""
        raise NotImplementedError

    def take(self, g: Emitter, item: Value) -> Value:
        return self.hold(g, item)

    def release(self, g: Emitter, value: Value) -> Value:
        raise NotImplementedError

    def identity(self, g: Emitter) -> Value:
        raise NotImplementedError


@staged
def fieldwise(g: Emitter, function: Value, a: Value, b: Value) -> Value:
    results = [g.call(function, x, y) for x, y in zip(g.scalars(a), g.scalars(b), strict=True)]
    returned = iter(map(g.type_of, results))
    numbers = iter(results)
    return g.assemble(types.map_scalars(lambda _: next(returned), g.type_of(a)), lambda _: next(numbers))


@staged
def _whole(g: Emitter, extreme: Value, a: Value, b: Value) -> Value:
    """Python's `min` or `max` of tuples: the first fields that differ decide. A NaN wins, as it does alone."""

    *earlier, (x, y) = zip(g.scalars(a), g.scalars(b), strict=True)
    keeps_first = is_same(g, g.call(extreme, x, y), x)
    for x, y in reversed(earlier):
        keeps_first = g.select(is_same(g, x, y), keeps_first, is_same(g, g.call(extreme, x, y), x))
    return g.select(keeps_first, a, b)


def _applying(builtin: Builtin, total: Type) -> Any:
    return fieldwise if builtin.is_by_field or isinstance(total, types.Scalar) else _whole


def _builtin_of(op: Node, item: Type) -> Builtin | None:
    """Refuses the operators that are known to be a mistake."""
    function = op.value if isinstance(op, Fixed) else None
    code = getattr(getattr(op, "tag", None), "code", None)
    is_logical = all(scalar.kind == "b" for scalar in types.scalars(item))
    if (
        function in builtins.NOT_ASSOCIATIVE
        or (function in builtins.ONLY_FOR_BOOLS and not is_logical)
        or (code and code.co_code in builtins.NOT_ASSOCIATIVE_CODE)
    ):
        name = code.co_name if code else function.__name__  # type: ignore[union-attr]
        raise ValueError(
            f"op is {name}, which is not associative, so the result would depend on how the work is shared: "
            "for a - b - c, subtract the sum of b and c, and for a / b / c divide by their product"
        )
    if (builtin := BUILTINS.get(function)) is None:
        if cure := builtins.OPERATOR_OF.get(name := getattr(function, "__name__", "")):
            raise TypeError(f"op is {name}, a function of whole arrays, but must combine two items: use {cure}")
        return None
    if not builtin.is_by_field and types.array_shape(item):
        raise TypeError(
            f"{getattr(function, '__name__', '')} of sub-arrays is ambiguous: use np.{builtin.function.__name__}"
        )
    return builtin


def _narrower(held: types.Scalar, stored: types.Scalar) -> types.Scalar:
    return stored if stored.kind in "iu" and stored.size < held.size else held


class Function(Operator):
    """A built-in, or the user's own."""

    def __init__(
        self, call: Call, op: Node, item: Type, init: Type | None, stored: Type | None, out: Any, has_32_bits: bool
    ) -> None:
        self.parts, self.builtin = (op,), (builtin := _builtin_of(op, item))
        returns = functools.partial(self._returns, call)
        if builtin and builtin.is_logical:
            total = types.map_scalars(lambda _: types.BOOL, item)
        elif stored:
            total = types.strong(types.loaded(stored))
            promotion.check_matches(total, returns(total), "the operator's result")
            for part in (item, returns(total), *([promotion.spread(item, init)] if init else [])):
                promotion.check_storable(part, total, "dtype")
        else:
            promotion.check_matches(item, out, "the output")
            total = promotion.accumulator(item, init, out, returns, builtin)
            total = types.within_32_bits(total) if has_32_bits and builtin else total  # as JAX's own reductions have it
        types.check_value(total, "the accumulator")
        if builtin and isinstance(op, Fixed) and not isinstance(op.value, np.ufunc):  # it makes arrays of named tuples
            name = builtin.function.__name__.rstrip("_")
            for type_ in (item, total):
                types.refuse_own_methods(type_, *((f"__{name}__", f"__i{name}__") if builtin.is_by_field else METHODS))
        self.total, self.has_identity = total, bool(builtin)
        self.is_extreme = bool(builtin and builtin.identity_is_extreme)
        self.rounds = not self.is_extreme and types.has_floats(total)
        # Of equal tuples the first must win, since they may differ in the sign of a zero or in a NaN.
        self.commutes = bool(builtin and _applying(builtin, total) is not _whole)
        self.held = products.wide_type(total) if builtin is BUILTINS[np.multiply] and self.rounds else total
        types.check_value(self.held, "a product of floats, with an exponent for each number,")
        # The accumulator, or an integer output that its extremes would wrap in.
        self.extremes = promotion.fieldwise(_narrower, total, out, "the output") if self.is_extreme else total
        replaces_nan = builtin in (BUILTINS[np.fmin], BUILTINS[np.fmax])
        self.is_neutral = bool(builtin) and not replaces_nan and self.extremes == total
        self.checks_signs = not stored  # whether an item that the accumulator would read with another sign is a fault

    def _returns(self, call: Call, value: Type) -> Type:
        if not self.builtin:
            return call.returned(self.parts[0], value, value)
        parts = [Fixed(call, "op", function) for function in (_applying(self.builtin, value), self.builtin.function)]
        returned = call.returned(parts[0], parts[1].type, value, value)
        # Operators widen to int64, but NumPy sums and multiplies unsigned integers as uint64.
        unsigned = types.UINT64 if call.library.has_unsigned_arithmetic else types.INT64
        return promotion.fieldwise(
            lambda a, b: unsigned if (a.kind, b) == ("u", types.INT64) else b, value, returned, "op"
        )

    def combine(self, g: Emitter, a: Value, b: Value) -> Value:
        if self.held != self.total:
            return g.call(products.multiply, a, b)
        if self.builtin:
            return g.convert(g.call(_applying(self.builtin, self.total), self.builtin.function, a, b), self.held)
        return g.convert(g.call(self.parts[0].load(g, g.integer(0)), a, b), self.held)

    def hold(self, g: Emitter, given: Value) -> Value:
        total = g.convert(given, self.total)
        numbers = g.scalars(g.convert(given, promotion.spread(self.total, g.type_of(given))))
        for before, after in zip(numbers, g.scalars(total), strict=True):
            scalars = g.scalar_of(before), g.scalar_of(after)
            if self.checks_signs and types.UINT64 in scalars and any(s.kind == "i" and not s.weak for s in scalars):
                g.check(before.equals(after), OverflowError, MIXED_SIGNS)
        return total if self.held == self.total else g.call(products.widen, total)

    def release(self, g: Emitter, value: Value) -> Value:
        return value if self.held == self.total else g.call(products.narrow, value)

    def identity(self, g: Emitter) -> Value:
        assert self.builtin
        identities = map(self.builtin.identity, types.scalars(self.extremes))
        return self.hold(g, g.assemble(self.total, lambda _: g.constant(next(identities))))


class ByField(Operator):
    """An operator for each field."""

    def __init__(self, parts: tuple[Operator, ...], item: Type) -> None:
        assert isinstance(item, Compound)
        form = item._replace(form="tuple") if item.form == "array" else item
        self.parts, self.total = parts, types.with_fields(form, [part.total for part in parts])
        self.held = Compound("tuple", tuple(part.held for part in parts))
        types.check_value(self.held, "the accumulator")
        self.commutes, self.has_identity = all(p.commutes for p in parts), all(p.has_identity for p in parts)
        self.rounds, self.is_extreme = any(p.rounds for p in parts), any(p.is_extreme for p in parts)
        self.is_neutral = all(part.is_neutral for part in parts)

    def _each(self, g: Emitter, method: str, *values: Value) -> Value:
        rows = zip(self.parts, *map(g.fields, values), strict=True)
        return g.compound([getattr(part, method)(g, *fields) for part, *fields in rows])

    def combine(self, g: Emitter, a: Value, b: Value) -> Value:
        return self._each(g, "combine", a, b)

    def hold(self, g: Emitter, given: Value) -> Value:
        return self._each(g, "hold", g.convert(given, promotion.spread(self.total, g.type_of(given))))

    def release(self, g: Emitter, value: Value) -> Value:
        return g.convert(self._each(g, "release", value), self.total)

    def identity(self, g: Emitter) -> Value:
        return self._each(g, "identity")


def operator_of(
    call: Call, op: Node, item: Type, init: Type | None, stored: Type | None, out: Any, has_32_bits: bool
) -> Operator:
    """`out` is the output's type, as far as it names one."""
    if not (isinstance(op, Group) and op.form in ("tuple", "named")):
        return Function(call, op, item, init, stored, out, has_32_bits)
    if len(op.children) != len(item.fields) or not op.children:
        raise TypeError(f"{op.name} has {len(op.children)} operators, one for each field, but an item is {item}")
    promotion.check_matches(item, out, "the output")
    wholes = item, init and promotion.spread(item, init), stored, out
    fields: Any = zip(
        op.children, *(whole.fields if whole else [None] * len(item.fields) for whole in wholes), strict=True
    )
    return ByField(tuple(operator_of(call, *parts, has_32_bits) for parts in fields), item)  # type: ignore[call-arg]


class Skipping(Operator):
    """For items beside a mask. What stands for none is the identity, or else a value with a flag that says so."""

    def __init__(self, inner: Operator) -> None:
        self.parts, self.total, self.is_flagged = (inner,), inner.total, not inner.is_neutral
        self.commutes, self.rounds, self.has_identity = inner.commutes, inner.rounds, inner.has_identity
        self.is_extreme, self.builtin = inner.is_extreme, inner.builtin
        self.held = Compound("tuple", (inner.held, types.BOOL)) if self.is_flagged else inner.held
        types.check_value(self.held, "the accumulator, with a flag for no items,")

    def maybe(self, g: Emitter, value: Value, counts: Any) -> Value:
        if self.is_flagged:
            return g.convert(g.compound([value, g.constant(counts)]), self.held)
        return value if counts is True else g.select(counts, value, self.parts[0].identity(g))

    def combine(self, g: Emitter, a: Value, b: Value) -> Value:
        inner = self.parts[0]
        if not self.is_flagged:
            return inner.combine(g, a, b)  # type: ignore[no-any-return]
        (x, has_x), (y, has_y) = g.fields(a), g.fields(b)
        total = g.branch(has_x & has_y, lambda: inner.combine(g, x, y), lambda: g.select(has_x, x, y))
        return self.maybe(g, total, has_x | has_y)

    def hold(self, g: Emitter, given: Value) -> Value:
        return self.maybe(g, self.parts[0].hold(g, given), True)

    def take(self, g: Emitter, item: Value) -> Value:
        given, counts = g.fields(item)
        return self.maybe(g, self.parts[0].hold(g, given), counts)

    def release(self, g: Emitter, value: Value) -> Value:
        inner = self.parts[0]
        if self.is_flagged:
            value, has_items = g.fields(value)
            if self.has_identity:
                value = g.select(has_items, value, inner.identity(g))
            else:
                g.check(has_items, ValueError, NO_ITEMS)
        return inner.release(g, value)  # type: ignore[no-any-return]

    def identity(self, g: Emitter) -> Value:
        return self.maybe(g, self.parts[0].identity(g), not self.is_flagged)
