"""Values to and from bytes: as users store them, and as the words that kernels hold."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from .._core import types
from .._core.types import FLOAT32, FLOAT64, SCALARS, Compound, Scalar, Type
from .numba_types import to_numba

if TYPE_CHECKING:
    from .._ir import Value
    from .emitter import LlvmEmitter

UINT32 = SCALARS["uint32"]


def _unsigned(size: int) -> Scalar:
    return SCALARS[f"uint{8 * size}"]


def _real_part(scalar: Scalar) -> Scalar:
    return (FLOAT32 if scalar.size == 8 else FLOAT64)._replace(swapped=scalar.swapped)


def _wrap(g: LlvmEmitter, scalar: Scalar, word: Any) -> Value:
    return g._value(to_numba(scalar), lambda: word)


def _complex(g: LlvmEmitter, scalar: Scalar, real: Value, imaginary: Value) -> Value:
    return _wrap(g, scalar, cgutils.make_anonymous_struct(g.builder, [real.llvm, imaginary.llvm]))


def parts_of_complex(g: LlvmEmitter, value: Value, scalar: Scalar) -> list[Value]:
    return [_wrap(g, _real_part(scalar), g.builder and g.builder.extract_value(value.llvm, i)) for i in (0, 1)]


def _swap(g: LlvmEmitter, word: Any) -> Any:
    size, result = word.type.width // 8, word.type(0)
    for i in range(size):
        byte = g.builder.and_(g.builder.lshr(word, word.type(8 * i)), word.type(255))
        result = g.builder.or_(result, g.builder.shl(byte, word.type(8 * (size - 1 - i))))
    return result


def read(g: LlvmEmitter, stored: Type, address: Any, align: int) -> Value:
    if not g.builder:
        return g._value(to_numba(stored), lambda: None)
    if isinstance(stored, Compound):
        places = zip(stored.fields, stored.offsets, strict=True)
        fields = [read(g, field, g.advance(address, at), math.gcd(align, at)) for field, at in places]
        return g.compound(fields, stored.form, stored.names, stored.tag)
    if stored.kind == "c":
        part = _real_part(stored)
        return _complex(g, stored, *(read(g, part, g.advance(address, at), align) for at in (0, part.size)))
    if stored in (FLOAT32, FLOAT64):
        return _wrap(
            g, stored, g.load_word(g.context.get_value_type(to_numba(stored)), address, min(align, stored.size))
        )
    word = g.load_word(ir.IntType(8 * stored.size), address, min(align, stored.size))
    bits = _wrap(g, _unsigned(stored.size), _swap(g, word) if stored.swapped else word)
    if stored.is_half:
        return _widen(g, bits, stored)
    return bits.differs(0) if stored.kind == "b" else g.reinterpret(bits, stored)


def _widen(g: LlvmEmitter, bits: Value, stored: Scalar) -> Value:
    if stored.name == "float16":
        return _wrap(g, stored, g.backend.widen_half(g.builder, bits.llvm))
    return g.reinterpret(g.convert(bits << 16, UINT32), stored)


def rounded(g: LlvmEmitter, value: Value, scalar: Scalar) -> Value:
    """What a number would be after it was stored as a type, and loaded again."""
    if not (g.builder and scalar.is_half):
        return g.convert(value, scalar)
    return _widen(g, _to_bits(g, value, scalar), scalar)


def _round_to_odd(wide: Any) -> Any:
    """Float64 to float32 such that rounding again, to 16 bits, gives what rounding once would."""
    near = np.float32(wide)
    bits = np.float32(near).view(np.uint32)
    if np.float64(near) != wide and near == near:
        bits = np.uint32(bits - (abs(np.float64(near)) > abs(wide))) | np.uint32(1)
    return np.uint32(bits).view(np.float32)


def _to_bits(g: LlvmEmitter, value: Value, stored: Scalar) -> Value:
    if not stored.is_half:
        value = g.convert(value, stored)
        return g.convert(value, types.UINT8) if stored.kind == "b" else g.reinterpret(value, _unsigned(stored.size))
    if g.type_of(value) != FLOAT32:
        value = g.call(_round_to_odd, g.convert(value, FLOAT64))
    if stored.name == "float16":
        return _wrap(g, _unsigned(2), g.backend.narrow_half(g.builder, value.llvm))
    bits = g.reinterpret(value, UINT32)
    rounded = g.convert(bits + 0x7FFF + (bits >> 16 & 1), UINT32) >> 16  # to nearest, ties to even
    return g.convert(g.select(value.differs(value), 0x7FC0, rounded), _unsigned(2))


def write(g: LlvmEmitter, stored: Type, address: Any, align: int, value: Value) -> None:
    if isinstance(stored, Compound):
        for field, at, part in zip(stored.fields, stored.offsets, g.fields(value), strict=True):
            write(g, field, g.advance(address, at), math.gcd(align, at), part)
    elif stored.kind == "c":
        real = _real_part(stored)
        for at, part in zip((0, real.size), parts_of_complex(g, g.convert(value, stored), stored), strict=True):
            write(g, real, g.advance(address, at), align, part)
    elif stored in (FLOAT32, FLOAT64):
        g.store_word(g.convert(value, stored).llvm, address, min(align, stored.size))
    else:
        word = _to_bits(g, value, stored).llvm
        g.store_word(_swap(g, word) if stored.swapped else word, address, min(align, stored.size))


def _as_words(type_: Type) -> Type:
    """A layout with all 64-bit words first. Narrow integers widen to 32 bits, so that kernels see no bytes."""
    ends = {8: 0, 4: 8 * types.word_counts(type_)[0]}
    fields, offsets = [], []
    for scalar in types.scalars(type_):
        fields.append(scalar if scalar.size >= 4 else SCALARS["int32" if scalar.kind == "i" else "uint32"])
        offsets.append(ends[width := types.alignment(fields[-1])])
        ends[width] += fields[-1].size
    return Compound("tuple", tuple(fields), offsets=tuple(offsets))


def _word_alignment(type_: Type, most: int) -> int:
    return min(most, 8 if types.word_counts(type_)[0] else 4)


def read_words(g: LlvmEmitter, type_: Type, address: Any, align: int = 8) -> Value:
    words = iter(g.fields(read(g, _as_words(type_), address, _word_alignment(type_, align))))
    return g.assemble(type_, lambda _: next(words))


def write_words(g: LlvmEmitter, type_: Type, address: Any, value: Value, align: int = 8) -> None:
    write(
        g,
        _as_words(type_),
        address,
        _word_alignment(type_, align),
        g.compound(list(g.scalars(g.convert(value, type_)))),
    )


def table(g: LlvmEmitter, type_: Any, address: Any, shape: list[Value], strides: list[Value]) -> Value:
    """A Numba array. `type_` is one of those, or our Table."""
    numba_type = to_numba(type_) if isinstance(type_, types.Table) else type_

    def emit() -> Any:
        array = g.context.make_array(numba_type)(g.context, g.builder)
        item_size = g.context.get_abi_sizeof(array.data.type.pointee)
        g.context.populate_array(
            array,
            data=g.builder.bitcast(address, array.data.type),
            shape=[extent.llvm for extent in shape],
            strides=[stride.llvm for stride in strides],
            itemsize=g.integer(item_size).llvm,
            meminfo=None,
        )
        return array._getvalue()

    return g._value(numba_type, emit)
