"""For kernels that may make an item more than once, which a function with `atomic_add` would notice."""

from .._core.shapes import Shape
from .._ir import Emitter, Fixed, Node, Value, staged, zipped
from .._runtime import Call, run


@staged
def _same(g: Emitter, item: Value) -> Value:
    return item


def made_once(call: Call, source: Node, shape: Shape, count: int) -> Node:
    """The source itself, or if making its items has effects, a temporary that holds them."""
    if not source.has_effects:
        return source
    items = call.temporary(shape, source.type)
    run(call, "transform", f=Fixed(call, "f", _same), xs=zipped(source), out=items, num_items=count)
    return items
