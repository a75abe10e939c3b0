"""unique: a pipeline of a sort, a pass over its runs, and a scan."""

import functools
import math
import operator
from typing import Any

import numpy as np

from ..._core import types
from ..._core.options import flag
from ..._ir import Emitter, Fixed, Node, Value, Walk, staged, zipped
from ..._ir.lazy import Discard, Flat, Gather, Map, Position, StarMap
from ..._runtime import Arguments, Call, algorithm, planner, run
from . import compacting


@staged
def _is_same(g: Emitter, a: Value, b: Value) -> Value:
    pairs = zip(g.scalars(a), g.scalars(b), strict=True)
    return functools.reduce(operator.and_, (x.equals(y) | (x.differs(x) & y.differs(y)) for x, y in pairs))


@staged
def _differs(g: Emitter, a: Value, b: Value) -> Value:
    return ~_is_same(g, a, b)


def _previous(index: int) -> int:
    return max(index - 1, 0)


def _set_up(call: Call, given: Arguments) -> None:
    x, (shape, count) = given.x, call.items(given.x, given.num_items)
    wanted = [
        name for name in ("index", "inverse", "counts") if flag(f"return_{name}", getattr(given, f"return_{name}"))
    ]
    compacting.check_can_cut(call, given)
    first, *outs = given.outputs(1 + len(wanted)) if wanted else (given.out,)
    values, extras = call.item_output(first, (count,), x), {}
    for name, out in zip(wanted, outs, strict=True):
        own = shape if name == "inverse" and count == math.prod(shape) else (count,)
        extras[name] = out = call.index_output(out, own, count - (name != "counts"))
        call.into(out, Walk(own if name == "inverse" else out.shape or own))
    call.pipeline.cuts = (0, *(None if name == "inverse" else 0 for name in wanted)) if wanted else 0
    total = call.count_output(given.count, (), count)

    ordered = call.temporary((count,), x.declared or x.type)
    order: Node = Position(call, "order")
    if extras.keys() - {"counts"}:
        positions, order = order, call.temporary((count,), types.INT64 if count > 2**32 else types.UINT32)
        run(call, "sort_by_key", keys=x, x=positions, out=zipped(ordered, order), axis=None, num_items=count)
    else:
        run(call, "sort", x=x, out=ordered, axis=None, num_items=count)
    runs, nowhere = {"count": total, "equal": Fixed(call, "equal", _is_same)}, Discard(call, "nowhere")
    if "counts" in extras:
        run(call, "run_length_encode", x=ordered, out=zipped(values, extras["counts"]), **runs)
    if "index" in extras or "counts" not in extras:
        run(call, "unique_by_key", keys=ordered, x=order, out=zipped(values, extras.get("index", nowhere)), **runs)
    if "inverse" in extras:
        before = Gather(
            call, "before", ordered, Map(call, "", Position(call, "", (count,)), Fixed(call, "", _previous))
        )
        heads = StarMap(call, "heads", zipped(before, ordered), Fixed(call, "", _differs))
        inverse = Gather(call, "the inverse", Flat(call, "the inverse", extras["inverse"]), order)
        run(call, "inclusive_scan", x=heads, op=Fixed(call, "op", np.add), out=inverse)


@algorithm(_set_up)
def unique(
    x: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    *,
    out: Any = None,
    num_items: int | None = None,
    stream: Any = None,
) -> Any:
    """The distinct items in order, with all NaNs as one, as `np.unique` gives them.

    It may also return where each first occurs, each item's place among them, and how often each occurs; `out` is then
    a tuple. It waits for the GPU, to learn the result's length.

    >>> par.unique(np.array([7, 2, 7, 5]), return_inverse=True, return_counts=True)
    (array([2, 5, 7]), array([2, 0, 2, 1]), array([1, 1, 2]))
    """


unique_into = planner(
    "unique", ("np.array([7, 7, 2]), np.zeros(3, int), np.zeros(1, int)", "", "[2 7 0] [2]"), counted=True
)
