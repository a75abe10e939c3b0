"""select by a mask, of items or of rows, and within segments."""

import math
from typing import Any

import numpy as np

from ..._core import types
from ..._core.options import flag
from ..._core.types import BOOL, INT64
from ..._ir import BAD_OFFSETS, Emitter, Fixed, Kernel, Node, Sizes, Value, Walk, is_function
from ..._ir.derived import Beside, Derived, Masked
from ..._ir.lazy import Map, Position
from ..._runtime import Arguments, Call, run
from .._composing import Transform, check_mask, for_each, index_type, made_once, positions, same
from .._groups import Cuts, Groups
from .._groups.cuts import is_range
from . import compacting


def every(item: Any) -> bool:
    return True


def _both(g: Emitter, pair: Value) -> Value:
    passes, counts = g.fields(pair)
    return g.convert(passes, BOOL) & counts


class _InSegments(Kernel):
    """It takes the rows of the segments in turn, or without any, all rows."""

    value = INT64
    cuts: Cuts

    def is_inside(self, g: Emitter, index: Value) -> Value:
        cuts = self.cuts
        return (
            (index >= cuts.offset(g, g.integer(0)))
            & (index < cuts.offset(g, cuts.groups(g)))
            & (index < cuts.length(g))
        )


class _Testing(_InSegments, Transform):
    value = BOOL

    def load(self, g: Emitter, index: Value) -> Value:
        return g.branch(
            self.is_inside(g, index), lambda: self.item(g, self.cuts.real_row(g, index)), lambda: g.zero(BOOL)
        )


class _Keeping(_InSegments):
    """Its input is the flags beside the items."""

    pattern, compacts = "select", True
    kept: types.Type
    out: Node
    total: Node

    def flag(self, g: Emitter, part: Value, index: Value) -> Value:
        return self.input.node.children[0].load(g, index)

    def pick(self, g: Emitter, index: Value) -> Value:
        return g.convert(self.input.node.children[1].load(g, self.cuts.real_row(g, index)), self.kept)

    def keep(self, g: Emitter, part: Value, position: Value, item: Value) -> None:
        self.out.store(g, position, item)

    def count(self, g: Emitter, part: Value, count: Value) -> None:
        self.total.store(g, part, count)


class _Offsetting(_InSegments, Transform):
    """`running` has the number of flags up to each row."""

    running: Node

    def load(self, g: Emitter, segment: Value) -> Value:
        row, earlier = (self.cuts.offset(g, i) for i in (segment, g.call(max, segment - 1, 0)))
        g.check(is_range(earlier, row, self.cuts.length(g)), ValueError, BAD_OFFSETS)
        return g.branch(row > 0, lambda: g.convert(self.running.load(g, row - 1), INT64), lambda: row)


def _copy_cell(g: Emitter, cell: Value, x: Node, out: Node, rows: Node, total: Node, width: Value) -> None:
    with g.when((row := cell // width) < total.load(g, g.integer(0))):
        out.store(g, cell, x.load(g, cell + (g.convert(rows.load(g, row), INT64) - row) * width))


def _flags(call: Call, given: Arguments, shape: tuple[int, ...]) -> tuple[Node, int]:
    """Also returns how many first axes they are for."""
    pred, masks = given.pred, [given.where] if given.where else []
    if not is_function(pred):
        masks.append(pred)
    elif getattr(getattr(pred, "tag", None), "code", None) is every.__code__:
        pred = masks[0]
    else:
        compacting.check_predicate(call, pred, given.x)
    ndim = len(shape) if is_function(pred) or pred.shape is None else min(max(len(pred.shape), 1), len(shape))
    for mask in masks:
        check_mask(call, mask, shape[:ndim])
        call.expect(mask.shape in (None, shape[:ndim]), f"{mask.name} has shape {mask.shape}, but x has shape {shape}")
    flags = Map(call, pred.name, given.x, pred) if is_function(pred) else pred
    pair = Masked(flags, given.where) if given.where and given.where is not pred else None
    return Derived(BOOL, _both, pair) if pair else Derived(BOOL, same, flags), ndim


def select_by_mask(call: Call, given: Arguments) -> None:
    x, offsets = given.x, given.offsets
    shape, count = call.items(given.pred if x.shape is None and given.pred.shape is not None else x, given.num_items)
    types.check_value(x.type, f"an item of {x.name}")
    compacting.check_can_cut(call, given)
    x = made_once(call, x, shape, count)
    flags, ndim = _flags(call, given.replacing(x=x), shape)
    if offsets and ndim > 1:
        raise ValueError(f"offsets cut the rows of x, which has shape {shape}: pass a mask with one entry for each row")
    row_shape, walk = shape[ndim:], Walk(shape[:ndim])
    call.expect(not row_shape or count == math.prod(shape), f"num_items is {count}, but whole rows are selected")
    length = math.prod(walk.shape) if row_shape else count
    groups = Groups(call, positions(call, length), Arguments(offsets=offsets, num_segments=given.num_segments))
    first, *others = given.outputs(2) if offsets else (given.out,)
    out, fastmath = call.item_output(first, (length, *row_shape), x), flag("fastmath", given.fastmath)
    results = Walk((groups.num_segments + 1,))
    shorter = [call.index_output(part, results.shape, length) for part in others]
    call.pipeline.cuts, total = (0, None) if offsets else 0, call.count_output(given.count, (), length)
    moved = not groups.pack()
    if offsets:
        tested, running = call.temporary((length,), BOOL), call.temporary((length,), index_type(length))
        ports = {"input": call.port(flags, walk, moved=False), "output": call.port(tested, Walk((length,)))}
        call.launch(_Testing(**ports, cuts=groups.cuts(), fastmath=fastmath), Sizes(length))
        flags = tested
        run(
            call,
            "inclusive_scan",
            x=flags,
            op=Fixed(call, "op", np.add),
            out=running,
            dtype=types.to_dtype(running.type),
        )
        ports = {
            "input": call.port(Position(call, ""), results),
            "output": call.port(shorter[0], call.into(shorter[0], results)),
        }
        call.launch(_Offsetting(**ports, cuts=groups.cuts(), running=call.bind(running)), Sizes(results.shape[0]))
    else:
        flags = made_once(call, flags, walk.shape, length)
    items, kept = (Position(call, "rows"), call.temporary((length,), INT64)) if row_shape else (x, out)
    kernel = _Keeping(
        input=call.port(Beside(flags, items), walk, moved),
        kept=types.strong(items.type),
        out=compacting.bind_output(call, kept, length),
        total=call.bind(total),
        cuts=groups.cuts(),
        fastmath=fastmath,
        in_place=moved,
    )
    call.launch(kernel, Sizes(length))
    if row_shape:
        call.into(out, Walk((length, *row_shape)), exact=True)
        for_each(call, count, _copy_cell, x, out, kept, total, math.prod(row_shape))
