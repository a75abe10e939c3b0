"""Calls of raw operators, and `atomic_add`: what reaches outside a function's own values."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from llvmlite import ir
from numba.core import cgutils
from numba.core import types as nb

from .._core import types
from . import containers
from .numba_types import Changeable, Unsupported, scalar_of, show, to_numba

if TYPE_CHECKING:
    from .._ir import Value
    from .emitter import LlvmEmitter


def _as_in_c(type_: types.Type) -> types.Type:
    return types.from_dtype(types.to_dtype(types.unpacked(types.strong(type_))))


def _with_addresses(g: LlvmEmitter, value: Value) -> Value:
    if isinstance(value.type, nb.Array):
        return g._value(nb.uint64, lambda: g.builder.ptrtoint(containers.parts_of_table(g, value)[2], ir.IntType(64)))
    if isinstance(value.type, nb.BaseTuple):
        return g.compound([_with_addresses(g, field) for field in g.fields(value)])
    return value


def call_raw(g: LlvmEmitter, function: Value, arguments: list[Value]) -> Value:
    code = function.type.tag
    for argument in arguments:
        types.check_value(g.type_of(argument), f"an argument of {code.name}")
    result = _as_in_c(code.returns or g.type_of(arguments[0]))
    held = types.strong(types.loaded(code.returns or g.type_of(arguments[0])))
    if not g.builder:
        return g._value(to_numba(held), lambda: None)
    passed = [_with_addresses(g, function)] * bool(len(function.type)) + arguments
    layouts = [*(_as_in_c(g.type_of(value)) for value in passed), result]
    places = [cgutils.alloca_once(g.builder, ir.IntType(8), size=layout.size) for layout in layouts]
    for place, layout, value in zip(places, layouts, [*passed, g.zero(held)], strict=True):
        place.align = 16
        g.write(layout, place, 16, value)
    g.backend.link_raw(g.unit, code, layouts)
    signature = ir.FunctionType(ir.VoidType(), [place.type for place in places])
    g.builder.call(cgutils.get_or_insert_function(g.builder.module, signature, code.name), places)
    return g.convert(g.read(result, places[-1], 16), held)


def atomic_add(g: LlvmEmitter, array: Value, index: Value, value: Value) -> Value:
    if not isinstance(array.type, nb.Array):
        raise Unsupported(f"atomic_add needs a captured array with at least one axis, not {show(array.type)}")
    if not isinstance(array.type, Changeable):
        raise Unsupported("atomic_add cannot change an array that is read-only or immutable, or a slice of one")
    item, given = scalar_of(array.type.dtype), scalar_of(value.type)
    if not item or item.kind not in "iuf" or item.size < 4:
        raise Unsupported("atomic_add needs integers or floats of 32 or 64 bits, in native byte order")
    if not given or types.RANK[given.kind] > types.RANK[item.kind]:
        raise Unsupported(f"atomic_add cannot add {show(value.type)} to {item}")
    indices = containers.checked_indices(g, array, index)
    if len(indices) != array.type.ndim or not all(isinstance(i.type, nb.Integer) for i in indices):
        raise Unsupported(f"atomic_add needs an integer for each axis of a {show(array.type)}")

    def emit() -> Any:
        g.unit.changed |= array.type.slots
        address = containers.address_in_table(g, array, indices)
        bits = g.wrap(nb.int64, g.builder.ptrtoint(address, ir.IntType(64)))
        g.check((bits & item.size - 1).equals(0), ValueError, "atomic_add needs an aligned array")
        return g.atomic("add", address, g.convert(value, item)).llvm

    return g._value(to_numba(item), emit)
