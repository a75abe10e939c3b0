"""Our types as Numba's: weak numbers, tuples that have a form and names, and compile-time constants."""

import math
from functools import partial
from typing import Any

from numba.core import types as nb

from .._core import promotion, types
from .._core.types import Compound, Scalar, Type, Unusable


class Unsupported(Exception):
    """Why something cannot be compiled, in one line. The function being typed adds the place."""


class WeakInt(nb.Integer):  # type: ignore[misc]
    def __init__(self) -> None:
        nb.Integer.__init__(self, "int", 64, True)


class WeakFloat(nb.Float):  # type: ignore[misc]
    def __init__(self) -> None:
        nb.Number.__init__(self, "float")
        self.bitwidth = 64


class Huge(WeakFloat):
    """A literal integer past 64 bits, which serves as a float."""

    def __init__(self, value: int) -> None:
        nb.Number.__init__(self, str(value))
        self.bitwidth, self.value = 64, value


class Widened(nb.Float):  # type: ignore[misc]
    """A float32 that was a 16-bit float in memory, and has not been computed with since."""

    def __init__(self, stored: Scalar) -> None:
        nb.Number.__init__(self, f"float32 of {stored}")
        self.bitwidth, self.stored = 32, stored


class WeakComplex(nb.Complex):  # type: ignore[misc]
    def __init__(self) -> None:
        nb.Number.__init__(self, "complex")
        self.bitwidth, self.underlying_float = 128, nb.float64


class Shaped:
    """A tuple that is really a record, a named tuple, a sub-array or a function. Numba's tuple code works on it."""

    def __new__(cls, *parts: Any) -> Any:
        return object.__new__(cls)

    def __bool__(self) -> bool:
        return True  # even with no fields, as a function that captures nothing

    def describe(self, fields: tuple[Any, ...], form: str, names: tuple[str, ...], tag: Any) -> None:
        self.fields, self.form, self.names, self.tag = fields, form, names, tag
        self.name = f"{getattr(tag, 'name', form)}({', '.join(map(str, fields))})"

    @property
    def key(self) -> Any:
        return self.fields, self.form, self.names, self.tag


class ShapedUniTuple(Shaped, nb.UniTuple):  # type: ignore[misc]
    def __init__(self, fields: tuple[Any, ...], *parts: Any) -> None:
        nb.UniTuple.__init__(self, fields[0], len(fields))
        self.describe(fields, *parts)


class ShapedTuple(Shaped, nb.Tuple):  # type: ignore[misc]
    def __init__(self, fields: tuple[Any, ...], *parts: Any) -> None:
        nb.Tuple.__init__(self, fields)
        self.describe(fields, *parts)


class Known(nb.Dummy):  # type: ignore[misc]
    """A Python object that we interpret ourselves, or the stored type of a table's items."""

    def __init__(self, value: Any) -> None:
        self.value = value
        super().__init__(value if isinstance(value, Unusable) else getattr(value, "__name__", str(value)))

    @property
    def key(self) -> Any:
        return type(self.value), self.value


class Stored(nb.Type):  # type: ignore[misc]
    """The items of a captured array that Numba cannot read by itself: records, 16-bit floats, other byte orders."""

    def __init__(self, item: Type, align: int) -> None:
        self.item, self.align = item, align
        super().__init__(str(item))

    @property
    def key(self) -> Any:
        return self.item, self.align


class Changeable(nb.Array):  # type: ignore[misc]
    """A captured array that `atomic_add` may change. It has several slots if it is chosen at run time."""

    def __init__(self, slots: frozenset[int], *parts: Any, **flags: bool) -> None:
        self.slots = slots
        super().__init__(*parts, **flags)

    @property
    def key(self) -> Any:
        return super().key, self.slots


# Each of our classes takes the data model of one of Numba's classes, or of one of its types.
MODELS = {
    ShapedUniTuple: nb.UniTuple,
    ShapedTuple: nb.Tuple,
    Known: nb.Dummy,
    Changeable: nb.Array,
    WeakInt: nb.Integer,
    WeakComplex: nb.Complex,
}
FLOAT_MODELS = {WeakFloat: nb.float64, Huge: nb.float64, Widened: nb.float32}
# See integers.py.
COUNT, NATURAL, WIDE = nb.Integer("count", 64, True), nb.Integer("natural", 64, False), nb.Integer("wide", 128, True)
WEAK = {types.WEAK_INT: WeakInt(), types.WEAK_FLOAT: WeakFloat(), types.WEAK_COMPLEX: WeakComplex()}
_WIDENED = {types.loaded(s): Widened(s) for s in types.SCALARS.values() if types.loaded(s) != s}
_TO_NUMBA: dict[Any, Any] = {
    s: getattr(nb, name.replace("bool", "boolean")) for name, s in types.SCALARS.items() if types.loaded(s) == s
}
_TO_NUMBA |= WEAK
_OF_NUMBA = {numba_type: scalar for scalar, numba_type in _TO_NUMBA.items()}
_OF_NUMBA |= {COUNT: types.INT64, NATURAL: types.UINT64, WIDE: types.INT64} | dict.fromkeys(
    _WIDENED.values(), types.FLOAT32
)
_TO_NUMBA |= _WIDENED | {types.WEAK_UINT: NATURAL}


def tuple_type(fields: Any, form: str = "tuple", names: tuple[str, ...] = (), tag: Any = None) -> Any:
    fields = tuple(fields)
    if form == "tuple":
        return nb.Tuple(fields)
    return (ShapedUniTuple if len(set(fields)) == 1 else ShapedTuple)(fields, form, names, tag)


def parts_of(numba_type: Any) -> tuple[str, tuple[str, ...], Any]:
    """A tuple type's form, names and tag."""
    return (
        (numba_type.form, numba_type.names, numba_type.tag) if isinstance(numba_type, Shaped) else ("tuple", (), None)
    )


def form_of(numba_type: Any) -> str | None:
    return parts_of(numba_type)[0] if isinstance(numba_type, nb.BaseTuple) else None


def to_numba(type_: Type | types.Table | types.Constant, constant_type: Any = None) -> Any:
    if isinstance(type_, Scalar):
        return _TO_NUMBA[types.loaded(type_)]
    if isinstance(type_, Compound):
        return tuple_type(
            [to_numba(field, constant_type) for field in type_.fields], type_.form, type_.names, type_.tag
        )
    if isinstance(type_, types.Table):
        item = _TO_NUMBA.get(type_.item) or Stored(type_.item, type_.align)
        cls = partial(Changeable, frozenset([type_.slot])) if type_.slot else nb.Array
        return cls(item, type_.ndim, "A", readonly=True, aligned=type_.align >= types.alignment(type_.item))
    return constant_type(type_.value)


def scalar_of(numba_type: Any) -> Scalar | None:
    if isinstance(numba_type, nb.IntegerLiteral):
        return types.WEAK_INT if numba_type.literal_value < 2**63 else types.UINT64
    if isinstance(numba_type, Huge):
        return types.WEAK_FLOAT
    return _OF_NUMBA.get(nb.unliteral(numba_type)) if isinstance(numba_type, nb.Number | nb.Boolean) else None


def from_numba(numba_type: Any) -> Type:
    if isinstance(numba_type, nb.BaseTuple):
        return Compound(parts_of(numba_type)[0], tuple(map(from_numba, numba_type)), *parts_of(numba_type)[1:])
    other: Any = scalar_of(numba_type) or types.Constant(show(numba_type), None)  # which `check_value` refuses
    return other  # type: ignore[no-any-return]


def strengthen(numba_type: Any) -> Any:
    """The nearest type that Numba's own rules know. Literals stay, since some of those rules need them."""
    if isinstance(numba_type, nb.BaseAnonymousTuple):
        return nb.Tuple([strengthen(field) for field in numba_type])
    scalar = None if isinstance(numba_type, nb.Literal) else scalar_of(numba_type)
    return to_numba(types.strong(scalar)) if scalar else numba_type


def unify(a: Any, b: Any, fallback: Any) -> Any:
    """The type of a variable that may hold either."""
    if a == b:
        return a
    if (x := scalar_of(a)) and (y := scalar_of(b)):
        if is_integer(a) and is_integer(b):
            return common_integer(a, b)
        is_inexact = any(isinstance(one, Huge) and is_integer(other) for one, other in ((a, b), (b, a)))
        for one, other in ((a, b), (b, a)):
            if isinstance(one, Widened) and abs(getattr(other, "literal_value", math.inf)) <= 256:
                return one  # as in `max(x, 0)`, where 16 bits hold both
        return None if is_inexact else to_numba(promotion.mix(x, y))
    if isinstance(a, nb.BaseTuple) and isinstance(b, nb.BaseTuple):
        fields = [unify(x, y, fallback) for x, y in zip(a, b, strict=False)]
        forms, names, tags = ({*parts} - {"tuple", (), None} for parts in zip(parts_of(a), parts_of(b), strict=True))
        if len(a) != len(b) or None in fields or len(names) > 1 or len({_kind_of(tag) for tag in tags}) > 1:
            return None
        if forms & {"object", "dict", *types.CALLABLES} and parts_of(a) != parts_of(b):
            return None
        return tuple_type(
            fields, *max(parts_of(a), parts_of(b), key=lambda parts: (bool(parts[2]), parts[0] != "tuple"))
        )
    common = fallback(strengthen(a), strengthen(b))
    if common is not None and isinstance(a, Changeable) and isinstance(b, Changeable):
        return Changeable(a.slots | b.slots, common.dtype, common.ndim, "A", readonly=True, aligned=common.aligned)
    return common


def _kind_of(tag: Any) -> Any:
    """A class that is defined again, as in a notebook, mixes with the earlier one."""
    return tag._replace(number=0) if isinstance(tag, types.NamedClass) else tag


def is_integer(numba_type: Any) -> bool:
    return isinstance(numba_type, nb.Integer | nb.Boolean)


def is_natural(numba_type: Any) -> bool:
    """Whether no number of an integer type is negative."""
    if isinstance(numba_type, nb.Literal):
        return bool(numba_type.literal_value >= 0)
    return bool(numba_type == COUNT or not getattr(numba_type, "signed", False))


def may_pass_int64(numba_type: Any) -> bool:
    return bool(numba_type == WIDE or scalar_of(numba_type) == types.UINT64)


def common_integer(a: Any, b: Any) -> Any:
    """`x if keep else -1` must not wrap, whatever type x has. A Python integer is checked when it becomes uint64."""
    if not (may_pass_int64(a) or may_pass_int64(b)):
        common = promotion.promote(scalar_of(a), scalar_of(b))  # type: ignore[arg-type]
        if common.weak or (common.size < 8 and _holds(common, a) and _holds(common, b)):
            return to_numba(common)
        return COUNT if is_natural(a) and is_natural(b) else nb.int64
    if nb.uint64 in (a, b) and all(is_natural(side) or isinstance(side, WeakInt) for side in (a, b)):
        return nb.uint64
    return NATURAL if is_natural(a) and is_natural(b) else WIDE


def _holds(integer: Scalar, numba_type: Any) -> bool:
    if isinstance(numba_type, nb.IntegerLiteral):
        return bool(to_numba(integer).minval <= numba_type.literal_value <= to_numba(integer).maxval)
    return not isinstance(numba_type, WeakInt)


def show(numba_type: Any) -> str:
    """A type as a user would name it."""
    if isinstance(numba_type, Known) and isinstance(numba_type.value, Unusable):
        raise Unsupported(numba_type.value)
    if isinstance(numba_type, nb.BaseTuple) or scalar_of(numba_type):
        return str(from_numba(numba_type)).replace("Python ", "")
    if isinstance(numba_type, nb.Array):
        return f"{numba_type.ndim}-d array of {numba_type.dtype}"
    if isinstance(numba_type, nb.Function):
        return types.Constant.of(numba_type.typing_key).name.lstrip("._").removeprefix("builtins.")
    return (
        "str" if isinstance(numba_type, nb.StringLiteral | nb.UnicodeType) else str(numba_type).replace("none", "None")
    )
