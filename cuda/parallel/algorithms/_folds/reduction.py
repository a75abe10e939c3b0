"""The kernel that reduces all items, lines or segments."""

from typing import Any

from ..._ir import Emitter, Node, Value, Walk
from ..._runtime import Call
from .._groups import Cuts, Groups
from .fold import Folding


class Reduction(Folding):
    def offset(self, g: Emitter, group: Value) -> Value:
        return self.cuts.offset(g, group)

    def end(self, g: Emitter, group: Value) -> Value:
        return self.cuts.end(g, group)


def reduction_parts(call: Call, groups: Groups, source: Node, out: Node, results: Walk) -> dict[str, Any]:
    if groups.is_pair or groups.has_lines:
        pattern = "range_reduce"
    elif groups.along is None and not groups.bounds:
        pattern = "reduce"
    else:
        pattern = "column_reduce" if groups.sizes.inner > 1 else "segmented_reduce"
    long_axes = [axis for axis in results.order or () if results.shape[axis] > 1]
    return {
        "pattern": pattern,
        "input": call.port(source, groups.walk._replace(width=groups.inner * (pattern == "range_reduce"))),
        "out": call.bind(out, call.into(out, results, exact=long_axes != sorted(long_axes))),
        "cuts": Cuts(0, ()) if pattern == "reduce" else groups.cuts(),
        "has_segments": bool(groups.bounds),
        "has_lines": groups.has_lines,
        "reads_before_writing": pattern == "reduce",
        "loads_once": not groups.is_pair,
    }
