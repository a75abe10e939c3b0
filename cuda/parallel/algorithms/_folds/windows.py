"""A reduction of each item with those just before it. window.cuh has the method."""

from typing import Any, NamedTuple

from ..._core import modes, types
from ..._core.extents import apply
from ..._core.options import integer
from ..._ir import Emitter, Fixed, Node, Sizes, Value, Walk, staged
from ..._ir.derived import Along, Beside, Derived
from ..._runtime import Arguments, Call, run
from .._composing import made_once, positions
from .._groups import Groups
from .fold import Fold, Folding


def _longest_span(value: types.Type) -> int:
    """It must fit a tile of window.cpp."""
    return {4: 4096, 8: 2048, 12: 1024, 16: 1024}.get(types.slot_bytes(value), 32)


class _Restarting(Folding):
    """With `restarts` the items stand beside flags, and a total leaves out all that precedes its last flagged item."""

    restarts: bool
    reads_totals: bool  # as it holds them, instead of items

    def load(self, g: Emitter, index: Value) -> Value:
        if self.reads_totals:
            return g.convert(self.item(g, index), self.value)
        if not self.restarts:
            return super().load(g, index)
        item, is_head = g.fields(self.item(g, index))
        return g.compound([self.operator.take(g, item), is_head])

    def combine(self, g: Emitter, a: Value, b: Value) -> Value:
        if not self.restarts:
            return super().combine(g, a, b)
        (x, x_has_head), (y, y_has_head) = g.fields(a), g.fields(b)
        total = g.branch(y_has_head, lambda: y, lambda: self.operator.combine(g, x, y))
        return g.compound([total, x_has_head | y_has_head])


class _Pieces(_Restarting):
    """Cuts each span in two, where the gaps begin."""

    pattern = "segmented_reduce"
    at: int

    def offset(self, g: Emitter, piece: Value) -> Value:
        return (piece >> 1) * g.number(self.at) + (piece & 1) * g.number(self.at + 1)

    def finish(self, g: Emitter, piece: Value, has_items: Value, total: Value) -> None:
        self.out.store(g, piece, total)


class _Windows(_Restarting):
    pattern = "window"
    gaps: Node | None  # the windows of pieces, of which the one that ends just before a span is its gap

    def initial(self, g: Emitter, span: Value) -> Value:
        return g.convert(self.gaps.load(g, span * 2 - 1), self.value) if self.gaps else g.zero(self.value)

    def finish(self, g: Emitter, index: Value, has_items: Value, total: Value) -> None:
        if self.reads_totals:
            return self.out.store(g, index, total)
        super().finish(g, index, g.integer(1), g.fields(total)[0] if self.restarts else total)


class _Level(NamedTuple):
    """The items, or the totals of the pieces of the level below. `reach` is a window's length less one."""

    source: Node
    walk: Walk
    length: int
    reach: int
    reads_totals: bool = False

    def launch(self, fold: Fold, shared: dict[str, Any], out: Node, results: Walk, side_by_side: int = 1) -> None:
        call, span, gaps = fold.call, _longest_span(shared["value"]), None
        own = shared | {"reads_totals": self.reads_totals}
        if self.reach > span:
            pieces, rest = 2 * ((self.length - 1) // span), self.reach % span
            totals, gaps = (call.temporary((pieces,), shared["value"]) for _ in range(2))
            parts = fold.parts(0, results, starts=False) | own | {"mode": fold.mode | modes.BY_OFFSETS}
            parts |= {"input": call.port(self.source, self.walk), "out": call.bind(totals)}
            call.launch(
                _Pieces(**parts, at=call.state.keep(span, span - apply(max, rest, 1))), Sizes(self.length, pieces)
            )
            reach = 2 * (self.reach // span) + apply(min, rest, 1) - 3
            _Level(totals, Walk((pieces,)), pieces, reach, True).launch(fold, shared, gaps, Walk((pieces,)))
        parts = fold.parts(0, results, starts=not self.reads_totals) | own | {"gaps": gaps and call.bind(gaps)}
        parts |= {"input": call.port(self.source, self.walk), "out": call.bind(out, call.into(out, results))}
        sizes = Sizes(self.length, self.reach, apply(max, apply(min, self.reach, span), 1), side_by_side)
        call.launch(_Windows(**parts), sizes)


def _is_first(g: Emitter, row: Value) -> Value:
    return row.equals(0)


def _always(g: Emitter, row: Value) -> bool:
    return True


@staged
def _never(g: Emitter, a: Value, b: Value) -> Value:
    return g.zero(types.BOOL)


def _heads(call: Call, given: Arguments, groups: Groups) -> Node | None:
    """The rows where windows begin again. A scan leaves true just a segment's first, and those outside all."""
    rows = positions(call, groups.length)
    if groups.bounds:
        heads, ones = call.temporary((groups.length,), types.BOOL), Derived(types.BOOL, _always, rows)
        segments = {"offsets": given.offsets, "num_segments": groups.num_segments}
        run(call, "inclusive_scan", x=ones, op=Fixed(call, "op", _never), out=heads, **segments)
    elif groups.along and len(groups.shape) > 1:
        heads = Derived(types.BOOL, _is_first, rows)
    else:
        return None
    return Along(heads, len(groups.shape) - 1 - groups.cut_axis) if groups.along else heads


def reduce_windows(call: Call, given: Arguments, fold: Fold) -> None:
    if (window := integer("window", given.window)) < 1:
        raise ValueError(f"window is {window}: expected 1 or more")
    if given.keepdims:
        raise ValueError("keepdims=True is for axes: with window there is one result for each item")
    groups = Groups(call, given.x, given.replacing(axis=given.axis or 0), by_line=True)
    shape, count, walk = groups.shape, groups.count, groups.walk
    fold.leave_out(given.where, shape)
    results = walk if groups.along else Walk((count,) if shape else ())
    out = fold.output(given.out, results.shape)
    source, value = made_once(call, fold.source, shape, count), fold.operator.held
    if heads := _heads(call, given, groups):
        source, value = Beside(source, heads), types.Compound("tuple", (value, types.BOOL))
        types.check_value(value, "the accumulator, with a flag for a group's start,")
    call.into(out, results, exact=bool(groups.along))
    shared = {"value": value, "restarts": bool(heads), "mode": fold.mode, "commutative": fold.commutes and not heads}
    side_by_side = groups.lines if groups.along and groups.cut_axis < len(shape) - 1 else 1
    level = _Level(source, walk, count, apply(min, window - 1, groups.length, count))
    level.launch(fold, shared, out, results, side_by_side)
