"""Arguments as trees of nodes, built from descriptions when a call is first prepared.

A node knows its shape and type. `bind` fits it to a kernel's index and yields its part of the cache key.
`load` and `store` write its code, for either target, through an Emitter. Arrays are in _storage.py.
"""

from __future__ import annotations

import importlib
import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _promotion
from . import _types as types
from ._layout import Shape, Strided, View, contiguous_strides
from ._types import Compound, Scalar, Type

if TYPE_CHECKING:
    from ._call import Call
    from ._compiler.emitter import Emitter, Value

Description = tuple[Any, ...]


class Node:
    shape: Shape | None = None  # None if endless
    children: tuple[Node, ...] = ()
    type: Type
    key: Any

    def __init__(self, call: Call, name: str) -> None:
        self.call, self.name = call, name

    def bind(self, view: View) -> Any:
        self.key = type(self).__name__, self.fit(view)
        return self.key

    def fit(self, view: View) -> Any:
        """Returns everything that `load` and `store` depend on."""
        return tuple(child.bind(view) for child in self.children)

    def load(self, g: Emitter, index: Value) -> Value:
        raise NotImplementedError

    def store(self, g: Emitter, index: Value, value: Value) -> None:
        raise NotImplementedError

    @property
    def declared(self) -> Type | None:
        """The type in memory, where the node names one."""
        return self.type

    def receive(self, type_: Type) -> None:
        """Makes this node an output for values of a type, or raises."""
        raise TypeError(f"{self.name} cannot be written: expected an array, a tuple of arrays or an output iterator")

    def absorb(self, item: Type) -> None:
        """Lets a plain array take its last axes as one compound item, where they fit."""

    def narrow(self, accumulator: Type) -> None:
        """Tells an initial value which type will hold it."""

    def broadcast(self, shapes: list[Shape | None]) -> Shape | None:
        finite = [shape for shape in shapes if shape is not None]
        try:
            return np.broadcast_shapes(*finite) if len(set(finite)) > 1 else next(iter(finite), None)
        except ValueError:
            raise ValueError(f"the shapes in {self.name} do not broadcast: {', '.join(map(str, finite))}") from None


class Number(Node):
    """A number or a record, passed in the state. Python's own numbers come with the format that packs them."""

    def __init__(self, call: Call, name: str, stored: Any, format_: str = "") -> None:
        super().__init__(call, name)
        self.stored = stored if format_ else stored_type(name, stored)
        self.type = types.loaded(self.stored)
        self.is_python, self.is_python_int = bool(format_), format_ in ("q", "Q")
        self.slot = call.slot(format_ or f"{self.stored.size}s")

    @property
    def declared(self) -> Type:
        return self.type if self.is_python else self.stored

    def absorb(self, item: Type) -> None:
        if self.is_python_int and self.type == types.WEAK_UINT == self.stored:
            self.type = types.WEAK_INT

    def narrow(self, accumulator: Type) -> None:
        # Packing a Python integer as the type that will hold it checks its range for free.
        holders = [types.strong(scalar) for scalar in (*types.scalars(self.type), *types.scalars(accumulator))]
        holders = [scalar for scalar in holders[self.type == types.WEAK_INT :] if scalar.kind in "iu"]
        if self.is_python_int:
            self.stored = min(holders, key=lambda scalar: scalar.size, default=types.FLOAT64)
            self.call.formats[self.slot] = np.dtype(self.stored.name).char.replace("l", "q").replace("L", "Q")

    def fit(self, view: View) -> Any:
        self.at = self.call.offset(self.slot)
        return self.stored, self.type, self.at

    def load(self, g: Emitter, index: Value) -> Value:
        value = g.read(self.stored, g.in_state(self.at), 8)
        return value if self.type == types.WEAK_INT else g.convert(value, self.type)


def stored_type(name: str, dtype: Any) -> Type:
    try:
        return types.from_any_dtype(dtype)
    except TypeError as error:
        raise TypeError(f"{name}: {error}") from None


class Unusable(str):
    """Stands for a captured object that an operator cannot use, and says why."""


class Fixed(Node):
    """A module, a library's function, a class or a string: fixed at compile time."""

    def __init__(self, call: Call, name: str, value: Any) -> None:
        super().__init__(call, name)
        self.type = types.Constant(constant_name(value), value)

    def fit(self, view: View) -> Any:
        return self.type

    def load(self, g: Emitter, index: Value) -> Value:
        return g.constant(self.type.value)


def module(call: Call, name: str, module_name: str) -> Node:
    return Fixed(call, name, importlib.import_module(module_name))


def constant_name(value: Any) -> str:
    """The same in every process, and different wherever the compiled code would be."""
    if not hasattr(value, "__name__"):
        return f"{type(value).__name__} {value!r}"
    name = f"{getattr(value, '__module__', '')}.{getattr(value, '__qualname__', value.__name__)}"
    return name + repr(value.__mro__) if isinstance(value, type) else name


def refused(call: Call, name: str, reason: str) -> Node:
    if not call.capturing:
        raise TypeError(f"{name} {reason}")
    return Fixed(call, name, Unusable(f"{name} {reason}"))


def counted(call: Call, name: str, description: Description) -> Node:
    call.slot("0s")
    return call.build(description, name)


class Group(Node):
    """Its children side by side: a zip of sequences, or a function with the values that it has captured."""

    def __init__(self, call: Call, name: str, form: str, names: tuple[str, ...], tag: Any, *children: Description):
        super().__init__(call, name)
        if isinstance(cls := tag, type):
            tag = types.NamedClass.of(cls)
            while call.classes.setdefault(tag, cls) is not cls:
                tag = tag._replace(number=tag.number + 1)
        self.form, self.names, self.tag = form, names, tag
        was_capturing = call.capturing
        call.capturing |= form in types.CALLABLES
        self.children = tuple(call.build(child, self._label(i, was_capturing)) for i, child in enumerate(children))
        call.capturing = was_capturing

    def _label(self, position: int, within_capture: bool) -> str:
        name = self.names[position].rstrip("=") if self.names else ""
        if self.form == "function":
            return f"the captured `{name}`"
        if within_capture and self.form in ("object", "dict"):
            return f"{self.name.removesuffix('`')}.{name}`"
        return self.name if within_capture or self.form == "partial" else f"{self.name}[{position}]"

    @cached_property
    def shape(self) -> Shape | None:  # type: ignore[override]
        return self.broadcast([child.shape for child in self.children])

    @property
    def type(self) -> Type:  # type: ignore[override]
        return Compound(self.form, tuple(child.type for child in self.children), self.names, self.tag)

    @property
    def declared(self) -> Type:
        return Compound(self.form, tuple(child.declared for child in self.children), self.names, self.tag)

    def absorb(self, item: Type) -> None:
        if isinstance(item, Compound) and len(item.fields) == len(self.children):
            for child, field in zip(self.children, item.fields, strict=True):
                child.absorb(field)
            vars(self).pop("shape", None)

    def narrow(self, accumulator: Type) -> None:
        for child, field in zip(self.children, accumulator.fields, strict=True):
            child.narrow(field)

    def receive(self, type_: Type) -> None:
        if isinstance(type_, Scalar) or len(type_.fields) != len(self.children):
            raise TypeError(f"{self.name} has {len(self.children)} parts, which does not match the result {type_}")
        for child, field in zip(self.children, type_.fields, strict=True):
            child.receive(field)
        vars(self).pop("shape", None)
        if len(shapes := {child.shape for child in self.children} - {None}) > 1:
            raise ValueError(f"the parts of {self.name} differ in shape: {', '.join(map(str, shapes))}")

    def fit(self, view: View) -> Any:
        return self.form, self.names, self.tag, super().fit(view._replace(frame=self.shape or view.frame))

    def load(self, g: Emitter, index: Value) -> Value:
        return g.compound([child.load(g, index) for child in self.children], self.form, self.names, self.tag)

    def store(self, g: Emitter, index: Value, value: Value) -> None:
        for child, field in zip(self.children, g.fields(value), strict=True):
            child.store(g, index, field)


class Position(Node):
    """Each item's own place, in C order."""

    type = types.INT64

    def __init__(self, call: Call, name: str, shape: Shape | None = None, strides: Shape | None = None) -> None:
        super().__init__(call, name)
        self.shape, self.strides = shape, strides

    def fit(self, view: View) -> Any:
        shape = view.frame if self.shape is None else self.shape
        first, axes = view.walk(shape, self.strides or contiguous_strides(shape, 1))
        is_index = not first and [stride for _, stride in axes] in ([], [1])
        self.layout = None if is_index else (self.call.keep(first), Strided.of(self.call, axes))
        return self.layout

    def load(self, g: Emitter, index: Value) -> Value:
        return g.state_integer(self.layout[0]) + self.layout[1].offset(g, index) if self.layout else index


class Wrapper(Node):
    """Has the shape of its first child."""

    def __init__(self, call: Call, name: str, *children: Description | Node) -> None:
        super().__init__(call, name)
        self.children = tuple(child if isinstance(child, Node) else call.build(child, name) for child in children)
        self.inner = self.children[0]

    @property
    def shape(self) -> Shape | None:  # type: ignore[override]
        return self.inner.shape

    @property
    def type(self) -> Type:  # type: ignore[override]
        return self.inner.type

    def load(self, g: Emitter, index: Value) -> Value:
        return self.inner.load(g, index)


def repeated(call: Call, name: str, description: Description) -> Node:
    """One value for every item. A 0-d array is read as a captured one is."""
    was_capturing, call.capturing = call.capturing, True
    node = Wrapper(call, name, description)
    call.capturing = was_capturing
    types.check_value(node.type, f"the value of the ConstantIterator in {name}")
    return node


class Map(Wrapper):
    """A function of each item."""

    @cached_property
    def type(self) -> Type:  # type: ignore[override]
        return self.call.returned(self.children[1], self.inner.type)

    def load(self, g: Emitter, index: Value) -> Value:
        return g.convert(g.call(self.children[1].load(g, index), self.inner.load(g, index)), self.type)


class StarMap(Wrapper):
    """A function of the fields of each item."""

    @cached_property
    def type(self) -> Type:  # type: ignore[override]
        return self.call.returned(self.children[1], *self.inner.type.fields)

    def load(self, g: Emitter, index: Value) -> Value:
        return g.convert(g.call(self.children[1].load(g, index), *g.fields(self.inner.load(g, index))), self.type)


class Output(Node):
    """Can only be written."""

    @property
    def type(self) -> Type:  # type: ignore[override]
        raise TypeError(f"{self.name} is an output iterator, and cannot be read")

    @property
    def declared(self) -> None:
        return None


class Discard(Output):
    def receive(self, type_: Type) -> None:
        pass

    def store(self, g: Emitter, index: Value, value: Value) -> None:
        pass


class StoreMap(Output, Wrapper):
    """Stores a function of each value."""

    def receive(self, type_: Type) -> None:
        self.inner.receive(self.call.returned(self.children[1], type_))

    def store(self, g: Emitter, index: Value, value: Value) -> None:
        self.inner.store(g, index, g.call(self.children[1].load(g, index), value))


class Passing(Wrapper):
    """Has its child's types, to read or to write."""

    @property
    def declared(self) -> Type | None:
        return self.inner.declared

    def absorb(self, item: Type) -> None:
        self.inner.absorb(item)

    def receive(self, type_: Type) -> None:
        self.inner.receive(type_)

    def store(self, g: Emitter, index: Value, value: Value) -> None:
        self.inner.store(g, index, value)


class Exact(Passing):
    """An output where an integer that it cannot hold is a fault."""

    def store(self, g: Emitter, index: Value, value: Value) -> None:
        for number, held in zip(g.scalars(value), types.scalars(self.declared), strict=True):
            if held and g.type_of(number).kind in "iu" and types.strong(g.type_of(number)) != held:
                least, most = types.whole_numbers(held)
                message = f"a result does not fit its {held} output: use a wider one, or in JAX set jax_enable_x64"
                g.check((number >= least) & (number <= most), OverflowError, message)
        self.inner.store(g, index, value)


class Flip(Passing):
    def fit(self, view: View) -> Any:
        if self.shape is None:
            raise ValueError(f"{self.name} reverses an endless iterator: zip it with an array first")
        return super().fit(view._replace(flipped=not view.flipped))


class Gather(Wrapper):
    """The items of one sequence at the positions that another gives."""

    def __init__(self, call: Call, name: str, values: Description | Node, indices: Description | Node) -> None:
        super().__init__(call, name, values, indices)
        self.values, self.inner = self.children
        self.is_output = False

    @property
    def type(self) -> Type:  # type: ignore[override]
        return self.values.type

    @property
    def declared(self) -> Type | None:
        return self.values.declared

    def absorb(self, item: Type) -> None:
        self.values.absorb(item)

    def receive(self, type_: Type) -> None:
        self.values.receive(type_)
        self.is_output = True

    def fit(self, view: View) -> Any:
        if not isinstance(self.inner.type, Scalar) or self.inner.type.kind not in "iu":
            raise TypeError(f"the indices of {self.name} are {self.inner.type}: expected integers")
        shape = (2**62,) if self.values.shape is None else self.values.shape
        if len(shape) != 1:
            raise ValueError(f"{self.name} permutes an array of shape {shape}: use a SubarrayIterator to pick rows")
        self.size_at = self.call.keep(math.prod(shape))
        if self.is_output:  # an output's leaves are written, and the indices must be read
            view = view._replace(leaves=None)
        return self.values.bind(View(self.call, shape, [0], shape)), self.inner.bind(view), self.size_at

    def _position(self, g: Emitter, index: Value) -> Value:
        position = g.convert(self.inner.load(g, index), types.INT64)
        g.check(g.below(position, g.state_integer(self.size_at)), IndexError, "an index is outside the permuted array")
        return position

    def load(self, g: Emitter, index: Value) -> Value:
        return self.values.load(g, self._position(g, index))

    def store(self, g: Emitter, index: Value, value: Value) -> None:
        self.values.store(g, self._position(g, index), value)


def check_fits(output: Node, value: Type) -> None:
    _promotion.check_matches(value, output.declared, output.name)
    _promotion.check_storable(value, output.declared, output.name)
