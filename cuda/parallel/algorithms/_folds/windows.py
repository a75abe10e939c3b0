"""A reduction of each item with those just before it. window.cuh has the method."""

from ..._core import types
from ..._core.extents import apply
from ..._core.options import integer
from ..._ir import Emitter, Fixed, Node, Sizes, Value, Walk, staged
from ..._ir.derived import Along, Beside, Derived
from ..._runtime import Arguments, Call, run
from .._composing import made_once, positions
from .._groups import Groups
from .fold import Fold, Folding

LONGEST_SPANS = {True: 1024, False: 32}  # by whether a value has at most four words


class _Restarting(Folding):
    """With `restarts` the items stand beside flags, and a total leaves out all that precedes its last flagged item."""

    restarts: bool
    gaps: Node | None  # for each span: the total of the items between it and the one that its windows begin in

    def load(self, g: Emitter, index: Value) -> Value:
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


class _Windows(_Restarting):
    pattern = "window"

    def initial(self, g: Emitter, span: Value) -> Value:
        return g.convert(self.gaps.load(g, span), self.value) if self.gaps else g.zero(self.value)

    def finish(self, g: Emitter, index: Value, has_items: Value, total: Value) -> None:
        super().finish(g, index, g.integer(1), g.fields(total)[0] if self.restarts else total)


class _Gaps(_Restarting):
    pattern = "range_reduce"
    at: int

    def offset(self, g: Emitter, span: Value) -> Value:
        return g.call(max, (span + 1) * g.number(self.at) - g.number(self.at + 1), 0)

    def end(self, g: Emitter, span: Value) -> Value:
        return span * g.number(self.at)

    def finish(self, g: Emitter, span: Value, has_items: Value, total: Value) -> None:
        assert self.gaps
        self.gaps.store(g, span, total)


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
    reach, longest = apply(min, window - 1, groups.length), LONGEST_SPANS[types.slot_bytes(value) <= 16]
    span, shared = (
        apply(max, apply(min, reach, longest), 1),
        {"value": value, "restarts": bool(heads), "mode": fold.mode},
    )
    gaps = call.temporary((spans := -(-count // span),), value) if reach > longest else None
    if gaps:
        parts = fold.parts(0, results, starts=False) | shared | {"commutative": fold.commutes and not heads}
        parts |= {"input": call.port(source, walk._replace(width=1)), "gaps": call.bind(gaps)}
        call.launch(_Gaps(**parts, at=call.state.keep(span, reach)), Sizes(count, spans))
    parts = fold.parts(0, results) | shared | {"input": call.port(source, walk), "gaps": gaps and call.bind(gaps)}
    parts["out"] = call.bind(out, call.into(out, results, exact=bool(groups.along)))
    side_by_side = groups.lines if groups.along and groups.cut_axis < len(shape) - 1 else 1
    call.launch(_Windows(**parts), Sizes(count, reach, span, side_by_side))
