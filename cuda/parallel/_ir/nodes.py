"""Arguments as trees of nodes, built from descriptions when a call is first prepared.

A node knows its shape and type. `bind` gives a copy that is fitted to one kernel's index, and has its part of the cache
key. That copy's `load` and `store` write code, for any target. Arrays are in storage.py, and iterators in lazy.py.
"""

from __future__ import annotations

import copy
import importlib
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._core import promotion, shapes, types
from .._core.shapes import Shape
from .._core.types import Compound, Scalar, Type
from .atomics import atomic_add
from .emitter import Emitter, Value
from .views import Field, View

Description = tuple[Any, ...]  # hashable: what makes the node, and then its parameters


class Scope:
    """Builds the nodes of one call. They claim the call's values and lengths in the order in which those were read."""

    is_sketch = False  # then the lengths mean nothing

    def __init__(self, name: str, lengths: Iterable[Any]) -> None:
        self.name, self.lengths = name, iter(lengths)
        self.slots = 0
        self.arrays: list[Any] = []
        self.classes: dict[types.NamedClass, Any] = {}  # so that results come back as the user's named tuples
        self.capturing = False
        self._depth = 0

    def build(self, description: Description, name: str) -> Node:
        self._depth += 1
        if self._depth > 4 * types.MOST_NESTING:
            raise ValueError(f"the arguments of {self.name} are nested too deeply")
        node: Node = description[0](self, name, *description[1:])
        self._depth -= 1
        return node

    def shape(self) -> Shape:
        return tuple(next(self.lengths))

    def slot(self) -> int:
        self.slots += 1
        return self.slots - 1

    def returned(self, function: Node, *arguments: Type) -> Type:
        raise NotImplementedError


class Node:
    shape: Shape | None = None  # None if endless
    children: tuple[Node, ...] = ()
    is_effect = False
    key: Any  # once it is bound

    def __init__(self, scope: Scope, name: str) -> None:
        self.scope, self.name = scope, name

    @property
    def type(self) -> Type:
        raise NotImplementedError

    @property
    def declared(self) -> Type | None:
        """The type in memory, where the node names one."""
        return self.type

    def bind(self, view: View) -> Self:
        bound = copy.copy(self)
        bound.key = type(self).__name__, bound.fit(view)
        return bound

    def fit(self, view: View) -> Any:
        """Returns everything that `load` and `store` depend on."""
        self.children = tuple(child.bind(view) for child in self.children)
        return tuple(child.key for child in self.children)

    def load(self, g: Emitter, index: Value) -> Value:
        raise NotImplementedError

    def store(self, g: Emitter, index: Value, value: Value) -> None:
        raise NotImplementedError

    def receive(self, type_: Type) -> None:
        """Makes this node an output for values of a type, or raises."""
        raise TypeError(f"{self.name} cannot be written: expected an array, a tuple of arrays or an output iterator")

    def absorb(self, item: Type) -> None:
        """Lets a plain array take its last axes as one compound item, where they fit."""

    def narrow(self, accumulator: Type) -> None:
        """Tells an initial value which type will hold it."""

    def tree(self) -> Iterator[Node]:
        yield self
        for child in self.children:
            yield from child.tree()

    @property
    def has_effects(self) -> bool:
        return any(node.is_effect for node in self.tree())


class Number(Node):
    """A number or a record, passed in the state. Python's own numbers come with the format that packs them."""

    def __init__(self, scope: Scope, name: str, stored: Any, format_: str = "") -> None:
        super().__init__(scope, name)
        self.stored: Type = stored if format_ else stored_type(name, stored)
        self.seen_as = types.loaded(self.stored)
        self.is_python, self.is_python_int = bool(format_), format_ in ("q", "Q")
        self.slot, self.format = scope.slot(), format_ or f"{self.stored.size}s"

    @property
    def type(self) -> Type:
        return self.seen_as

    @property
    def declared(self) -> Type:
        return self.type if self.is_python else self.stored

    def absorb(self, item: Type) -> None:
        if self.is_python_int and self.type == types.WEAK_UINT == self.stored:
            self.seen_as = types.WEAK_INT

    def narrow(self, accumulator: Type) -> None:
        # Packing a Python integer as the type that will hold it checks its range for free.
        holders = [*types.scalars(types.strong(self.type)), *types.scalars(types.strong(accumulator))]
        holders = [scalar for scalar in holders[self.type == types.WEAK_INT :] if scalar.kind in "iu"]
        if self.is_python_int:
            self.stored = holder = min(holders, key=lambda scalar: scalar.size, default=types.FLOAT64)
            self.format = np.dtype(holder.name).char.replace("l", "q").replace("L", "Q")

    def fit(self, view: View) -> Any:
        self.at = view.state.place(Field(self.slot, self.format))
        return self.stored, self.type, self.at

    def load(self, g: Emitter, index: Value) -> Value:
        value = g.read(self.stored, g.in_state(self.at), 8)
        return value if self.type == types.WEAK_INT else g.convert(value, self.type)


def stored_type(name: str, dtype: Any) -> Type:
    try:
        return types.from_any_dtype(dtype)
    except TypeError as error:
        raise TypeError(f"{name}: {error}") from None


class Fixed(Node):
    """A module, a library's function, a class or a string: fixed at compile time."""

    def __init__(self, scope: Scope, name: str, value: Any) -> None:
        super().__init__(scope, name)
        self.value, self.is_effect = value, value is atomic_add

    @property
    def type(self) -> Any:
        return types.Constant.of(self.value)

    def fit(self, view: View) -> Any:
        view.state.effects += self.is_effect
        return self.type

    def load(self, g: Emitter, index: Value) -> Value:
        return g.constant(self.value)


def module(scope: Scope, name: str, module_name: str) -> Node:
    return Fixed(scope, name, importlib.import_module(module_name))


def refused(scope: Scope, name: str, reason: str) -> Node:
    if not scope.capturing:
        raise TypeError(f"{name} {reason}")
    return Fixed(scope, name, types.Unusable(f"{name} {reason}"))


def counted(scope: Scope, name: str, description: Description) -> Node:
    scope.slot()
    return scope.build(description, name)


class Group(Node):
    """Its children side by side: a zip of sequences, or a function with the values that it has captured."""

    def __init__(self, scope: Scope, name: str, form: str, names: tuple[str, ...], tag: Any, *children: Description):
        super().__init__(scope, name)
        if isinstance(cls := tag, type):
            tag = types.NamedClass.of(cls)
            while scope.classes.setdefault(tag, cls) is not cls:
                tag = tag._replace(number=tag.number + 1)
        self.form, self.names, self.tag = form, names, tag
        was_capturing = scope.capturing
        scope.capturing |= form in types.CALLABLES
        self.children = tuple(scope.build(child, self._label(i, was_capturing)) for i, child in enumerate(children))
        scope.capturing = was_capturing

    def _label(self, position: int, within_capture: bool) -> str:
        name = self.names[position].rstrip("=") if self.names else ""
        if self.form == "function":
            return f"the captured `{name}`"
        if within_capture and self.form in ("object", "dict"):
            return f"{self.name.removesuffix('`')}.{name}`"
        return self.name if within_capture or self.form == "partial" else f"{self.name}[{position}]"

    @cached_property
    def shape(self) -> Shape | None:  # type: ignore[override]
        if not (finite := shapes.distinct(child.shape for child in self.children)):
            return None
        if not (self.scope.is_sketch or all(shapes.broadcasts(shape, shapes.widest(finite)) for shape in finite)):
            raise ValueError(f"the shapes in {self.name} do not broadcast: {', '.join(map(str, finite))}")
        return shapes.widest(finite)

    @property
    def type(self) -> Type:
        return Compound(self.form, tuple(child.type for child in self.children), self.names, self.tag)

    @property
    def declared(self) -> Type:
        fields: Any = tuple(child.declared for child in self.children)
        return Compound(self.form, fields, self.names, self.tag)

    def absorb(self, item: Type) -> None:
        if len(item.fields) == len(self.children):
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
        if len(found := shapes.distinct(child.shape for child in self.children)) > 1:
            raise ValueError(f"the parts of {self.name} differ in shape: {', '.join(map(str, found))}")

    def fit(self, view: View) -> Any:
        window = None if self.shape == (1,) else view.window
        return (
            self.form,
            self.names,
            self.tag,
            super().fit(view._replace(frame=self.shape or view.frame, window=window)),
        )

    def load(self, g: Emitter, index: Value) -> Value:
        return g.compound([child.load(g, index) for child in self.children], self.form, self.names, self.tag)

    def store(self, g: Emitter, index: Value, value: Value) -> None:
        for child, field in zip(self.children, g.fields(value), strict=True):
            child.store(g, index, field)


def zipped(*parts: Node, name: str = "") -> Group:
    group = Group(parts[0].scope, name or " and ".join(part.name for part in parts), "tuple", (), None)
    group.children = parts
    return group


def is_function(node: Node) -> bool:
    return callable(node.value) if isinstance(node, Fixed) else isinstance(node, Group) and node.form in types.CALLABLES


def check_fits(output: Node, value: Type) -> None:
    promotion.check_matches(value, output.declared, output.name)
    promotion.check_storable(value, output.declared, output.name)
