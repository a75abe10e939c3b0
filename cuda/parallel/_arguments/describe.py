"""Step one of a call: split each argument into a description, lengths and run-time values.

The descriptions of a call select what was prepared for it, the lengths size that, and the values (addresses and
numbers) are packed into it. This code runs on every call, so it is terse.
"""

import enum
import functools
import sys
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType, NoneType
from typing import Any

import numpy as np

from .._core import types
from .._core.builtins import UNCOMPILED
from .._ir import Description, Fixed, Group, Number, counted, module, refused
from .._ir.atomics import atomic_add
from .._ir.storage import HostValue
from . import code as bytecode
from . import foreign, libraries
from .code import BARE, Paths
from .values import Reader, Values

MOST_VALUES = 1024
# Their attributes and functions are taken to be constant, and Numba or our compiler knows what they mean.
LIBRARIES = frozenset(("builtins", "math", "cmath", "operator", "_operator", "numpy", "numba", "ml_dtypes"))

_NOT_THE_USERS = LIBRARIES | UNCOMPILED
_NUMPY_UFUNCS = {value for value in vars(np).values() if isinstance(value, np.ufunc)}

_INT, _BIG_INT = (Number, types.WEAK_INT, "q"), (Number, types.WEAK_UINT, "Q")
_FLOAT, _BOOL = (Number, types.WEAK_FLOAT, "d"), (Number, types.BOOL, "?")
_COMPLEX = (Number, types.WEAK_COMPLEX, "16s")


def _read_int(number: int, values: Values) -> Description:
    values.append(number)
    return _INT if number < 1 << 63 else _BIG_INT


def _read_float(number: float, values: Values) -> Description:
    values.append(number)
    return _FLOAT


def _read_bool(number: bool, values: Values) -> Description:
    values.append(number)
    return _BOOL


def _read_complex(number: complex, values: Values) -> Description:
    values.append(np.complex128(number).tobytes())
    return _COMPLEX


def _read_numpy_scalar(scalar: np.generic, values: Values) -> Description:
    values.append(scalar.tobytes())
    return Number, scalar.dtype


def _read_tuple(items: tuple[Any, ...], values: Values) -> Description:
    if names := getattr(items, "_fields", ()):
        return Group, "named", names, type(items), *[READERS[type(item)](item, values) for item in items]
    return Group, "tuple", (), None, *[READERS[type(item)](item, values) for item in items]


def _read_function(function: Any, values: Values, depth: int = 0) -> Description:
    code = bytecode.known.get(id(function.__code__)) or bytecode.analyse(function.__code__)
    names = code.captures
    if not (names or function.__defaults__ or function.__kwdefaults__) and function is not atomic_add:
        return Group, "function", names, code
    if is_library(function, _NOT_THE_USERS):
        return _read_constant(function, values)
    captured = []
    scope = function.__globals__
    for name, paths in code.globals:
        value = scope[name] if name in scope else function.__builtins__.get(name, _UNDEFINED)
        captured.append(_read_captured(value, values, paths, depth))
    for (_, paths), cell in zip(code.cells, function.__closure__ or ()):  # noqa: B905 (strict= is slow)
        try:
            value = cell.cell_contents
        except ValueError:
            value = _UNDEFINED
        captured.append(_read_captured(value, values, paths, depth))
    if function.__defaults__ or function.__kwdefaults__:
        positional = code.code.co_varnames[: code.code.co_argcount]
        defaults = dict(zip(reversed(positional), reversed(function.__defaults__ or ()), strict=False))
        for name, value in (defaults | (function.__kwdefaults__ or {})).items():
            names += (name + "=",)
            captured.append(_read_captured(value, values, code.locals.get(name, {}), depth))
    return Group, "function", names, code, *captured


def _read_partial(partial: functools.partial[Any], values: Values, depth: int = 0) -> Description:
    parts = [partial.func, *partial.args, *partial.keywords.values()]
    names = ("",) * (1 + len(partial.args)) + tuple(partial.keywords)
    return Group, "partial", names, None, *[_read_captured(part, values, {}, depth) for part in parts]


def _read_method(method: Any, values: Values, depth: int = 0) -> Description:
    function = _read_captured(method.__func__, values, {}, depth)
    code = getattr(method.__func__, "__code__", None)
    paths = bytecode.analyse(code).locals.get(code.co_varnames[0], {}) if code and code.co_argcount else {}
    return Group, "partial", ("", ""), None, function, _read_object(method.__self__, values, paths, depth + 1)


def _read_callable(instance: Any, values: Values, depth: int = 0) -> Description:
    """A function that Numba has decorated, or an object with `__call__`."""
    if _is_jitted(instance):
        return _read_jitted(instance, values, depth)
    if type(instance).__name__ == "ufunc":
        return _read_ufunc(instance, values)
    if is_library(instance, _NOT_THE_USERS) or not isinstance(instance.__call__, MethodType):
        return _read_constant(instance, values)
    return _read_method(instance.__call__, values, depth)


def _is_jitted(instance: Any) -> bool:
    return isinstance(getattr(instance, "py_func", None), FunctionType)


def _read_jitted(jitted: Any, values: Values, depth: int) -> Description:
    description = _read_function(jitted.py_func, values, depth)
    if description[0] is not Group:
        return description
    # Numba compiles no more once it has been given signatures.
    overloads = () if getattr(jitted, "_can_compile", True) else jitted.overloads.values()
    declarations = tuple(overload.signature for overload in overloads), tuple(getattr(jitted, "locals", {}).items())
    return *description[:3], bytecode.declared(description[3], *declarations), *description[4:]


def _read_ufunc(ufunc: Any, values: Values) -> Description:
    """One that a user made may have any name, so only a library's own stands for NumPy's."""
    if ufunc in _NUMPY_UFUNCS:
        return Fixed, ufunc
    name = ufunc.__name__
    for home in ("cupy", "jax.numpy", "scipy.special"):
        if getattr(sys.modules.get(home), name, None) is ufunc and isinstance(getattr(np, name, None), np.ufunc):
            return Fixed, getattr(np, name)
    return refused, f"is the ufunc `{name}`, which is not one of NumPy's: pass the Python function that it stands for"


def _read_constant(value: Any, values: Values) -> Description:
    return Fixed, value


def _read_other(value: Any, values: Values) -> Description:
    return foreign.read_by_protocol(value, values) or (
        refused,
        f"is a {type(value).__name__}, not an array or a number",
    )


def _read_iterator(iterator: Any, values: Values) -> Description:
    return iterator._describe(values)  # type: ignore[no-any-return]


def is_library(value: Any, packages: frozenset[str] = LIBRARIES) -> bool:
    home = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None) or ""
    if isinstance(value, FunctionType):  # `functools.wraps` copies the module's name
        home = value.__globals__.get("__name__") or ""
    return home.partition(".")[0] in packages or home.startswith("cuda.parallel.")


def _read_captured(value: Any, values: Values, paths: Paths, depth: int) -> Description:
    """Reads what an operator refers to by name. `paths` are the attributes that it goes on to read."""
    reader = READERS[type(value)]
    if reader is _read_int and value == 1 << 64:  # the modulus of hashes
        return Fixed, value
    if reader in _PLAIN:
        return reader(value, values)
    if value is _UNDEFINED:
        return refused, "is not defined"
    if isinstance(value, ModuleType) and is_library(value):
        return module, value.__name__
    if depth > types.MOST_NESTING or len(values) > MOST_VALUES:
        return refused, "is recursive, or refers to too many other functions and values"
    values.append(b"")  # takes no room in the state, but counts towards the limit
    return counted, _read_composite(value, values, paths, depth + 1, reader)


def _read_composite(value: Any, values: Values, paths: Paths, depth: int, reader: Any) -> Description:
    if isinstance(value, tuple | list) and not hasattr(value, "_fields"):
        if len(value) > MOST_VALUES:
            return refused, f"is a {type(value).__name__} of {len(value)} items: capture an array instead"
        return Group, "tuple", (), None, *[_read_captured(item, values, {}, depth) for item in value]
    if isinstance(value, tuple):
        return Group, "named", value._fields, type(value), *[_read_captured(item, values, {}, depth) for item in value]  # type: ignore[attr-defined]
    if isinstance(value, dict) and all(type(key) is str for key in value):
        return (
            Group,
            "dict",
            tuple(value),
            None,
            *[_read_captured(item, values, {}, depth) for item in value.values()],
        )
    if isinstance(value, enum.Enum) and (BARE in paths or not paths):
        return Fixed, value
    if reader is _read_other:
        return foreign.read_by_protocol(value, values) or _read_object(value, values, paths, depth)
    if paths and BARE not in paths and reader in (_read_callable, _read_class) and not is_library(value):
        return _read_object(value, values, paths, depth)
    if reader is _read_callable and not (
        is_library(value, _NOT_THE_USERS) or _is_jitted(value) or type(value).__name__ == "ufunc"
    ):
        return _read_object(value, values, paths | {BARE: {}, "__call__": {}}, depth)
    if reader in (_read_function, _read_partial, _read_method, _read_callable, _read_class):
        return reader(value, values, depth)  # type: ignore[no-any-return]
    return reader(value, values)  # type: ignore[no-any-return]


class _Held(bytes):
    """Takes no room in the state, and keeps alive what a property may have made just for us."""

    attributes: dict[str, Any]


def _read_object(value: Any, values: Values, paths: Paths, depth: int) -> Description:
    """A module or an instance becomes a record of the attributes in use: all of them, if it is passed on whole."""
    if not paths or BARE in paths:
        own = getattr(value, "__dict__", None) or getattr(value, "__slots__", ())
        own = [*own, *(name for name, field in vars(type(value)).items() if not hasattr(field, "__get__"))]
        paths = {name: {} for name in own if not name.startswith(("__", "_abc"))} | paths
    names = tuple(name for name in paths if name != BARE)
    if type(value).__module__ == "builtins" and not isinstance(value, ModuleType | type):
        return refused, f"is a {type(value).__name__}, which an operator cannot use"
    values.append(held := _Held())
    held.attributes = {name: getattr(value, name, _UNDEFINED) for name in names}
    fields = [_read_captured(attribute, values, paths[name], depth) for name, attribute in held.attributes.items()]
    return counted, (Group, "object", names, None, *fields)


def _read_class(cls: Any, values: Values, depth: int = 0) -> Description:
    if not (issubclass(cls, tuple) and hasattr(cls, "_fields")):
        return Fixed, cls
    defaults = getattr(cls, "_field_defaults", {})
    return (
        Group,
        "class",
        tuple(defaults),
        cls,
        *[_read_captured(item, values, {}, depth) for item in defaults.values()],
    )


class _Readers(dict[type, Reader]):
    def __missing__(self, cls: type) -> Reader:
        reader = next((reader for base, reader in _BY_BASE if issubclass(cls, base)), None)
        if reader is None and (reader := libraries.reader_for(cls)):
            _PLAIN.add(reader)
        if reader is None:
            is_callable = any("__call__" in vars(base) for base in cls.__mro__)
            reader = _read_iterator if hasattr(cls, "_describe") else _read_callable if is_callable else _read_other
        if len(self) >= 1024:  # a program may make classes without end
            self.clear()
        self[cls] = reader
        return reader


_UNDEFINED = object()
_BY_BASE: list[tuple[Any, Reader]] = [
    ((str, NoneType, np.dtype, BuiltinFunctionType), _read_constant),
    (np.ufunc, _read_ufunc),
    (np.generic, _read_numpy_scalar),
    (bool, _read_bool),
    (int, _read_int),
    (float, _read_float),
    (complex, _read_complex),
    (tuple, _read_tuple),
    (FunctionType, _read_function),
    (functools.partial, _read_partial),
    (MethodType, _read_method),
    (type, _read_class),
]
_PLAIN: set[Reader] = {
    _read_constant,
    _read_ufunc,
    _read_numpy_scalar,
    _read_bool,
    _read_int,
    _read_float,
    _read_complex,
}
READERS = _Readers()


def describe(value: Any, values: Values) -> Description:
    return READERS[type(value)](value, values)


def describe_init(init: Any, values: Values) -> Description:
    """A small NumPy array travels by value, so that it can go with arrays on a GPU."""
    if type(init) is np.ndarray and init.size == 1:
        values.append(init.tobytes())
        return HostValue, init.dtype, init.shape
    if type(init) is np.ndarray and init.nbytes <= types.MOST_VALUE_BYTES:
        values.append(init.tobytes())
        return HostValue, init.dtype, (), describe(init, values)
    if isinstance(init, tuple) and not hasattr(init, "_fields"):
        return Group, "tuple", (), None, *[describe_init(field, values) for field in init]
    return READERS[type(init)](init, values)
