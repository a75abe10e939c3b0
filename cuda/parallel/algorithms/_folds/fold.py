"""What reductions and scans share: an associative operator, its accumulator, and its initial value."""

import math
from typing import Any

import numpy as np

from ..._core import builtins, modes, promotion, shapes, types
from ..._core.builtins import BUILTINS, Builtin
from ..._core.options import flag
from ..._core.shapes import Shape
from ..._core.types import Type
from ..._ir import Emitter, Fixed, Kernel, Node, Number, Value, Walk, staged, stored_type
from ..._ir.lazy import Gather, Map, StoreMap
from ..._ir.storage import Array, arrays_in
from ..._runtime import Arguments, Call, check_sequence
from .._groups import Cuts
from .._sorts.ordering import METHODS
from . import debug, products

MIXED_SIGNS = "uint64 and negative numbers meet in one total, and no integer type holds both: give dtype="


@staged
def fieldwise(g: Emitter, function: Value, a: Value, b: Value) -> Value:
    results = [g.call(function, x, y) for x, y in zip(g.scalars(a), g.scalars(b), strict=True)]
    returned = iter(map(g.type_of, results))
    numbers = iter(results)
    return g.assemble(types.map_scalars(lambda _: next(returned), g.type_of(a)), lambda _: next(numbers))


@staged
def _whole(g: Emitter, extreme: Value, a: Value, b: Value) -> Value:
    """Python's `min` or `max` of tuples: the first fields that differ decide. A NaN wins, as it does alone."""

    def is_same(x: Value, y: Value) -> Value:
        return x.equals(y) | (x.differs(x) & y.differs(y))

    *earlier, (x, y) = zip(g.scalars(a), g.scalars(b), strict=True)
    keeps_first = is_same(g.call(extreme, x, y), x)
    for x, y in reversed(earlier):
        keeps_first = g.select(is_same(x, y), keeps_first, is_same(g.call(extreme, x, y), x))
    return g.select(keeps_first, a, b)


def _applying(builtin: Builtin, total: Type) -> Any:
    return fieldwise if builtin.is_by_field or isinstance(total, types.Scalar) else _whole


class Folding(Kernel):
    total: Type  # the accumulator. `value` is the same, but for a product of floats
    checks_signs: bool  # whether an item or `init` that the accumulator would read with another sign is a fault
    op: Node
    builtin: Builtin | None
    extremes: Type  # the accumulator, or an integer output that its extremes would wrap in
    init: Node | None
    out: Node
    cuts = Cuts(0, ())
    sample_at: int | None  # where the state says which items to test the operator on, when debugging

    def combine(self, g: Emitter, a: Value, b: Value) -> Value:
        if self.value != self.total:
            return g.call(products.multiply, a, b)
        if self.builtin:
            return g.convert(g.call(_applying(self.builtin, self.total), self.builtin.function, a, b), self.value)
        return g.convert(g.call(self.op.load(g, g.integer(0)), a, b), self.value)

    def hold(self, g: Emitter, given: Value) -> Value:
        """An item or an initial value, as the kernel holds it."""
        total = g.convert(given, self.total)
        numbers = g.scalars(g.convert(given, promotion.spread(self.total, g.type_of(given))))
        for before, after in zip(numbers, g.scalars(total), strict=True):
            scalars = g.scalar_of(before), g.scalar_of(after)
            if self.checks_signs and types.UINT64 in scalars and any(s.kind == "i" and not s.weak for s in scalars):
                g.check(before.equals(after), OverflowError, MIXED_SIGNS)
        return total if self.value == self.total else g.call(products.widen, total)

    def release(self, g: Emitter, value: Value) -> Value:
        return value if self.value == self.total else g.call(products.narrow, value)

    def load(self, g: Emitter, index: Value) -> Value:
        item = self.hold(g, self.item(g, index))
        if self.sample_at is not None:
            g.leaves = None
            with g.when((index < g.number(self.sample_at)) & (index % g.number(self.sample_at + 1)).equals(0)):
                debug.check_associative(g, self.combine, item, *(self.hold(g, self.item(g, index + i)) for i in (1, 2)))
        return item

    def start(self, g: Emitter, group: Value) -> Value:
        """What a group begins with, and so what an empty one gives."""
        if self.init:
            return self.hold(g, self.init.load(g, group))
        assert self.builtin
        identities = map(self.builtin.identity, types.scalars(self.extremes))
        return self.hold(g, g.assemble(self.total, lambda _: g.constant(next(identities))))

    def finish(self, g: Emitter, group: Value, has_items: Value, total: Value) -> None:
        if self.init:
            start = self.start(g, group)
            total = g.branch(has_items.differs(0), lambda: self.combine(g, start, total), lambda: start)
        elif self.builtin:
            total = g.select(has_items.differs(0), total, self.start(g, group))
        elif self.has_segments:
            g.check(has_items.differs(0), ValueError, "a segment is empty, and there is no initial value to give")
        self.out.store(g, group, self.release(g, total))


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


def _prefer_columns(given: Arguments) -> None:
    """A built-in on sub-arrays means what it would on carried axes, whose kernels are quicker to build and to run."""
    rows = given.x.inner if isinstance(given.x, Gather) else given.x
    builtin = BUILTINS.get(given.op.value) if isinstance(given.op, Fixed) else None
    if not (given.offsets and given.axis is given.num_items is given.map is given.finish is None):
        return
    if not (builtin and builtin.is_by_field and isinstance(rows, Array) and len(rows.shape) == 1 < len(rows.axes)):
        return
    is_plain = given.out is None or (
        isinstance(given.out, Array) and given.out.shape[1:] == types.array_shape(rows.type)
    )
    is_plain &= given.dtype is None or not stored_type("dtype", given.dtype).fields
    is_number = given.init is None or (isinstance(given.init, Number) and not given.init.type.fields)
    if (
        is_plain
        and is_number
        and len(given.x.shape or ()) == 1
        and rows.item_size == types.array_item(rows.stored).size
    ):
        rows.release_item_axes()


def _narrower(held: types.Scalar, stored: types.Scalar) -> types.Scalar:
    return stored if stored.kind in "iu" and stored.size < held.size else held


class Fold:
    """Settles the types of a reduction or a scan, and then makes the parts of its kernel."""

    def __init__(self, call: Call, given: Arguments, out: Node | None) -> None:
        x, init, op, finish, dtype = given.x, given.init, given.op, given.finish, given.dtype
        check_sequence(x)
        _prefer_columns(given)
        self.call, self.given, self.init, self.op, self.finish = call, given, init, op, finish
        self.source = Map(call, x.name, x, given.map) if given.map else x
        item = self.source.type
        types.check_value(item, f"an item of {x.name}")
        self.builtin = _builtin_of(op, item)
        for node in (init, None if finish else out):
            if node:
                node.absorb(item)
        if init:
            types.check_value(init.type, init.name)

        self.stored = None if dtype is None else call.dtype(item, dtype, out or finish)
        if self.builtin and self.builtin.is_logical:
            self.total = types.map_scalars(lambda _: types.BOOL, item)
        elif self.stored:
            self.total = types.strong(types.loaded(self.stored))
            promotion.check_matches(self.total, self._returns(self.total), "the operator's result")
            for part in (item, self._returns(self.total), *([promotion.spread(item, init.type)] if init else [])):
                promotion.check_storable(part, self.total, "dtype")
        else:
            declared = out.declared if out and not finish else None
            promotion.check_matches(item, declared, "the output")
            self.total = promotion.accumulator(item, init.type if init else None, declared, self._returns, self.builtin)
            is_narrow = all(types.alignment(array.stored) < 8 for array in arrays_in(self.source))
            if call.has_32_bits and self.builtin and is_narrow and not (out or finish):
                self.total = types.within_32_bits(self.total)  # as JAX's own reductions have it
        types.check_value(self.total, "the accumulator")
        if (
            self.builtin and isinstance(op, Fixed) and not isinstance(op.value, np.ufunc)
        ):  # which would make arrays of named tuples
            name = self.builtin.function.__name__.rstrip("_")
            for type_ in (item, self.total):
                types.refuse_own_methods(
                    type_, *((f"__{name}__", f"__i{name}__") if self.builtin.is_by_field else METHODS)
                )
        is_exact = self.builtin and self.builtin.identity_is_extreme
        self.mode = modes.ROUNDS * (not is_exact and types.has_floats(self.total))
        self.value = (
            products.wide_type(self.total) if self.builtin is BUILTINS[np.multiply] and self.mode else self.total
        )
        types.check_value(self.value, "a product of floats, with an exponent for each number,")
        self.extremes = self.total
        if out and not finish and self.builtin and self.builtin.identity_is_extreme:
            self.extremes = promotion.fieldwise(_narrower, self.total, out.declared, out.name)
        if init:
            init.narrow(self.total)

    def _returns(self, value: Type) -> Type:
        if self.builtin:
            parts = [
                Fixed(self.call, "op", function) for function in (_applying(self.builtin, value), self.builtin.function)
            ]
            returned = self.call.returned(parts[0], parts[1].type, value, value)
            # Operators widen to int64, but NumPy sums and multiplies unsigned integers as uint64.
            unsigned = types.UINT64 if self.call.library.has_unsigned_arithmetic else types.INT64
            return promotion.fieldwise(
                lambda a, b: unsigned if (a.kind, b) == ("u", types.INT64) else b, value, returned, "op"
            )
        return self.call.returned(self.op, value, value)

    @property
    def commutes(self) -> bool:
        """Of equal tuples the first must win, since they may differ in the sign of a zero or in a NaN."""
        is_whole = self.builtin and _applying(self.builtin, self.total) is _whole
        return flag("commutative", self.given.commutative) or bool(self.builtin and not is_whole)

    def output(self, out: Node | None, shape: Shape) -> Node:
        if self.finish is None:
            return self.call.output(out, shape, self.total, self.stored)
        out = self.call.output(out, shape, self.call.returned(self.finish, self.total))
        return StoreMap(self.call, out.name, out, self.finish)

    def parts(self, count: int, groups: Walk) -> dict[str, Any]:
        """Binds what the next kernel needs to be a `Folding`, where `groups` visits one initial value for each."""
        call, init = self.call, self.init
        if init and init.shape is not None:
            message = f"{init.name} has shape {init.shape}: expected one item, or one for each group, {groups.shape}"
            call.expect(math.prod(init.shape) == 1 or shapes.broadcasts(init.shape, groups.shape), message)
            groups = (
                Walk((1,) * (len(init.shape) - len(groups.shape)) + groups.shape)
                if len(init.shape) > len(groups.shape)
                else groups
            )
        samples = call.pipeline.debug and not (self.builtin or self.source.has_effects)
        return {
            "value": self.value,
            "total": self.total,
            "checks_signs": not self.stored,
            "op": call.bind(self.op),
            "init": init and call.bind(init, groups),
            "builtin": self.builtin,
            "extremes": self.extremes,
            "commutative": self.commutes,
            "fastmath": flag("fastmath", self.given.fastmath),
            "sample_at": call.state.keep(count - 2, max(count // debug.SAMPLES, 1)) if samples else None,
        }
