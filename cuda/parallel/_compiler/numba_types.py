"""Our types as Numba's: weak numbers, tuples that have a form and names, and compile-time constants."""

from typing import Any

from numba.core import types as nb

from .. import _promotion
from .. import _types as types
from .._nodes import Unusable, constant_name
from .._types import Compound, Scalar, Type


class Unsupported(Exception):
    """Why something cannot be compiled, in one line. The function being typed adds the place."""


class WeakInt(nb.Integer):  # type: ignore[misc]
    def __init__(self) -> None:
        nb.Integer.__init__(self, "int", 64, True)


class WeakFloat(nb.Float):  # type: ignore[misc]
    def __init__(self) -> None:
        nb.Number.__init__(self, "float")
        self.bitwidth = 64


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
        self.name = f"{form}({', '.join(map(str, fields))})"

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


class Fixed(nb.Dummy):  # type: ignore[misc]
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


# Each of our classes takes the data model of one of Numba's.
MODELS = {
    ShapedUniTuple: nb.UniTuple,
    ShapedTuple: nb.Tuple,
    Fixed: nb.Dummy,
    WeakInt: nb.Integer,
    WeakComplex: nb.Complex,
}
WEAK = {types.WEAK_INT: WeakInt(), types.WEAK_FLOAT: WeakFloat(), types.WEAK_COMPLEX: WeakComplex()}
_OF_NUMBA = {numba_type: scalar for scalar, numba_type in WEAK.items()}
_OF_NUMBA |= {
    getattr(nb, name, nb.boolean): s for name, s in types.SCALARS.items() if types.loaded(s) == s and name != "bool"
}
_OF_NUMBA[nb.boolean] = types.BOOL
_TO_NUMBA = {scalar: numba_type for numba_type, scalar in _OF_NUMBA.items()}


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


def to_numba(type_: Type, constant_type: Any = None) -> Any:
    if isinstance(type_, Scalar):
        return _TO_NUMBA[types.loaded(type_)]
    if isinstance(type_, Compound):
        return tuple_type(
            [to_numba(field, constant_type) for field in type_.fields], type_.form, type_.names, type_.tag
        )
    if isinstance(type_, types.Table):
        item = _TO_NUMBA.get(type_.item) or Stored(type_.item, type_.align)
        return nb.Array(item, type_.ndim, "A", readonly=True, aligned=type_.align >= types.alignment(type_.item))
    return constant_type(type_.value)


def scalar_of(numba_type: Any) -> Scalar | None:
    if isinstance(numba_type, nb.IntegerLiteral):
        return types.WEAK_INT if numba_type.literal_value < 2**63 else types.UINT64
    return _OF_NUMBA.get(nb.unliteral(numba_type)) if isinstance(numba_type, nb.Number | nb.Boolean) else None


def from_numba(numba_type: Any) -> Type:
    if isinstance(numba_type, nb.BaseTuple):
        return Compound(parts_of(numba_type)[0], tuple(map(from_numba, numba_type)), *parts_of(numba_type)[1:])
    return scalar_of(numba_type) or types.Constant(show(numba_type), None)


def strengthen(numba_type: Any) -> Any:
    """The nearest type that Numba's own rules know. Literals stay, since some of those rules need them."""
    if isinstance(numba_type, nb.BaseAnonymousTuple):
        return nb.Tuple([strengthen(field) for field in numba_type])
    return to_numba(types.strong(_OF_NUMBA[numba_type])) if numba_type in WEAK.values() else numba_type


def unify(a: Any, b: Any, fallback: Any) -> Any:
    """The type of a variable that may hold either."""
    if a == b:
        return a
    if (x := scalar_of(a)) and (y := scalar_of(b)):
        common = _promotion.promote(x, y)
        # `x if keep else -1` must not wrap, whatever integer type x has.
        if common.kind in "iu" and not common.weak and not all(_holds(common, side) for side in (a, b)):
            common = common if common.size == 8 and not any(map(_is_negative, (a, b))) else types.INT64
        return to_numba(common)
    if isinstance(a, nb.BaseTuple) and isinstance(b, nb.BaseTuple):
        fields = [unify(x, y, fallback) for x, y in zip(a, b, strict=False)]
        if (
            len(a) != len(b)
            or None in fields
            or parts_of(a)[2] is not parts_of(b)[2]
            or len({parts_of(a)[1], parts_of(b)[1]} - {()}) > 1
        ):
            return None
        return tuple_type(fields, *parts_of(a if isinstance(a, Shaped) else b))
    return fallback(strengthen(a), strengthen(b))


def _is_negative(numba_type: Any) -> bool:
    return isinstance(numba_type, nb.IntegerLiteral) and numba_type.literal_value < 0


def _holds(integer: Scalar, numba_type: Any) -> bool:
    if isinstance(numba_type, nb.IntegerLiteral):
        return bool(to_numba(integer).minval <= numba_type.literal_value <= to_numba(integer).maxval)
    return not isinstance(numba_type, WeakInt)


def show(numba_type: Any) -> str:
    """A type as a user would name it."""
    if isinstance(numba_type, Fixed) and isinstance(numba_type.value, Unusable):
        raise Unsupported(numba_type.value)
    if isinstance(numba_type, nb.BaseTuple) or scalar_of(numba_type):
        return str(from_numba(numba_type)).replace("Python ", "")
    if isinstance(numba_type, nb.Array):
        return f"{numba_type.ndim}-d array of {numba_type.dtype}"
    if isinstance(numba_type, nb.Function):
        return constant_name(numba_type.typing_key).lstrip("._").removeprefix("builtins.")
    return (
        "str" if isinstance(numba_type, nb.StringLiteral | nb.UnicodeType) else str(numba_type).replace("none", "None")
    )
