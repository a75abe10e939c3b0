"""Tuples, records, sub-arrays and captured arrays inside an operator."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numba.core import cgutils
from numba.core import types as nb

from .._core import types
from . import integers, objects
from .numba_types import WIDE, Known, Stored, Unsupported, form_of, from_numba, is_integer, scalar_of, show

if TYPE_CHECKING:
    from .._ir import Value
    from .emitter import LlvmEmitter


def _is_tuple(value: Value) -> bool:
    return isinstance(value.type, nb.BaseTuple)


def _array(g: LlvmEmitter, items: list[Value]) -> Value:
    return g.compound(g.unify(items), "array")


def _shape(value: Value) -> tuple[int, ...]:
    return types.tuple_shape(from_numba(value.type)) if _is_tuple(value) else ()


def _fixed(g: LlvmEmitter, table: Value, shape: tuple[int, ...]) -> Value:
    """A captured array as a sub-array. Its shape is known only at run time, so the other operand says what it is."""
    if table.type.ndim != len(shape):
        raise Unsupported(f"a {show(table.type)} does not match a sub-array of shape {shape}")
    g.check(
        _len(g, table).equals(shape[0]),
        ValueError,
        f"a captured array meets a sub-array, so it must have shape {shape}",
    )
    items = [getitem(g, table, g.constant(i)) for i in range(shape[0])]
    return _array(g, [_fixed(g, item, shape[1:]) for item in items] if shape[1:] else items)


def elementwise(g: LlvmEmitter, function: Any, arguments: list[Value]) -> Value:
    """Broadcasts as NumPy does: an operand with fewer axes repeats along the first."""
    for argument in arguments:
        objects.check_sequence(argument.type)
    widest = max(map(_shape, arguments), key=len)
    arguments = [_fixed(g, a, widest[-a.type.ndim :]) if isinstance(a.type, nb.Array) else a for a in arguments]
    shapes = [_shape(argument) for argument in arguments]
    ndim = max(map(len, shapes))
    lengths = {shape[0] for shape in shapes if len(shape) == ndim > 0}
    if len(lengths) != 1:
        raise Unsupported(f"the shapes of {' and '.join(show(argument.type) for argument in arguments)} do not match")
    length = lengths.pop()
    columns = [g.fields(a) if len(shape) == ndim else [a] * length for a, shape in zip(arguments, shapes, strict=True)]
    rows = [list(row) for row in zip(*columns, strict=True)]
    return _array(g, [elementwise(g, function, row) if ndim > 1 else g.call(function, *row) for row in rows])


def _transpose(g: LlvmEmitter, matrix: Value) -> Value:
    if len(_shape(matrix)) > 2:
        raise Unsupported("only a matrix can be transposed")
    if len(_shape(matrix)) < 2:
        return matrix
    return _array(g, [_array(g, list(column)) for column in zip(*map(g.fields, g.fields(matrix)), strict=True)])


def _matmul(g: LlvmEmitter, a: Value, b: Value) -> Value:
    if isinstance(a.type, nb.Array) and _shape(b):
        a = _fixed(g, a, _shape(b)[:1] * a.type.ndim)
    if isinstance(b.type, nb.Array) and _shape(a):
        b = _fixed(g, b, _shape(a)[-1:] * b.type.ndim)
    left, right = _shape(a), _shape(b)
    if not (1 <= len(left) <= 2 and 1 <= len(right) <= 2 and left[-1] == right[0]):
        raise Unsupported(f"{show(a.type)} @ {show(b.type)} is not a product of matrices or vectors")
    if len(left) == 2:
        return _array(g, [_matmul(g, row, b) for row in g.fields(a)])
    if len(right) == 2:
        return _array(g, [_matmul(g, a, column) for column in g.fields(_transpose(g, b))])
    return functools.reduce(operator.add, map(operator.mul, g.fields(a), g.fields(b)))


def _fold(
    pair: Callable[[LlvmEmitter, Value, Value], Value], native: Any, flatten: bool = False
) -> Callable[..., Value]:
    def fold(g: LlvmEmitter, *arguments: Value) -> Value:
        if len(arguments) == 1:
            objects.check_sequence(arguments[0].type)
        if not arguments or (len(arguments) == 1 and not _is_tuple(arguments[0])):
            return g.native(native, *arguments)
        if flatten and len(arguments) > 1:
            raise Unsupported(f"`{native.__name__}` of a sub-array takes no axis: index its rows, or use a[:, j]")
        items = arguments if len(arguments) > 1 else g.scalars(arguments[0]) if flatten else g.fields(arguments[0])
        first, *others = items
        return functools.reduce(lambda a, b: pair(g, a, b), others, _truth(g, first) if native in LOGICAL else first)

    return fold


def _truth(g: LlvmEmitter, value: Value) -> Value:
    if form_of(value.type) in ("array", "object", "dict", "record"):
        raise Unsupported(f"the truth of {show(value.type)} is ambiguous: use .all() or .any() on a sub-array")
    objects.refuse_methods(value.type, "__bool__", "__len__")
    return value if value.type == nb.boolean else g.native(bool, value)


def _extreme(largest: bool, g: LlvmEmitter, a: Value, b: Value) -> Value:
    if is_integer(a.type) and is_integer(b.type):
        return integers.extreme(g, largest, a, b)
    return g.select(_truth(g, b > a if largest else b < a), b, a)


def _contains(g: LlvmEmitter, items: Value, item: Value) -> Value:
    if form_of(items.type) == "dict" and isinstance(item.type, nb.StringLiteral):
        return g.constant(item.type.literal_value in items.type.names)
    if form_of(items.type) not in ("tuple", "named", "array"):
        raise Unsupported(f"`in` is not supported for {show(items.type)}: use a tuple or a list")
    objects.refuse_methods(items.type, "__contains__")
    return functools.reduce(
        operator.or_, [_truth(g, field.equals(item)) for field in g.fields(items)], g.constant(False)
    )


def _limits(info: Any, names: tuple[str, ...]) -> Callable[..., Value]:
    def limits(g: LlvmEmitter, of: Value) -> Value:
        scalar = scalar_of(getattr(of.type, "dtype", of.type))
        if scalar is None or (scalar.kind == "f") != (info is np.finfo):
            raise Unsupported(f"`{info.__name__}` is not supported for {show(of.type)}")
        numbers = [np.asarray(getattr(info(str(types.strong(scalar))), name)).item() for name in names]
        return g.compound([*map(g.constant, numbers)], "object", names)

    return limits


def _sum(g: LlvmEmitter, items: Value, *start: Value) -> Value:
    objects.check_sequence(items.type)
    return functools.reduce(operator.add, g.fields(items), *start) if _is_tuple(items) else g.native(sum, items, *start)


def _len(g: LlvmEmitter, value: Value) -> Value:
    if form_of(value.type) == "object":
        raise Unsupported(objects.ONLY_BY_NAME)
    objects.refuse_methods(value.type, "__len__")
    return g.constant(len(value.type)) if _is_tuple(value) else g.cast(g.native(len, value), integers.PYTHON_INT)


def _wrap_index(g: LlvmEmitter, index: Value, extent: Any, what: str) -> Value:
    """A negative index counts from the end."""
    position = g.convert(index, types.INT64)
    if index.type.signed:
        position = g.select(index < 0, position + extent, position)
    g.check(g.below(position, extent), IndexError, f"an index is outside {what}")
    return position


def _tuple_item(g: LlvmEmitter, base: Value, index: Value) -> Value:
    is_by_key = form_of(base.type) == "dict" and isinstance(index.type, nb.StringLiteral)
    if not is_by_key and form_of(base.type) != "function":  # whose fields are what it has captured
        objects.check_sequence(base.type, "__getitem__")
    if _is_tuple(index) and len(index.type):
        first, *others = g.fields(index)
        picked, rest = getitem(g, base, first), g.compound(others)
        if others and isinstance(first.type, nb.SliceLiteral):
            return _array(g, [getitem(g, row, rest) for row in g.fields(picked)])
        return getitem(g, picked, rest) if others else picked
    fields = g.fields(base)
    literal: Any = getattr(index.type, "literal_value", None)
    if isinstance(index.type, nb.StringLiteral):
        return attribute(g, base, literal)
    if isinstance(literal, slice):
        return g.compound(fields[literal], "array" if form_of(base.type) == "array" else "tuple")
    if isinstance(literal, int):
        if not -len(fields) <= literal < len(fields):
            raise Unsupported(f"index {literal} is outside {show(base.type)}")
        return fields[literal]
    if isinstance(index.type, nb.Boolean):
        index = g.convert(index, types.UINT8)
    if not (isinstance(index.type, nb.Integer) and fields):
        raise Unsupported(f"{show(base.type)} cannot be indexed with {show(index.type)}")
    position, (result, *others) = _wrap_index(g, index, len(fields), "a tuple or a sub-array"), g.unify(fields)
    for i, field in enumerate(others, 1):
        result = g.select(position.equals(i), field, result)
    return result


def parts_of_table(g: LlvmEmitter, table: Value) -> tuple[list[Value], list[Value], Any]:
    """Its shape, its strides and its address."""
    array, numbers = (
        g.builder and g.context.make_array(table.type)(g.context, g.builder, table.llvm),
        nb.UniTuple(nb.int64, table.type.ndim),
    )
    shape, strides = (
        g.fields(g._value(numbers, functools.partial(getattr, array, part))) for part in ("shape", "strides")
    )
    return shape, strides, g.builder and g.builder.bitcast(array.data, cgutils.voidptr_t)


def checked_indices(g: LlvmEmitter, table: Value, index: Value) -> list[Value]:
    indices = g.fields(index) if _is_tuple(index) else [index]
    indices = [g.convert(i, types.UINT8) if isinstance(i.type, nb.Boolean) else i for i in indices]
    if len(indices) > table.type.ndim or not all(isinstance(i.type, nb.Integer | nb.SliceType) for i in indices):
        raise Unsupported(f"a {show(table.type)} cannot be indexed with {show(index.type)}")
    pairs = zip(indices, parts_of_table(g, table)[0], strict=False)
    return [_wrap_index(g, i, n, "a captured array") if isinstance(i.type, nb.Integer) else i for i, n in pairs]


def address_in_table(g: LlvmEmitter, table: Value, indices: list[Value]) -> Any:
    _, strides, data = parts_of_table(g, table)
    return g.builder and g.advance(data, functools.reduce(operator.add, map(operator.mul, indices, strides)))


def _table_item(g: LlvmEmitter, table: Value, index: Value) -> Value:
    indices, ndim, item = checked_indices(g, table, index), table.type.ndim, table.type.dtype
    if not all(isinstance(i.type, nb.Integer) for i in indices):
        return g.native(operator.getitem, table, g.compound(indices))
    (shape, strides, _), address = parts_of_table(g, table), address_in_table(g, table, indices)
    if len(indices) < ndim:
        rest = slice(len(indices), None)
        return g.table(table.type.copy(ndim=ndim - len(indices), layout="A"), address, shape[rest], strides[rest])
    if isinstance(item, Stored):
        return g.read(item.item, address, item.align)
    return g.read(from_numba(item), address, types.alignment(from_numba(item)) if table.type.aligned else 1)


def getitem(g: LlvmEmitter, base: Value, index: Value) -> Value:
    if _is_tuple(base):
        return _tuple_item(g, base, index)
    if isinstance(base.type, nb.Array):
        return _table_item(g, base, index)
    raise Unsupported(f"{show(base.type)} cannot be indexed")


def has_own_attributes(numba_type: Any) -> bool:
    return isinstance(numba_type, nb.Module | nb.BaseTuple | nb.Array | nb.IntegerLiteral | Known) or numba_type == WIDE


def attribute(g: LlvmEmitter, base: Value, name: str) -> Value:
    if isinstance(base.type, nb.Module) and hasattr(base.type.pymod, name):
        return g.constant(getattr(base.type.pymod, name))
    if isinstance(base.type, nb.Integer) and name in ("real", "imag"):
        return base if name == "real" else g.constant(0)
    if form_of(base.type) == "members":
        return base.type.tag.attribute(g, base, name)  # type: ignore[no-any-return]
    if (field := objects.field(g, base, name)) is not None:
        return field
    if form_of(base.type) == "array" and name in ("shape", "T"):
        return g.constant(_shape(base)) if name == "shape" else _transpose(g, base)
    if isinstance(base.type, nb.Array) and name in ("shape", "size", "ndim", "T"):
        shape, strides, address = parts_of_table(g, base)
        if name == "T":
            return g.table(base.type.copy(layout="A"), address, shape[::-1], strides[::-1])
        extents = [g.cast(extent, integers.PYTHON_INT) for extent in shape]
        return {
            "shape": g.compound(extents),
            "ndim": g.constant(len(shape)),
            "size": functools.reduce(operator.mul, extents),
        }[name]
    if form_of(base.type) == "array" and name in ("sum", "min", "max", "dot", "all", "any"):
        return g.compound([g.constant(getattr(np, name)), base], "partial", ("", ""))
    raise Unsupported(f"{show(base.type)} has no field or attribute `{name}`")


LOGICAL = (all, any, np.all, np.any)
FUNCTIONS: dict[Any, Callable[..., Value]] = {
    **{name: _fold(lambda g, a, b: a & _truth(g, b), name, flatten=True) for name in (all, np.all)},
    **{name: _fold(lambda g, a, b: a | _truth(g, b), name, flatten=True) for name in (any, np.any)},
    bool: _truth,
    operator.not_: lambda g, value: g.native(operator.not_, _truth(g, value)),
    operator.contains: _contains,
    np.finfo: _limits(np.finfo, ("min", "max", "eps", "tiny")),
    np.iinfo: _limits(np.iinfo, ("min", "max")),
    operator.getitem: getitem,
    operator.matmul: _matmul,
    operator.imatmul: _matmul,
    np.matmul: _matmul,
    np.dot: _matmul,
    len: _len,
    sum: _sum,
    min: _fold(functools.partial(_extreme, False), min),
    max: _fold(functools.partial(_extreme, True), max),
    np.sum: _fold(lambda g, a, b: a + b, np.sum, flatten=True),
    np.min: _fold(lambda g, a, b: g.call(np.minimum, a, b), np.min, flatten=True),
    np.max: _fold(lambda g, a, b: g.call(np.maximum, a, b), np.max, flatten=True),
}
