"""Scans: the running results of an associative operator."""

import math
from contextlib import suppress
from typing import Any

import numpy as np

from ..._core import modes
from ..._core.builtins import BUILTINS
from ..._core.options import flag
from ..._ir import Emitter, Node, Value, check_fits
from ..._ir.lazy import Position, StoreMap
from ..._runtime import Arguments, Call, algorithm, planner
from .._composing import made_once
from .._groups import Groups
from .._groups.labels import Labels
from .fold import Fold, Folding


class Scan(Folding):
    """A reversed scan walks flipped arrays, so nothing here but the offsets knows of it."""

    pattern = "scan"
    in_place = True
    mirrored = False  # reversed, where flipping the arrays will not do
    reverse = init_by_group = False
    unchanged: tuple[Node, ...] = ()  # the input before `map` and the output after `finish`, if one fits the other

    def _place(self, g: Emitter, index: Value) -> Value:
        cuts = self.cuts
        if self.mirrored:
            index = cuts.lines(g) * cuts.length(g) - 1 - index
        if not (cuts.packed and self.has_lines):
            return cuts.real_row(g, index)
        return index + (cuts.real_row(g, row := cuts.row_of(g, index)) - row) * cuts.inner(g)

    def load(self, g: Emitter, index: Value) -> Value:
        return super().load(g, self._place(g, index))

    def store(self, g: Emitter, index: Value, value: Value) -> None:
        assert self.output
        self.output.node.store(g, self._place(g, index), self.operator.release(g, value))

    def copy(self, g: Emitter, index: Value) -> None:
        if not self.unchanged:
            return self.store(g, index, self.load(g, index))
        source, target = self.unchanged
        target.store(g, self._place(g, index), source.load(g, self._place(g, index)))

    def offset(self, g: Emitter, group: Value) -> Value:
        if self.reverse and self.has_segments:
            return self.cuts.length(g) - self.cuts.offset(g, self.cuts.groups(g) - group)
        return self.cuts.offset(g, group)

    def initial(self, g: Emitter, index: Value) -> Value:
        if not self.init_by_group:
            return self.start(g, g.integer(0)) if self.mode & modes.HAS_INIT else g.zero(self.value)
        cuts, inner = self.cuts, self.cuts.inner(g)
        if self.has_segments and not self.has_lines:
            return self.start(g, self._segment_of(g, index))
        group = index // (cuts.length(g) * inner)
        if self.has_segments:
            group = group * cuts.groups(g) + self._segment_of(g, cuts.row_of(g, index))
        return self.start(g, group * inner + index % inner)

    def _segment_of(self, g: Emitter, row: Value) -> Value:
        return g.bisect(g.integer(0), self.cuts.groups(g) - 1, lambda segment: self.offset(g, segment + 1) > row)


def _varies(init: Node) -> bool:
    return any(isinstance(part, Position) or math.prod(part.shape or ()) != 1 for part in init.tree())


def scan_mode(fold: Fold, exclusive: bool) -> int:
    if exclusive and not fold.init and not fold.operator.has_identity:
        raise TypeError("an exclusive scan needs an initial value, since the operator has no identity")
    is_float_sum = fold.operator.builtin is BUILTINS[np.add] and fold.mode == modes.ROUNDS
    starts = modes.HAS_INIT * bool(fold.init or exclusive) | modes.EXCLUSIVE * exclusive
    return fold.mode | starts | modes.MONOTONE * is_float_sum


def _set_up(call: Call, given: Arguments) -> None:
    x, init, reverse = given.x, given.init, flag("reverse", given.reverse)
    fold, labels = Fold(call, given, given.out), given.labels and Labels(call, given)
    if labels:
        fold.leave_out(given.where, labels.shape)
        given = labels.sort().replacing(where=None)
        x, fold.source = labels.gathered(x), labels.gathered(fold.source)
    groups = Groups(call, x, given, one_axis=True)
    fold.leave_out(given.where, groups.shape)
    shape, count, sizes = groups.shape, groups.count, groups.sizes
    mode, is_flat = scan_mode(fold, given.exclusive), groups.along is None
    out = fold.output(given.out, (count,) if is_flat else shape)
    target = out.children[0] if given.finish else out
    if labels:
        out, target = labels.scattered(out), labels.scattered(target)
    source, is_packed = made_once(call, fold.source, shape, count), groups.pack()

    into = call.into(out, groups.walk, count, exact=not is_flat)
    is_whole = count == math.prod(shape) == math.prod(into.shape) or call.is_sketch
    mirrored = reverse and (is_packed or not is_whole)
    walk, into = (w._replace(flipped=reverse and not mirrored) for w in (groups.walk, into))
    moved = not (mirrored or is_packed)
    parts: dict[str, Any] = {"input": call.port(source, walk, moved), "output": call.port(out, into, moved)}
    keepdims = bool(init and not (is_flat or groups.bounds) and len(init.shape or ()) == len(shape))
    parts |= fold.parts(count if moved else 0, groups.of_groups(keepdims)._replace(flipped=reverse))
    parts["init_by_group"] = bool(init and (groups.bounds or not is_flat) and _varies(init))
    if groups.bounds:
        mode |= modes.BY_OFFSETS
        with suppress(TypeError):
            check_fits(target, x.type)
            if not (x.has_effects or any(isinstance(part, StoreMap) for part in target.tree())):
                parts["unchanged"] = call.port(x, walk, False).node, call.port(target, into, False).node
    if groups.has_lines or sizes.inner > 1:
        parts["pattern"] = "column_scan"
    elif not (is_flat or groups.bounds):
        mode |= modes.BY_ROWS
        sizes = sizes if call.planned else sizes._replace(inner=0)  # only a plan may meet columns in a later call
    parts |= {"has_segments": bool(groups.bounds), "has_lines": groups.has_lines}
    call.launch(Scan(**parts, cuts=groups.cuts(), mode=mode, reverse=reverse, mirrored=mirrored), sizes)


@algorithm(_set_up, exclusive=False)
def inclusive_scan(
    x: Any,
    op: Any,
    init: Any = None,
    reverse: bool = False,
    *,
    axis: int | None = None,
    offsets: Any = None,
    labels: Any = None,
    num_segments: int | None = None,
    where: Any = None,
    out: Any = None,
    dtype: Any = None,
    map: Any = None,
    finish: Any = None,
    num_items: int | None = None,
    commutative: bool = False,
    fastmath: bool = False,
    stream: Any = None,
) -> Any:
    """For each item, `init` and the items up to and including it, combined with `op`. The bits repeat on every run.

    It scans all items in C order, along `axis`, within each segment between `offsets`, or among the items with one of
    the `labels`. An item that the mask `where` leaves out repeats the total so far. `reverse` is flip, scan, flip.
    `out` may be exactly `x`. Types, `map` and `finish` are as in `reduce`. NumPy calls this `ufunc.accumulate`.

    >>> par.inclusive_scan(np.array([3, 1, 4, 1]), max)
    array([3, 3, 4, 4])
    """


@algorithm(_set_up, exclusive=True)
def exclusive_scan(
    x: Any,
    op: Any,
    init: Any = None,
    reverse: bool = False,
    *,
    axis: int | None = None,
    offsets: Any = None,
    labels: Any = None,
    num_segments: int | None = None,
    where: Any = None,
    out: Any = None,
    dtype: Any = None,
    map: Any = None,
    finish: Any = None,
    num_items: int | None = None,
    commutative: bool = False,
    fastmath: bool = False,
    stream: Any = None,
) -> Any:
    """As `inclusive_scan`, but each result stops short of its own item, so a group's first is `init`.

    Only a built-in operator can do without `init`: it begins with its identity.

    >>> par.exclusive_scan(np.array([3, 1, 4, 1]), np.add, 0)
    array([0, 3, 4, 8])
    """


inclusive_scan_into = planner("inclusive_scan", ("np.array([7, 7, 2]), np.zeros(3, int)", ", np.add", "[ 7 14 16]"))
exclusive_scan_into = planner("exclusive_scan", ("np.array([7, 7, 2]), np.zeros(3, int)", ", np.add", "[ 0  7 14]"))
