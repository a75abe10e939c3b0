"""What an algorithm hands to a target: a pipeline of kernels, each a pattern of access and the meaning of its items."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .._core.shapes import Shape
from .._core.types import Type
from .emitter import Cell, Emitter, Value
from .library import Library
from .nodes import Node
from .storage import Array
from .views import State

# The functions of operators.cuh, as (parameters, result). A kernel defines those that its pattern calls, as methods.
SIGNATURES = {
    "load": (("index", "leaves"), "value"),
    "load_cell": (("index", "index", "index", "leaves"), "value"),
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
    "label": (("index", "leaves"), "index"),
    "wanted": (("index", "index"), "index"),
    "needed": ((), "index"),
}
BAD_OFFSETS = "the offsets must not fall, be negative or pass the end of the axis that they cut, by default the first"


class Port(NamedTuple):
    """A sequence that the kernel visits in order."""

    node: Node
    leaves: tuple[tuple[int, ...], ...]  # the fields of cccl_leaf

    @property
    def key(self) -> Any:
        return self.node.key


class Sizes(NamedTuple):
    """As in cccl_call, where parallel.h says what they mean to each pattern."""

    num_items: int
    num_groups: int = 1
    inner: int = 0
    outer: int = 0


class Kernel:
    """Every attribute is part of the cache key, so nothing that shapes the code can be left out of it."""

    pattern: str  # one of the algorithms of parallel.h. A target may choose another that does the same
    mode = 0
    value: Type  # what the kernel holds in registers and scratch
    kept: Type | None = None  # what a selection holds of each item that it keeps, or a sort carries along
    input: Port
    output: Port | None = None
    key_bytes = 0
    commutative = fastmath = False
    has_segments = False  # whose bounds are data, so that they may be bad
    has_lines = False  # whether they cut more than one line of items

    in_place = False  # whether an output may be exactly an input
    compacts = False  # then, in place, it writes behind the items that it reads, which CPU threads cannot share
    reads_before_writing = False  # whether any overlap of inputs and outputs is harmless
    loads_once = False  # whether making an item of the input may have effects

    numbers_at: int  # these are set by `Call.launch`
    state_bytes: int
    gate: tuple[Node, Node] | None = None  # a byte in the scratch, and what it must be for the kernel to run

    def __init__(self, **parts: Any) -> None:
        vars(self).update(parts)

    @property
    def key(self) -> Any:
        return type(self).__name__, *((name, key_of(part)) for name, part in vars(self).items())

    def needed(self, g: Emitter) -> Value:
        assert self.gate
        found, wanted = (part.load(g, g.integer(0)) for part in self.gate)
        return found.equals(wanted)

    def item(self, g: Emitter, index: Value) -> Value:
        return self.input.node.load(g, index)

    def load(self, g: Emitter, index: Value) -> Value:
        return g.convert(self.item(g, index), self.value)

    def load_cell(self, g: Emitter, index: Value, row: Value, column: Value) -> Value:
        g.cell = Cell(index, row, column)
        return self.load(g, index)


def key_of(part: Any) -> Any:
    return tuple(map(key_of, part)) if type(part) is tuple else getattr(part, "key", part)


class Step(NamedTuple):
    kernel: Kernel
    sizes: Sizes
    state: State


class Result(NamedTuple):
    """An array that the call allocates. Its address is the next of the call's values."""

    shape: Shape
    item: Type


@dataclass
class Pipeline:
    """Kernels that run one after another. They share the scratch, after the temporaries that pass between them."""

    name: str
    planned: bool  # then the caller brings the outputs and the scratch
    debug: bool
    steps: list[Step] = field(default_factory=list)
    temporary_bytes: int = 0
    results: list[Result] = field(default_factory=list)
    builders: list[Callable[[list[Any]], Any]] = field(default_factory=list)  # each makes a result of those arrays
    counts: int | None = None  # which of them says how long the others are
    cuts: Any = 0  # which of those counts is a result's, or a tuple of that for its parts; None for none
    arrays: list[Array] = field(default_factory=list)  # the caller's; the first decides the library and the stream
    temp: Array | None = None
    library: Library = field(default_factory=Library)
