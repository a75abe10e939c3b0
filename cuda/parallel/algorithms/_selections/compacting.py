"""What the algorithms share whose results are as long as the data decide."""

from ..._core.types import Scalar
from ..._ir import Group, Node, Walk
from ..._ir.storage import Array
from ..._runtime import Arguments, Call


def bind_output(call: Call, out: Node, count: int) -> Node:
    """It must have room for every item, since any number of them may be kept."""
    shape = (count,) if out.shape is None else out.shape
    message = f"{out.name} has shape {shape}: expected one axis, with room for all {count} items"
    call.expect(len(shape) == 1 and shape[0] >= count, message)
    return call.port(out, Walk(shape), moved=False).node


def bind_counts(call: Call, given: Arguments, shape: tuple[int, ...], largest: int) -> Node:
    counts = call.count_output(given.count, shape, largest)
    return call.bind(counts, Walk(shape if counts.shape is None else counts.shape))


def check_predicate(call: Call, predicate: Node, x: Node) -> None:
    if not isinstance(returned := call.returned(predicate, x.type), Scalar):
        raise TypeError(f"a predicate returns {returned}: expected true or false")


def check_can_cut(call: Call, given: Arguments) -> None:
    for part in given.out.tree() if given.out and not given.count else ():
        if not isinstance(part, Group | Array):
            reason = (
                f"is not an array, so it cannot be cut to the result's length: for an iterator use {call.name}_into"
            )
            raise TypeError(f"{part.name} {reason}")
