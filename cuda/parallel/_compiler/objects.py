"""Named tuples, captured objects and dicts inside an operator. All are compiled as plain tuples, so whatever Python
would do otherwise is refused."""

from __future__ import annotations

import collections
import enum
import functools
import operator
from typing import TYPE_CHECKING, Any

from numba.core import types as nb

from .._core import types
from .._core.types import Unusable
from .numba_types import Known, Unsupported, form_of, parts_of, show

if TYPE_CHECKING:
    from .._ir import Value
    from .emitter import LlvmEmitter

SEQUENCES = ("tuple", "named", "record", "array")
ONLY_BY_NAME = "a captured object can be used only by its attributes, and a dict only by literal keys"


def refuse_methods(numba_type: Any, *methods: str) -> None:
    if form_of(numba_type) in ("named", "class") and (reason := types.own_method(numba_type.tag, methods)):
        raise Unsupported(reason)


def check_sequence(numba_type: Any, method: str = "__iter__") -> None:
    if form_of(numba_type) not in (None, *SEQUENCES):
        raise Unsupported(ONLY_BY_NAME)
    refuse_methods(numba_type, method)


def construct(g: LlvmEmitter, cls: Value, arguments: list[Value], keywords: dict[str, Value]) -> Value:
    """The fields of `cls` are the named tuple's defaults."""
    refuse_methods(cls.type, "__new__", "__init__")
    name, fields, *_ = tag = cls.type.tag
    try:
        plain = collections.namedtuple("plain", fields, rename=True, defaults=g.fields(cls))  # type: ignore[misc]
        return g.compound(plain(*arguments, **keywords), "named", fields, tag)
    except TypeError as error:
        raise Unsupported(str(error).replace("plain.__new__", name)) from None


def _constant_of(numba_type: Any) -> Any:
    value = numba_type.value if isinstance(numba_type, Known) else getattr(numba_type, "literal_value", None)
    if isinstance(value, Unusable):
        raise Unsupported(value)
    return value if isinstance(value, str | enum.Enum) else None


def is_identical(g: LlvmEmitter, a: Value, b: Value) -> Value:
    """Compiled values have no identity, but for the few that Python has one of."""
    constants = [_constant_of(value.type) for value in (a, b)]
    if nb.none in (a.type, b.type):
        return g.cast(g.constant(a.type == b.type), nb.boolean)
    bools = [isinstance(value.type, nb.Boolean) for value in (a, b)]
    if all(bools):
        return a.equals(b)
    if not (any(bools) or any(isinstance(constant, enum.Enum) for constant in constants)):
        raise Unsupported("`is` can test only for None, True, False and the members of a plain Enum: use ==")
    return g.cast(g.constant(not any(bools) and constants[0] is constants[1]), nb.boolean)


def compare(g: LlvmEmitter, function: Any, a: Value, b: Value) -> Value:
    """Where at least one is no number. Tuples go by their first fields that differ, as in Python."""
    is_equality = function in (operator.eq, operator.ne)
    constants = [_constant_of(value.type) for value in (a, b)]
    if is_equality and any(isinstance(constant, enum.Enum) for constant in constants):
        return g.cast(g.constant(function(*constants)), nb.boolean)
    if form_of(a.type) not in SEQUENCES or form_of(b.type) not in SEQUENCES:
        return g.native(function, a, b)
    pairs = list(zip(g.fields(a), g.fields(b), strict=False))
    if any(form_of(field.type) == "array" for pair in pairs for field in pair):
        raise Unsupported(f"comparing {show(a.type)} is ambiguous, since it holds a sub-array")
    by_length = g.cast(g.constant(function(len(a.type), len(b.type))), nb.boolean)
    return functools.reduce(
        lambda later, pair: g.select(pair[0].equals(pair[1]), later, g.call(function, *pair)), pairs[::-1], by_length
    )


def field(g: LlvmEmitter, base: Value, name: str) -> Value | None:
    if isinstance(base.type, Known) and isinstance(base.type.value, enum.Enum) and name in ("name", "value"):
        return g.constant(getattr(base.type.value, name))
    if name in (names := parts_of(base.type)[1]) and form_of(base.type) in ("named", "record", "object", "dict"):
        refuse_methods(base.type, name, "__getattribute__")
        return g.fields(base)[names.index(name)]
    return None
