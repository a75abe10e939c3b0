"""What a loop finds in its `k`."""

import ctypes
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from numba.core import cgutils
from numba.core import types as nb

from ... import _bindings
from ..._compiler import memory
from ..._compiler.emitter import BYTES, I8, I64, LlvmEmitter
from ..._compiler.numba_types import to_numba
from ..._core import types
from ..._core.types import Type
from ..._ir import SIGNATURES, Sizes, Value, staged
from .patterns import slot_bytes

HEADER_BYTES = ctypes.sizeof(_bindings.CallHeader)  # both targets take the same packed call


class Members(NamedTuple):
    """The attributes of a loop's `k`: the call's sizes, the kernel's functions, and places to keep values.

    Kernels that agree on these share the loop's type inference. A `k` is a pointer to the packed call.
    """

    value: Type
    kept: Type | None
    constants: tuple[tuple[str, Any], ...]

    def attribute(self, g: LlvmEmitter, k: Value, name: str) -> Value:
        if name in (constants := dict(self.constants)):
            return g.constant(constants[name])
        if name in Sizes._fields:
            return g._value(nb.int64, lambda: _header(g, k, name).llvm)
        return g.compound([g.constant(_member(name, self.value, self.kept)), k], "partial", ("", ""))


def _header(g: LlvmEmitter, k: Value, field: str) -> Value:
    packed = g.fields(k)[0].llvm
    g.state, g.cell = g.advance(packed, HEADER_BYTES), None
    return Value(g, nb.int64, g.load_word(I64, g.advance(packed, getattr(_bindings.CallHeader, field).offset), 8))


@cache
def _member(name: str, value: Type, kept: Type | None) -> Any:
    kinds = {"index": types.INT64, "value": value, "kept": kept or types.INT64}
    parameters, result = SIGNATURES.get(name) or STORAGE[name][1:]

    def member(g: LlvmEmitter, k: Value, *given: Value) -> Value | None:
        scratch = g.builder.inttoptr(_header(g, k, "temp_storage").llvm, BYTES)
        pairs = zip(given, parameters, strict=False)
        arguments = [g.convert(argument, kinds[kind]) if kind in kinds else argument for argument, kind in pairs]
        if name in STORAGE:
            returned = STORAGE[name][0](g, value, scratch, *arguments)
        else:
            returned = getattr(g.unit.kernel, name)(g, *arguments)
        return result and g.cast(g.constant(returned), member.returns)  # type: ignore[attr-defined, return-value]

    others = {"buffer": nb.UniTuple(nb.voidptr, len([*types.scalars(value)])), "integers": nb.voidptr, None: nb.none}
    staged(member).returns = to_numba(kinds[result]) if result in kinds else others[result]  # type: ignore[attr-defined]
    return member


def _slot(g: LlvmEmitter, value: Type, scratch: Any, slot: Value, part: int = 8) -> Any:
    return g.advance(scratch, slot * slot_bytes(value) + part)


def _note(g: LlvmEmitter, value: Type, scratch: Any, slot: Value, number: Value) -> None:
    g.write(types.INT64, _slot(g, value, scratch, slot, 0), 1, number)


def _noted(g: LlvmEmitter, value: Type, scratch: Any, slot: Value) -> Value:
    return g.read(types.INT64, _slot(g, value, scratch, slot, 0), 1)


def _lowest_bit(g: LlvmEmitter, value: Type, scratch: Any, bits: Value) -> Value:
    return Value(g, nb.int64, g.builder.cttz(bits.llvm, cgutils.true_bit))


def _save(g: LlvmEmitter, value: Type, scratch: Any, slot: Value, item: Value) -> None:
    memory.write_words(g, value, _slot(g, value, scratch, slot), item, 1)


def _saved(g: LlvmEmitter, value: Type, scratch: Any, slot: Value) -> Value:
    return memory.read_words(g, value, _slot(g, value, scratch, slot), 1)


def _stash(g: LlvmEmitter, value: Type, scratch: Any, slot: Value, kept: Value) -> None:
    """It may take several slots."""
    memory.write_words(g, g.unit.kernel.kept or types.INT64, _slot(g, value, scratch, slot, 0), kept, 1)


def _stashed(g: LlvmEmitter, value: Type, scratch: Any, slot: Value) -> Value:
    return memory.read_words(g, g.unit.kernel.kept or types.INT64, _slot(g, value, scratch, slot, 0), 1)


def _buffer(g: LlvmEmitter, value: Type, scratch: Any, length: Value) -> Value:
    """On the stack, with one array for each number of a value, which is what vectorises."""
    arrays = []
    for scalar in types.scalars(value):
        array = cgutils.alloca_once(g.builder, I8, size=length.type.literal_value * scalar.size)
        array.align = 64
        arrays.append(Value(g, nb.voidptr, g.builder.bitcast(array, BYTES)))
    return g.compound(arrays)


def _integers(g: LlvmEmitter, value: Type, scratch: Any, length: Value) -> Value:
    return g.fields(_buffer(g, types.INT64, scratch, length))[0]


def _places(g: LlvmEmitter, value: Type, buffer: Value, slot: Value) -> Iterator[Any]:
    return (
        g.advance(array.llvm, slot * s.size) for array, s in zip(g.fields(buffer), types.scalars(value), strict=True)
    )


def _get(g: LlvmEmitter, value: Type, scratch: Any, buffer: Value, slot: Value) -> Value:
    places = _places(g, value, buffer, slot)
    return g.assemble(value, lambda scalar: g.read(scalar, next(places), 8))


def _put(g: LlvmEmitter, value: Type, scratch: Any, buffer: Value, slot: Value, item: Value) -> None:
    for scalar, place, number in zip(
        types.scalars(value), _places(g, value, buffer, slot), g.scalars(item), strict=True
    ):
        g.write(scalar, place, 8, number)


STORAGE: dict[str, Any] = {
    "save": (_save, ("index", "value"), None),
    "saved": (_saved, ("index",), "value"),
    "stash": (_stash, ("index", "kept"), None),
    "stashed": (_stashed, ("index",), "kept"),
    "note": (_note, ("index", "index"), None),
    "noted": (_noted, ("index",), "index"),
    "tally": (lambda g, _, scratch, i: g.read(types.UINT32, g.advance(scratch, i * 4), 1), ("index",), "index"),
    "set_tally": (
        lambda g, _, scratch, i, n: g.write(types.UINT32, g.advance(scratch, i * 4), 1, n),
        ("index", "index"),
        None,
    ),
    "lowest_bit": (_lowest_bit, ("index",), "index"),
    "integers": (_integers, ("length",), "integers"),
    "integer": (
        lambda g, _, __, array, i: g.read(types.INT64, g.advance(array.llvm, i * 8), 8),
        ("integers", "index"),
        "index",
    ),
    "set_integer": (
        lambda g, _, __, array, i, n: g.write(types.INT64, g.advance(array.llvm, i * 8), 8, n),
        ("integers", "index", "index"),
        None,
    ),
    "buffer": (_buffer, ("length",), "buffer"),
    "get": (_get, ("buffer", "index"), "value"),
    "put": (_put, ("buffer", "index", "value"), None),
    "nothing": (lambda g, value, scratch: g.zero(value), (), "value"),
}
