"""What an algorithm hands to a target: its ports, the functions that give them meaning, and its CPU loop."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from ._nodes import Node
from ._types import Type

if TYPE_CHECKING:
    from ._compiler.emitter import Emitter, Value

# The functions of operators.cuh, as (parameters, result). A kernel defines those that it needs, as methods.
SIGNATURES = {
    "load": (("index", "leaves"), "value"),
    "store": (("index", "value", "leaves"), None),
    "combine": (("value", "value"), "value"),
    "finish": (("index", "index", "value"), None),
    "offset": (("index",), "index"),
    "end": (("index",), "index"),
    "initial": (("index",), "value"),
    "copy": (("index",), None),
    "flag": (("index", "index", "leaves", "before"), "index"),
    "pick": (("index", "leaves"), "kept"),
    "keep": (("index", "index", "kept"), None),
    "rank": (("value", "index"), "index"),
    "less": (("value", "value"), "index"),
    "carry": (("index",), "kept"),
    "place": (("index", "index", "index", "value", "kept"), None),
    "count": (("index", "index"), None),
}


# cccl_mode
HAS_INIT, EXCLUSIVE, BY_FLAGS, BY_OFFSETS, BY_ROWS, BY_LESS = (1 << bit for bit in range(6))
DIRECT, UNFUSED, NO_COMBINE, FIRST_ONLY, ROUNDS, MONOTONE = (1 << bit for bit in range(6, 12))


class Port(NamedTuple):
    node: Node
    leaves: tuple[tuple[int, ...], ...]  # the fields of cccl_leaf
    key: Any


class Sizes(NamedTuple):
    num_items: int
    num_groups: int = 1
    inner: int = 0
    outer: int = 0


class Stage(NamedTuple):
    """One step of a CPU loop: independent tasks, which threads share if they cover enough items."""

    tasks: int
    items: int
    most_work: int = 0  # in items, where it may be far more


class Kernel:
    """Every attribute is part of the cache key, so nothing that shapes the code can be left out of it."""

    algorithm: str  # its name in the C library
    loop: Any  # loop(k, stage, first task, last task), compiled for the CPU
    functions: tuple[str, ...]  # the methods that the GPU kernel calls
    any_length = False  # whether a call on flat arrays depends on their length through Sizes alone
    in_place = False  # whether an output may be exactly an input
    compacts = False  # then, in place, it writes behind the items that it reads, which CPU threads cannot share
    reads_before_writing = False  # whether any overlap of inputs and outputs is harmless

    value: Type  # what the kernel holds in registers and scratch
    kept: Type = None  # what a selection holds of each item that it keeps
    input: Port
    output: Port | None = None
    key_bytes = 0
    commutative = False
    fastmath = False
    mode = 0  # cccl_mode

    def __init__(self, **parts: Any) -> None:
        vars(self).update(parts)

    @property
    def key(self) -> Any:
        return type(self).__name__, *((name, _key_of(part)) for name, part in vars(self).items())

    @property
    def faults(self) -> dict[str, list[str]]:
        """Those that the GPU kernel raises itself."""
        return {}

    def cpu_plan(self, sizes: Sizes) -> tuple[list[Stage], int]:
        """The loop's stages, and how many values of scratch it needs."""
        raise NotImplementedError

    def cpu_constants(self) -> dict[str, Any]:
        """Constants for the loop, which it reads as attributes of `k`."""
        return {}

    def load(self, g: Emitter, index: Value) -> Value:
        return g.convert(self.item(g, index), self.value)

    def item(self, g: Emitter, index: Value) -> Value:
        return self.input.node.load(g, index)


def _key_of(part: Any) -> Any:
    if type(part) is tuple:
        return tuple(map(_key_of, part))
    return part.__qualname__ if callable(part) else getattr(part, "key", part)


@dataclass(frozen=True, eq=False)
class Program:
    """A kernel, compiled and loaded."""

    run: Callable[..., int]
    handle: int
    faults: dict[str, list[str]]  # empty if it cannot fail
    owner: Any = None
    has_loops: bool = False  # in an operator, so that even one item may take any time


def staged(function: Callable[..., Any]) -> Callable[..., Any]:
    """Marks a function that compiled code may call, and that writes its own code through the Emitter it is given."""
    function.staged = True  # type: ignore[attr-defined]
    return function
