"""What the algorithms share whose results are as long as the data decide."""

from __future__ import annotations

import math
from typing import Any

from .. import _types as types
from .._call import Call
from .._nodes import Group, Node
from .._storage import Array


def item_output(call: Call, out: Node | None, source: Node, count: int) -> Node:
    """For items that are kept as they are, so 16-bit floats stay so."""
    return call.output(out, (count,), source.type, types.native(source.declared))


def bind_output(call: Call, out: Node, count: int) -> Node:
    """It must have room for every item, since any number of them may be kept."""
    shape = (count,) if out.shape is None else out.shape
    if not call.of_samples and (len(shape) != 1 or shape[0] < count):
        raise ValueError(f"{out.name} has shape {shape}: expected one axis, with room for all {count} items")
    return call.port(out, shape, moved=False).node


def bind_counts(call: Call, counts: Node, parts: int) -> Node:
    shape = (parts,) if counts.shape is None else counts.shape
    if not call.of_samples and math.prod(shape) < parts:
        raise ValueError(f"{counts.name} has shape {shape}: expected room for {parts}")
    return call.bind(counts, shape)


def split_output(out: Node | None, parts: int) -> tuple[Node | None, ...]:
    if out is None:
        return (None,) * parts
    if not isinstance(out, Group) or len(out.children) != parts:
        raise TypeError(f"{out.name} must be a tuple of {parts} outputs")
    return out.children


def check_can_trim(call: Call, out: Node | None) -> None:
    if isinstance(out, Group):
        for part in out.children:
            check_can_trim(call, part)
    elif out and not call.planned and not isinstance(out, Array):
        raise TypeError(f"{out.name} is an iterator, which cannot be cut to the result's length: use {call.name}_into")


def trim(result: Any, count: int, may_copy: bool) -> Any:
    if isinstance(result, tuple):
        return getattr(type(result), "_make", tuple)([trim(part, count, may_copy) for part in result])
    kept = result[:count]
    # A view of a small part would keep the whole buffer alive.
    copy = getattr(kept, "clone", None) or getattr(kept, "copy", None)
    return copy() if may_copy and copy and count < len(result) // 4 else kept
