"""What an algorithm hands to a target: its ports, the functions that give them meaning, and its CPU loop."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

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
}


class Port(NamedTuple):
    node: Node
    leaves: tuple[tuple[int, int, int], ...]  # the fields of cccl_leaf
    key: Any


class Sizes(NamedTuple):
    num_items: int
    num_groups: int = 1
    inner: int = 1


class Stage(NamedTuple):
    """One step of a CPU loop: independent tasks, which threads share if they cover enough items."""

    tasks: int
    items: int


class Kernel:
    """Every attribute is part of the cache key, so nothing that shapes the code can be left out of it."""

    algorithm: ClassVar[str]  # its name in the C library
    loop: ClassVar[Callable[..., None]]  # loop(k, stage, first task, last task), compiled for the CPU
    any_length: ClassVar[bool] = False  # whether a call on flat arrays depends on their length through Sizes alone
    in_place: ClassVar[bool] = False  # whether an output may be exactly an input
    reads_before_writing: ClassVar[bool] = False  # whether any overlap of inputs and outputs is harmless

    value: Type  # what the kernel holds in registers and scratch
    input: Port
    output: Port | None = None
    commutative = False
    fastmath = False

    def __init__(self, **parts: Any) -> None:
        vars(self).update(parts)

    @property
    def key(self) -> Any:
        return type(self).__name__, *((name, getattr(part, "key", part)) for name, part in vars(self).items())

    def cpu_plan(self, sizes: Sizes) -> tuple[list[Stage], int]:
        """The loop's stages, and how many values of scratch it needs."""
        raise NotImplementedError

    def cpu_constants(self) -> dict[str, Any]:
        """Constants for the loop, which it reads as attributes of `k`."""
        return {}

    def load(self, g: Emitter, index: Value) -> Value:
        return g.convert(self.input.node.load(g, index), self.value)


class Program(NamedTuple):
    """A kernel, compiled and loaded."""

    run: Callable[..., int]
    handle: int
    faults: dict[str, list[str]]  # empty if it cannot fail
    owner: Any = None


def staged(function: Callable[..., Any]) -> Callable[..., Any]:
    """Marks a function that compiled code may call, and that writes its own code through the Emitter it is given."""
    function.staged = True  # type: ignore[attr-defined]
    return function
