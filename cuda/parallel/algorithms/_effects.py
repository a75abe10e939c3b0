"""For kernels that may make an item more than once, which a function with `atomic_add` would notice."""

from .._core.shapes import Shape
from .._ir.emitter import Emitter, Value, staged
from .._ir.nodes import Fixed, Node, zipped
from .._runtime.algorithm import run
from .._runtime.call import Call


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
