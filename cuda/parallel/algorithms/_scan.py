"""Scans: the running results of an associative operator."""

from __future__ import annotations

import math
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from .._algorithm import one_call
from .._builtins import BUILTINS
from .._call import Call
from .._kernel import BY_FLAGS, BY_OFFSETS, BY_ROWS, EXCLUSIVE, HAS_INIT, MONOTONE, ROUNDS, Kernel, Sizes, Stage
from .._nodes import Node, Position, StoreMap, check_fits
from .._options import flag, integer
from . import _reduce_loops
from . import _running_loops as running
from . import _scan_loops as loops
from ._folding import Fold, Folding
from ._groups import Axes, Segments, check_one_grouping, position
from ._reduce import ReducePlan

if TYPE_CHECKING:
    from .._compiler.emitter import Emitter, Value


class Scan(Folding):
    """A reversed scan walks flipped arrays, so nothing here but the offsets knows of it."""

    algorithm = "scan"
    in_place = True
    sizes_at: int | None = None  # where the state holds the number of items, the number of groups, and `inner`
    mirrored = False  # reversed, but over the first items only, so that flipping the arrays will not do
    reverse = False
    init_by_group = False
    unchanged: tuple[Node, ...] = ()  # the input before `map` and the output after `finish`, if one fits the other

    @property
    def loop(self) -> Any:
        return running.columns if self.algorithm == "column_scan" else loops.by_offsets

    @property
    def functions(self) -> tuple[str, ...]:  # type: ignore[override]
        optional = {"initial": HAS_INIT, "flag": BY_FLAGS, "offset": BY_OFFSETS, "copy": BY_OFFSETS}
        return "load", "combine", "store", *(name for name, bit in optional.items() if self.mode & bit)

    def _size(self, g: Emitter, field: str) -> Value:
        return (
            g.call_size(field)
            if self.sizes_at is None
            else g.state_integer(self.sizes_at + 8 * Sizes._fields.index(field))
        )

    def _place(self, g: Emitter, index: Value) -> Value:
        return self._size(g, "num_items") - 1 - index if self.mirrored else index

    def load(self, g: Emitter, index: Value) -> Value:
        return super().load(g, self._place(g, index))

    def store(self, g: Emitter, index: Value, value: Value) -> None:
        assert self.output
        self.output.node.store(g, self._place(g, index), self.release(g, value))

    def copy(self, g: Emitter, index: Value) -> None:
        if not self.unchanged:
            return self.store(g, index, self.load(g, index))
        source, target = self.unchanged
        target.store(g, self._place(g, index), source.load(g, self._place(g, index)))

    def offset(self, g: Emitter, group: Value) -> Value:
        items, groups = self._size(g, "num_items"), self._size(g, "num_groups")
        if not self.offsets:
            return group * (items // g.call(max, groups, 1))
        if not self.reverse:
            return position(g, self.offsets[0], group)
        return items - position(g, self.offsets[0], groups - group)

    def initial(self, g: Emitter, index: Value) -> Value:
        if not self.init_by_group:
            return self.start(g, g.integer(0)) if self.mode & HAS_INIT else g.zero(self.value)
        if not self.offsets:
            inner = self._size(g, "inner")
            return self.start(g, index // (self.offset(g, g.integer(1)) * inner) * inner + index % inner)
        low, high = g.integer(0), self._size(g, "num_groups")
        return self.start(g, g.bisect(low, high, lambda group: self.offset(g, group + 1) > index, last=high - 1))

    def cpu_constants(self) -> dict[str, Any]:
        tree = running.scan_monotone if self.mode & MONOTONE else running.scan_as_tree
        return super().cpu_constants() | {
            "has_init": bool(self.mode & HAS_INIT),
            "exclusive": bool(self.mode & EXCLUSIVE),
            "monotone": bool(self.mode & MONOTONE),
            "sum_up": running.sum_monotone if self.mode & MONOTONE else running.sum_in_any_order,
            "scan": tree if self.mode & ROUNDS else running.scan_serially,
            "scan_strip": running.scan_strip_as_tree if self.mode & ROUNDS else running.scan_strip_serially,
        }

    def cpu_plan(self, sizes: Sizes) -> tuple[list[Stage], int]:
        stages, slots = loops.three_stages(sizes.num_items)
        if self.algorithm == "column_scan":
            return [
                Stage(_reduce_loops.count_strips(sizes.num_groups, sizes.inner, self.columns), sizes.num_items)
            ], slots
        return stages, slots


def _is_plain(out: Node) -> bool:
    return not isinstance(out, StoreMap) and all(map(_is_plain, out.children))


def _varies(init: Node) -> bool:
    return isinstance(init, Position) or math.prod(init.shape or ()) != 1 or any(map(_varies, init.children))


def scan_mode(fold: Fold, exclusive: bool) -> int:
    if exclusive and not fold.init and not fold.builtin:
        raise TypeError("an exclusive scan needs an initial value, since the operator has no identity")
    is_float_sum = fold.builtin is BUILTINS[np.add] and fold.mode == ROUNDS
    return fold.mode | HAS_INIT * bool(fold.init or exclusive) | EXCLUSIVE * exclusive | MONOTONE * is_float_sum


def _setup(
    call: Call,
    init: Node | None,
    x: Node,
    out: Node | None,
    offsets: Node | None,
    op: Node,
    map_: Node | None,
    finish: Node | None,
    num_items: Any,
    exclusive: bool,
    reverse: Any,
    dtype: Any,
    commutative: Any,
    fastmath: Any,
    axis: Any,
    num_segments: Any,
) -> tuple[Kernel, Sizes]:
    shape, count = call.items(x, num_items)
    if axis is not None:
        axis = integer("axis", axis)
    if call.of_samples and axis is not None:
        shape = call.sample_shape(x, axis)
        count = math.prod(shape)
    check_one_grouping(axis, offsets, num_segments, count, shape)
    fold = Fold(call, init, x, out, op, map_, finish, dtype)
    mode, reverse = scan_mode(fold, exclusive), flag("reverse", reverse)
    segments = offsets and Segments.of(call, offsets, num_segments)
    axes = None if axis is None else Axes.of(x, shape, axis, keeps_order=True)
    group_shape = (segments.total,) if segments else axes.group_shape(shape) if axes else ()
    group_order = axes and axes.group_order()
    if axes and init and len(init.shape or ()) == len(shape):
        group_shape, group_order = axes.group_shape(shape, keepdims=True), axes.group_order(keepdims=True)
    fold.check_init(group_shape)

    out = fold.output(out, shape if axes else (count,))
    out_shape = call.check_shape(out, shape, count, exact=axes is not None)
    sizes = axes.sizes if axes else Sizes(count, segments.total if segments else 1)
    mirrored = reverse and not count == math.prod(shape) == math.prod(out_shape) and not call.of_samples
    flipped = reverse and not mirrored
    parts = fold.parts(0 if mirrored else count, commutative, fastmath)
    parts["input"] = call.port(fold.source, shape, axes and axes.order, flipped, moved=not mirrored)
    parts["output"] = call.port(out, out_shape, axes and axes.order, flipped, moved=not mirrored)
    parts["init"] = fold.bind_init(group_shape, group_order, reverse)
    parts["init_by_group"] = bool(init and (segments or axes) and _varies(init))
    if segments or axes or mirrored:
        parts |= {"sizes_at": call.keep(*sizes), "reverse": reverse, "mirrored": mirrored}
    else:
        parts["any_length"] = True
    if segments:
        parts["offsets"], mode = segments.bind(call), mode | BY_OFFSETS
        target = out.children[0] if finish else out
        with suppress(TypeError):
            check_fits(target, x.type)
            parts["unchanged"] = (x, target) if _is_plain(target) else ()
    elif axes and sizes.inner > 1:
        parts["algorithm"] = "column_scan"
    elif axes:
        mode |= BY_ROWS
        sizes = sizes if call.planned else sizes._replace(inner=0)  # only a plan may meet columns in a later call
    return Scan(**parts, mode=mode), sizes


_inclusive, _exclusive = (
    one_call(f"{kind}_scan", _setup, "x out offsets op map finish") for kind in ("inclusive", "exclusive")
)


def inclusive_scan(
    x: Any,
    op: Any,
    init: Any = None,
    reverse: bool = False,
    *,
    axis: int | None = None,
    offsets: Any = None,
    num_segments: int | None = None,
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

    It scans all items in C order, along `axis`, or within each segment between `offsets`. `reverse` is flip, scan,
    flip. `out` may be exactly `x`. Types, `map` and `finish` are as in `reduce`. NumPy calls this `ufunc.accumulate`.

    >>> par.inclusive_scan(np.array([3, 1, 4, 1]), max)
    array([3, 3, 4, 4])
    """
    options = False, reverse, dtype, commutative, fastmath, axis, num_segments
    return _inclusive.call(stream, out, num_items, options, None, init, x, out, offsets, op, map, finish)


def exclusive_scan(
    x: Any,
    op: Any,
    init: Any = None,
    reverse: bool = False,
    *,
    axis: int | None = None,
    offsets: Any = None,
    num_segments: int | None = None,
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
    options = True, reverse, dtype, commutative, fastmath, axis, num_segments
    return _exclusive.call(stream, out, num_items, options, None, init, x, out, offsets, op, map, finish)


class InclusiveScanPlan(ReducePlan):
    name, setup = "inclusive_scan", _setup  # type: ignore[assignment]


class ExclusiveScanPlan(InclusiveScanPlan):
    name = "exclusive_scan"


def inclusive_scan_into(
    d_in: Any,
    d_out: Any,
    op: Any,
    h_init: Any = None,
    reverse: bool = False,
    *,
    axis: int | None = None,
    offsets: Any = None,
    num_segments: int | None = None,
    dtype: Any = None,
    map: Any = None,
    finish: Any = None,
    commutative: bool = False,
    fastmath: bool = False,
) -> InclusiveScanPlan:
    """Plans `inclusive_scan`, with its keywords. Call it as `plan(temp_storage, d_in, d_out, num_items, h_init)`.

    >>> x = np.array([3, 1, 4])
    >>> plan = par.inclusive_scan_into(x, x, np.add, None)
    >>> _ = plan(np.empty(plan(None, x, x, 3, None), np.uint8), x, x, 3, None)
    >>> x
    array([3, 4, 8])
    """
    options = False, reverse, dtype, commutative, fastmath, axis, num_segments
    return InclusiveScanPlan(options, h_init, (d_in, d_out, offsets), (op, map, finish))


def exclusive_scan_into(
    d_in: Any,
    d_out: Any,
    op: Any,
    h_init: Any = None,
    reverse: bool = False,
    *,
    axis: int | None = None,
    offsets: Any = None,
    num_segments: int | None = None,
    dtype: Any = None,
    map: Any = None,
    finish: Any = None,
    commutative: bool = False,
    fastmath: bool = False,
) -> ExclusiveScanPlan:
    """Plans `exclusive_scan`, as `inclusive_scan_into` does `inclusive_scan`.

    >>> par.exclusive_scan_into(np.empty(0), np.empty(0), np.add, 0.0)
    <plan exclusive_scan(h_init: Python float, d_in: float64, d_out: float64)>
    """
    options = True, reverse, dtype, commutative, fastmath, axis, num_segments
    return ExclusiveScanPlan(options, h_init, (d_in, d_out, offsets), (op, map, finish))
