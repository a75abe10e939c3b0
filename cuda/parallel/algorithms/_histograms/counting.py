"""Counts bin numbers."""

from ..._core.types import INT32
from ..._ir import Emitter, Kernel, Node, Sizes, Value, Walk
from ..._runtime import Call


class _Counting(Kernel):
    pattern, value, loads_once = "histogram", INT32, True
    out: Node

    def count(self, g: Emitter, which: Value, count: Value) -> None:
        self.out.store(g, which, count)


def count_bins(call: Call, numbers: Node, walk: Walk, count: int, bins: int, out: Node, results: Walk) -> None:
    """A number is below `bins`, or -1 for none."""
    kernel = _Counting(input=call.port(numbers, walk), out=call.bind(out, call.into(out, results)))
    call.launch(kernel, Sizes(count, bins))
