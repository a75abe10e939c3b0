"""Operators that come as CUDA C++ or as LTO-IR."""

import hashlib
from typing import NamedTuple

from .._core import types
from .nodes import Description, Group, Node, Scope
from .storage import arrays_in


class RawCode(NamedTuple):
    name: str
    text: str | bytes  # source, or LTO-IR
    returns: types.Type | None  # None for the type of its first argument

    def __repr__(self) -> str:
        return hashlib.sha256(ascii(tuple(self)).encode()).hexdigest()


def raw(scope: Scope, name: str, code: RawCode, *state: Description) -> Node:
    node = Group(scope, f"the state of {name}", "raw", (), code, *state)
    for part in node.tree():
        if isinstance(constant := part.type, types.Constant):
            reason = constant.value if isinstance(constant.value, types.Unusable) else f"{part.name} is a {constant}"
            raise TypeError(f"{reason}: expected bytes, numbers, records, arrays or a tuple of them")
    if not all(array.is_dense for array in arrays_in(node)):
        raise ValueError(f"an array in {node.name} is not contiguous, and the function would get only its address")
    node.name = name
    return node


def expect_result(function: Node | None, type_: types.Type | None) -> None:
    """Where the algorithm knows what a function must return, a raw one need not say."""
    if isinstance(function, Group) and isinstance(function.tag, RawCode) and function.tag.returns is None:
        function.tag = function.tag._replace(returns=type_)
