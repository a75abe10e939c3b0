"""The types of items, accumulators and captured values. Their reprs are parts of cache keys."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

MOST_VALUE_BYTES = 512
MOST_NESTING = 32
CALLABLES = ("function", "partial", "class", "raw")


class Scalar(NamedTuple):
    name: str
    kind: str  # one of "biufc", as in NumPy
    size: int
    swapped: bool = False
    widened_from: str = ""  # the 16-bit float that an item was, which decides how it compares with Python's numbers

    @property
    def fields(self) -> tuple[Type, ...]:
        return ()

    @property
    def weak(self) -> bool:
        return self.name in ("int", "uint", "float", "complex")

    @property
    def is_half(self) -> bool:
        """float16 or bfloat16."""
        return (self.kind, self.size) == ("f", 2)

    def __str__(self) -> str:
        return f"Python {self.name}" if self.weak else self.name


class Compound(NamedTuple):
    """A tuple, a named tuple, a record or one axis of a sub-array; or a function, with what it has captured."""

    form: str  # "tuple", "named", "record", "array"; or, if captured, "object", "dict", or one of CALLABLES
    fields: tuple[Type, ...]
    names: tuple[str, ...] = ()
    tag: Any = None  # a function's Code, or a named tuple's NamedClass
    offsets: tuple[int, ...] = ()  # the layout in memory, where there is one
    size: int = 0

    @property
    def kind(self) -> str:
        return "V"

    def __str__(self) -> str:
        if self.form == "array":
            return f"{next(scalars(self))}{list(array_shape(self))}" if len(set(scalars(self))) == 1 else "array"
        if self.form in CALLABLES:
            return "function"
        labels = [f"{name}: " for name in self.names] or [""] * len(self.fields)
        return "(" + ", ".join(f"{label}{field}" for label, field in zip(labels, self.fields, strict=True)) + ")"


class NamedClass(NamedTuple):
    """All that compiled code depends on of a named tuple's class. Each call knows the class itself."""

    name: str
    fields: tuple[str, ...]
    methods: tuple[str, ...]  # the special methods and the fields that it gives a meaning of its own
    number: int = 0  # among the classes of one call that agree in all that

    @classmethod
    def of(cls, named: Any) -> NamedClass:
        own = {
            name
            for base in named.__mro__[:-1]
            for name, value in vars(base).items()
            if base is not tuple and (name in named._fields or (name.startswith("__") and callable(value)))
            if "_fields" not in vars(base) or name not in ("__new__", *named._fields)
        }
        return cls(named.__qualname__, named._fields, tuple(sorted(own)))


def own_method(tag: Any, methods: Sequence[str]) -> str | None:
    """Why a named tuple cannot be used where Python would call one of these."""
    method = next((method for method in methods if isinstance(tag, NamedClass) and method in tag.methods), None)
    return method and f"{tag.name.rpartition('.')[2]}.{method} is not compiled: call a plain function instead"


def refuse_own_methods(type_: Type | None, *methods: str) -> None:
    if isinstance(type_, Compound):
        if reason := own_method(type_.tag, methods):
            raise TypeError(reason)
        for field in type_.fields:
            refuse_own_methods(field, *methods)


class Table(NamedTuple):
    """An array that an operator has captured."""

    item: Type
    ndim: int
    align: int
    slot: int = 0  # among the call's values, if `atomic_add` may change it


class Unusable(str):
    """Stands for a captured object that an operator cannot use, and says why."""


class Constant(NamedTuple):
    """Something fixed when code is compiled, such as `math.exp` or a string."""

    name: str
    value: Any

    @classmethod
    def of(cls, value: Any) -> Constant:
        """Its name is the same in every process, and different wherever the compiled code would be."""
        if not hasattr(value, "__name__"):
            return cls(f"{type(value).__name__} {value!r}", value)
        name = f"{getattr(value, '__module__', '')}.{getattr(value, '__qualname__', value.__name__)}"
        return cls(name + repr(value.__mro__) if isinstance(value, type) else name, value)

    def __repr__(self) -> str:
        return self.name


Type = Scalar | Compound  # among what a function has captured, a field may also be a Table or a Constant

_NUMPY_NAMES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 complex64 complex128"
SCALARS = {name: Scalar(name, np.dtype(name).kind, np.dtype(name).itemsize) for name in _NUMPY_NAMES.split()}
SCALARS["bfloat16"] = Scalar("bfloat16", "f", 2)
BOOL, UINT8, INT32, UINT32, INT64, UINT64 = (SCALARS[name] for name in "bool uint8 int32 uint32 int64 uint64".split())
FLOAT32, FLOAT64 = SCALARS["float32"], SCALARS["float64"]
WEAK_INT, WEAK_FLOAT, WEAK_COMPLEX = Scalar("int", "i", 8), Scalar("float", "f", 8), Scalar("complex", "c", 16)
WEAK_UINT = Scalar("uint", "u", 8)  # a Python integer of 2**63 or more
RANK = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}


@lru_cache(256)
def plain_class(names: tuple[str, ...]) -> Any:
    """For fields that have names but no class, as those of Awkward's records."""
    return collections.namedtuple("Result", names)  # type: ignore[misc]


@lru_cache(256)
def from_dtype(dtype: np.dtype[Any]) -> Type:
    """Raises TypeError for a dtype that has no place in a kernel."""
    if dtype.names or dtype.subdtype:
        if dtype.itemsize > 1 << 16:
            raise TypeError(f"an item of {dtype.itemsize} bytes is too large")
        if dtype.itemsize == 0:
            raise TypeError(f"dtype {dtype} is empty")
        if dtype.subdtype:
            return array_of(from_dtype(dtype.subdtype[0]), dtype.subdtype[1])
        assert dtype.names and dtype.fields
        fields, offsets = zip(*(dtype.fields[name][:2] for name in dtype.names), strict=True)
        return Compound("record", tuple(map(from_dtype, fields)), dtype.names, None, offsets, dtype.itemsize)
    if dtype.name not in SCALARS:
        raise TypeError(f"dtype {dtype} is not supported: expected bool, integers, floats, complex or records of them")
    return SCALARS[dtype.name]._replace(swapped=not dtype.isnative)


@lru_cache(256, typed=True)
def from_any_dtype(dtype: Any) -> Type:
    """Reads a dtype of NumPy or PyTorch, or a tuple of them."""
    if (
        isinstance(dtype, tuple)
        and dtype
        and not isinstance(dtype[-1], int)
        and np.asarray(dtype[-1]).dtype.kind != "i"
    ):
        return Compound("tuple", tuple(map(from_any_dtype, dtype)))
    if type(dtype).__module__ == "torch":
        dtype = str(dtype).removeprefix("torch.")
    return SCALARS[dtype] if isinstance(dtype, str) and dtype in SCALARS else from_dtype(np.dtype(dtype))


@lru_cache(256)
def to_dtype(type_: Type) -> np.dtype[Any]:
    if type_ == SCALARS["bfloat16"]:
        import ml_dtypes

        return np.dtype(ml_dtypes.bfloat16)
    if isinstance(type_, Scalar):
        return np.dtype(type_.name).newbyteorder("S") if type_.swapped else np.dtype(type_.name)
    if type_.form == "array":
        return np.dtype((to_dtype(array_item(type_)), array_shape(type_)))
    names = type_.names or tuple(f"f{i}" for i in range(len(type_.fields)))
    layout: Any = {"offsets": type_.offsets, "itemsize": type_.size} if type_.offsets else {"aligned": True}
    return np.dtype({"names": names, "formats": [to_dtype(field) for field in type_.fields], **layout})


def array_of(item: Type, shape: Sequence[int]) -> Type:
    for extent in reversed(shape):
        offsets = tuple(i * item.size for i in range(extent))
        item = Compound("array", (item,) * extent, (), None, offsets, extent * item.size)
    return item


def array_shape(type_: Type) -> tuple[int, ...]:
    is_array = isinstance(type_, Compound) and type_.form == "array"
    return (len(type_.fields), *array_shape(type_.fields[0])) if is_array else ()


def array_item(type_: Type) -> Type:
    return array_item(type_.fields[0]) if array_shape(type_) else type_


def tuple_shape(type_: Type) -> tuple[int, ...]:
    """The shape of the array that a value would fill, whether it is a sub-array or nested tuples."""
    if isinstance(type_, Scalar) or type_.form == "record":
        return ()
    inner = {tuple_shape(field) for field in type_.fields}
    return (len(type_.fields), *inner.pop()) if len(inner) == 1 else ()


def scalars(type_: Any) -> Iterator[Scalar]:
    if isinstance(type_, Compound):
        for field in type_.fields:
            yield from scalars(field)
    else:
        yield type_


def as_scalar(type_: Type) -> Scalar:
    """A type that is known to be one number's."""
    assert isinstance(type_, Scalar)
    return type_


def with_fields(type_: Compound, fields: Sequence[Type]) -> Compound:
    """The layout in memory survives only if the fields do."""
    return type_ if tuple(fields) == type_.fields else Compound(type_.form, tuple(fields), type_.names, type_.tag)


def unpacked(type_: Type) -> Type:
    """Without a layout in memory."""
    if isinstance(type_, Scalar):
        return type_
    return Compound(type_.form, tuple(map(unpacked, type_.fields)), type_.names)


def map_scalars(function: Callable[[Scalar], Type], type_: Type) -> Type:
    if isinstance(type_, Compound):
        return with_fields(type_, [map_scalars(function, field) for field in type_.fields])
    return function(type_) if isinstance(type_, Scalar) else type_


def native(type_: Type) -> Type:
    return map_scalars(lambda scalar: scalar._replace(swapped=False), type_)


@lru_cache(256)
def loaded(type_: Type) -> Type:
    """What an operator sees of a stored type: the native byte order, and 16-bit floats widened."""
    widen = lambda s: FLOAT32._replace(widened_from=s.name) if s.is_half else s
    return map_scalars(widen, native(type_))


@lru_cache(256)
def strong(type_: Type) -> Type:
    """As a plain type, which says nothing of where a number came from."""
    return map_scalars(lambda s: SCALARS[f"{s.name}{8 * s.size}"] if s.weak else s._replace(widened_from=""), type_)


def within_32_bits(type_: Type, is_unsigned: bool = False) -> Type:
    """`is_unsigned` makes uint32 of int64 too, as arithmetic on uint32 stays in JAX."""
    halves = {"int64": "uint32" if is_unsigned else "int32", "uint64": "uint32", "float64": "float32"}
    return map_scalars(lambda s: SCALARS[(halves | {"complex128": "complex64"}).get(s.name, s.name)], type_)


@lru_cache(256)
def alignment(type_: Type) -> int:
    return max((scalar.size // 2 if scalar.kind == "c" else scalar.size for scalar in scalars(type_)), default=1)


@lru_cache(256)
def has_gaps(type_: Type) -> bool:
    return bool(sum(scalar.size for scalar in scalars(type_)) != type_.size)


@lru_cache(256)
def word_counts(type_: Type) -> tuple[int, int]:
    """How many 64-bit and 32-bit words a kernel holds a value in. Each real number has a word to itself."""
    counts = [0, 0]
    for scalar in scalars(type_):
        counts[alignment(scalar) < 8] += 2 if scalar.kind == "c" else 1
    return counts[0], counts[1]


def has_floats(type_: Type) -> bool:
    return any(scalar.kind in "fc" for scalar in scalars(type_))


def whole_numbers(scalar: Scalar) -> tuple[int, int]:
    """The least and the greatest of the unbroken run of integers that a type holds."""
    if scalar.kind in "iu":
        return int(np.iinfo(scalar.name).min), int(np.iinfo(scalar.name).max)
    if scalar.kind == "b":
        return 0, 1
    digits = {"bfloat16": 8, "float16": 11, "float32": 24, "complex64": 24}.get(scalar.name, 53)
    return -(2**digits), 2**digits


def slot_bytes(type_: Type) -> int:
    wide, narrow = word_counts(type_)
    return 8 * wide + 4 * narrow


@lru_cache(256)
def check_value(type_: Type, what: str) -> None:
    leaves = list(scalars(type_))
    if not leaves or not all(isinstance(leaf, Scalar) for leaf in leaves):
        raise TypeError(f"{what} must be a number or a tuple of numbers, not {type_}")
    if (size := slot_bytes(type_)) > MOST_VALUE_BYTES:
        raise ValueError(f"{what} takes {size} bytes, and the limit is {MOST_VALUE_BYTES}")


def to_json(type_: Type) -> Any:
    if isinstance(type_, Scalar):
        return type_.name
    return [type_.form, [*map(to_json, type_.fields)], type_.names, type_.tag]


def from_json(data: Any) -> Type:
    if isinstance(data, str):
        return {scalar.name: scalar for scalar in (WEAK_INT, WEAK_FLOAT, WEAK_COMPLEX)}.get(data) or SCALARS[data]
    form, fields, names, tag = data
    return Compound(
        form,
        tuple(map(from_json, fields)),
        tuple(names),
        tag and NamedClass(tag[0], tuple(tag[1]), tuple(tag[2]), tag[3]),
    )
