"""The rules that choose an accumulator, and that say what may be stored where."""

from collections.abc import Callable

import numpy as np

from . import types
from .builtins import Builtin
from .types import INT64, RANK, SCALARS, Compound, Scalar, Type


def promote(a: Scalar, b: Scalar) -> Scalar:
    """NumPy 2's common type, except that integers of mixed sign stay integers."""
    if a.weak == b.weak:
        if a.weak:
            return max(a, b, key=lambda scalar: (RANK[scalar.kind], scalar.kind == "u"))
        common = SCALARS[np.promote_types(a.name, b.name).name]
        return INT64 if common.kind == "f" and RANK[a.kind] == RANK[b.kind] == 1 else common
    weak, typed = (a, b) if a.weak else (b, a)
    return SCALARS[np.result_type(typed.name, {"i": 0, "u": 0, "f": 0.0, "c": 0j}[weak.kind]).name]


def mix(a: Scalar, b: Scalar) -> Scalar:
    """The common type inside an operator, where a mask or a count does not widen a float."""
    if (RANK[a.kind] > 1) == (RANK[b.kind] > 1):
        return promote(a, b)
    return max(a, b, key=lambda scalar: RANK[scalar.kind])


def keep_uint64(a: Scalar, b: Scalar) -> Scalar:
    """What `a` becomes beside `b`. No type holds both uint64 and negative numbers, so uint64 stays."""
    return a if a == types.UINT64 and promote(a, b) == INT64 else promote(a, b)


def comparable(a: Scalar, b: Scalar) -> Scalar:
    """What `a` becomes, to be compared with `b`. A Python number is not weak here: 300 must not wrap to meet bytes."""
    return keep_uint64(types.as_scalar(types.strong(a)), types.as_scalar(types.strong(b)))


def fieldwise(rule: Callable[[Scalar, Scalar], Scalar], a: Type, b: Type | None, what: str) -> Type:
    """Applies `rule` to the matching numbers of two types. One number in `b` stands for every field of `a`."""
    if b is None:
        return a
    if isinstance(a, Scalar) and isinstance(b, Scalar):
        return rule(a, b)
    if isinstance(a, Scalar) or not isinstance(b, Scalar | Compound):
        raise TypeError(f"{what} is {b}, which does not match {a}")
    if isinstance(b, Scalar):
        return types.with_fields(a, [fieldwise(rule, field, b, what) for field in a.fields])
    if len(a.fields) != len(b.fields) or (a.names != b.names and set(a.names) == set(b.names)):
        raise TypeError(f"{what} is {b}, which does not match {a}")
    fields = [fieldwise(rule, x, y, what) for x, y in zip(a.fields, b.fields, strict=True)]
    # A plain tuple takes on the other's names and class, so that an operator can use them on both operands.
    takes_on = a.form == "tuple" or (a.form == "named" and b.tag and a.names == b.names)
    return types.with_fields(b if takes_on and None not in b.fields else a, fields)


def spread(like: Type, type_: Type) -> Type:
    """One dtype for a compound stands for each of its fields."""
    return fieldwise(lambda _, scalar: scalar, like, type_, "dtype")


def check_matches(value: Type, target: Type | None, what: str) -> None:
    """Unlike an initial value, a result or an output may not be one number for many fields."""
    if isinstance(value, Compound) and isinstance(target, Compound) and len(value.fields) == len(target.fields):
        for field, target_field in zip(value.fields, target.fields, strict=True):
            check_matches(field, target_field, what)
    elif target is not None and (isinstance(value, Compound) or isinstance(target, Compound)):
        raise TypeError(f"{what} is {target}, which does not match {value}")


def check_storable(value: Type, target: Type | None, what: str) -> None:
    def check(source: Scalar, destination: Scalar) -> Scalar:
        if RANK[source.kind] > max(RANK[destination.kind], 1):
            raise TypeError(f"{what} is {destination}, which cannot hold {source} values")
        return source

    fieldwise(check, value, target, what)


def accumulator(
    item: Type, init: Type | None, output: Type | None, returns: Callable[[Type], Type], builtin: Builtin | None
) -> Type:
    """The common type of the three, raised to what the operator `returns` for two values of a type."""
    may_be_negative = builtin and not builtin.identity_is_extreme
    common = fieldwise(promote if may_be_negative else keep_uint64, item, init, "the initial value")
    common = types.strong(fieldwise(keep_uint64, common, output and types.loaded(output), "the output"))

    # BOOL marks the fields for which nothing names a width.
    def name_width(mark: Scalar, source: Scalar) -> Scalar:
        return mark if source.weak or source.kind == "b" else INT64

    marks = types.map_scalars(lambda _: types.BOOL, common)
    for source in (None if builtin else init, output):
        marks = fieldwise(name_width, marks, source, "the accumulator")
    width_named = [mark == INT64 for mark in types.scalars(marks)]

    while True:
        returned = returns(common)
        check_matches(common, returned, "the operator's result")
        named = iter(width_named)

        def raised(held: Scalar, result: Scalar) -> Scalar:
            grows = not next(named) and RANK[held.kind] <= 1  # noqa: B023
            return promote(held, result) if grows or RANK[result.kind] > RANK[held.kind] else held

        previous, common = common, _even_arrays(fieldwise(raised, common, returned, "the operator's result"))
        if common == previous:
            return common


def _even_arrays(type_: Type) -> Type:
    """All items of a sub-array have one type."""
    if isinstance(type_, Scalar):
        return type_
    fields = [_even_arrays(field) for field in type_.fields]
    if type_.form == "array":
        common = fields[0]
        for field in fields:
            common = fieldwise(promote, common, field, "a sub-array")
        fields = [common] * len(fields)
    return types.with_fields(type_, fields)
