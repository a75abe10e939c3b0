"""The small steps of a pipeline, and what several algorithms do to an argument before one."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._arguments.describe import describe
from .._arguments.libraries import untraced
from .._arguments.values import no_values
from .._core import shapes, types
from .._core.shapes import Shape
from .._core.types import Type
from .._ir import Emitter, Kernel, Node, Port, Sizes, Value, Walk
from .._ir.derived import Derived, Length
from .._ir.lazy import Position
from .._runtime import Call, check_sequence
from .._runtime.arguments import build_node
from .._targets import target_of


class Transform(Kernel):
    pattern = "transform"
    in_place = loads_once = True

    def store(self, g: Emitter, index: Value, value: Value) -> None:
        assert self.output
        self.output.node.store(g, index, value)


class _Tasks(Kernel):
    pattern, value = "transform", types.BOOL

    def store(self, g: Emitter, index: Value, value: Value) -> None:
        pass


def same(g: Emitter, item: Value) -> Value:
    return item


def positions(call: Call, count: int) -> Node:
    return Position(call, "positions", (count,))


def index_type(count: int) -> Type:
    return types.UINT32 if count < 2**32 else types.INT64


def tasks(call: Call, items: Node) -> dict[str, Any]:
    """The ports of a transform that stores nothing itself. Their wide leaf makes a thread's share one item."""
    return dict.fromkeys(("input", "output"), Port(call.bind(items), ((-1, 16, 1, 0),)))


def for_each(call: Call, count: int, work: Callable[..., None], *parts: Any) -> None:
    """Adds a kernel that does `work(g, number, *parts)` for each number below `count`. The parts are `Derived`'s."""
    call.launch(_Tasks(**tasks(call, Derived(types.BOOL, work, positions(call, count), *parts))), Sizes(count))


def stored(call: Call, source: Node, shape: Shape, count: int | None = None, out: Node | None = None) -> Node:
    """Adds a kernel that writes the items to `out`, or to a temporary."""
    out, walk = out or call.temporary(shape, source.type), Walk(shape)
    out.receive(source.type)
    ports = {"input": call.port(source, walk), "output": call.port(out, call.into(out, walk, count))}
    call.launch(
        Transform(value=types.strong(source.type), **ports), Sizes(math.prod(shape) if count is None else count)
    )
    return out


def zeros(call: Call, count: int, type_: Type) -> Node:
    return stored(call, Length(call, 0), (count,), out=call.temporary((count,), type_))


def made_once(call: Call, source: Node, shape: Shape, count: int) -> Node:
    """For kernels that may make an item more than once, which a function with `atomic_add` would notice."""
    return stored(call, source, shape, count) if source.has_effects else source


def check_mask(call: Call, mask: Node, shape: Shape) -> None:
    check_sequence(mask)
    if mask.type != types.BOOL:
        raise TypeError(f"{mask.name} is {mask.type}: expected bools")
    check_broadcasts(call, mask, shape)


def check_broadcasts(call: Call, node: Node, shape: Shape) -> None:
    message = f"{node.name} has shape {node.shape}, which does not broadcast to the items' {shape}"
    call.expect(shapes.broadcasts(node.shape or (), shape), message)


@untraced
def as_node(x: Any) -> tuple[Call, Node]:
    description = describe(x, values := no_values())
    call = Call("a call", values.lengths)
    node = build_node(call, "x", description, "x")
    assert node
    return call, node


def beside(numbers: np.ndarray[Any, Any], x: Any) -> Any:
    """A host array on the device that `x` is on."""
    if (
        any(hasattr(part, "dask") for part in (x if isinstance(x, tuple) else (x,)))
        or numbers.dtype.kind not in "biufc"
    ):
        return numbers
    return target_of(as_node(x)[0].device).copy_of(numbers)


def on_host(result: Any) -> Any:
    """What `int` and `float` can read."""
    return result.copy_to_host() if hasattr(result, "copy_to_host") else result
