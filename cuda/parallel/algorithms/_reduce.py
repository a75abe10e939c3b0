"""Reduce: the initial value and the items, combined from left to right."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from .._algorithm import Plan, one_call
from .._call import Call
from .._kernel import Kernel, Sizes, Stage
from .._layout import Shape
from .._nodes import Node
from .._options import flag, some_axes
from .._storage import HOST
from . import _reduce_loops as loops
from ._folding import Fold, Folding
from ._groups import Axes, Segments, check_one_grouping, memory_order, position

if TYPE_CHECKING:
    from .._compiler.emitter import Emitter, Value

LOOPS = {
    "reduce": loops.whole,
    "segmented_reduce": loops.segments,
    "range_reduce": loops.ranges,
    "column_reduce": loops.columns,
}


class Reduction(Folding):
    length_at: int  # along an axis: where the state holds a group's length, and then `inner`

    def __init__(self, algorithm: str, **parts: Any) -> None:
        is_whole = algorithm == "reduce"
        super().__init__(algorithm=algorithm, loop=LOOPS[algorithm], reads_before_writing=is_whole, **parts)
        bounds = {"segmented_reduce": ("offset",), "range_reduce": ("offset", "end")}.get(algorithm, ())
        self.functions = ("load", "combine", "finish", *bounds)

    def offset(self, g: Emitter, group: Value) -> Value:
        return position(g, self.offsets[0], group) if self.offsets else group * g.state_integer(self.length_at)

    def end(self, g: Emitter, group: Value) -> Value:
        return position(g, self.offsets[1], group)

    def cpu_plan(self, sizes: Sizes) -> tuple[list[Stage], int]:
        items, groups, inner, _ = sizes
        shares = loops.count_shares(items, groups)
        # Strides decide between segments and columns, so each asks for what either needs.
        slots = max(2 * shares, items // 4096 if inner else 0)
        if self.loop is loops.whole:
            chunks = loops.count_chunks(items)
            return ([Stage(chunks, items), Stage(1, 0)], chunks) if chunks > 1 else ([Stage(1, items)], 0)
        if self.loop is loops.columns:
            pieces = loops.count_pieces(items, groups)
            return [
                Stage(loops.count_strips(groups, inner, self.columns) * pieces, items),
                *[Stage(1, 0)] * (pieces > 1),
            ], slots
        joins = shares > 1 and self.loop is loops.segments
        overlaps = items * groups if self.loop is loops.ranges else 0
        return [Stage(shares, items + 4 * groups, overlaps), *[Stage(1, 0)] * joins], slots


class Grouping:
    """What a reduction is over: which kernel that takes, the result's shape, and the order of the items."""

    def __init__(
        self, call: Call, x: Node, offsets: Node | None, num_items: Any, axis: Any, keepdims: Any, num_segments: Any
    ) -> None:
        self.call, self.x, self.offsets, self.axis, self.keepdims = call, x, offsets, axis, flag("keepdims", keepdims)
        self.shape, self.count = call.items(x, num_items)
        if call.of_samples and axis is not None:
            self.shape = call.sample_shape(x, axis)
            self.count = math.prod(self.shape)
        check_one_grouping(axis, offsets, num_segments, self.count, self.shape)
        if offsets and self.keepdims:
            raise ValueError("keepdims=True is for axes: with offsets there is one result for each segment")
        self.num_segments = num_segments

    def arrange(self, out: Node | None, keeps_order: bool) -> None:
        self.order: list[int] | None = None
        self.group_order: list[int] | None = None
        self.segments, self.flipped, self.length = None, False, self.count
        if self.offsets:
            self.segments = Segments.of(self.call, self.offsets, self.num_segments, out, pairs=True)
            self.algorithm = "range_reduce" if len(self.segments.parts) == 2 else "segmented_reduce"
            self.group_shape: Shape = (self.segments.total,)
            self.sizes, self.length = Sizes(self.count, self.segments.total), -1
        elif self.axis is not None and (
            self.call.planned or len(some_axes(self.axis, len(self.shape))) < len(self.shape)
        ):
            axes = Axes.of(self.x, self.shape, self.axis, keeps_order)
            # A GPU thread can take a very short row whole, as it would a column.
            is_short = 0 < axes.length <= 4 and axes.sizes.num_groups > 0 and self.call.device != HOST
            self.algorithm = "column_reduce" if axes.sizes.inner > 1 or is_short else "segmented_reduce"
            self.order, self.sizes, self.length = axes.order, axes.sizes, axes.length
            self.group_shape, self.group_order = (
                axes.group_shape(self.shape, self.keepdims),
                axes.group_order(self.keepdims),
            )
            self.axes = axes
        else:
            self.algorithm, self.sizes = "reduce", Sizes(self.count)
            self.group_shape = (1,) * len(self.shape) * self.keepdims
            if not keeps_order and self.count == math.prod(self.shape):
                self.order, self.flipped = memory_order(self.x, self.shape)

    def parts(self, source: Node, out: Node) -> dict[str, Any]:
        call = self.call
        long_axes = [axis for axis in self.group_order or () if self.group_shape[axis] > 1]
        out_shape = call.check_shape(out, self.group_shape, exact=long_axes != sorted(long_axes))
        parts: dict[str, Any] = {
            "algorithm": self.algorithm,
            "input": call.port(source, self.shape, self.order, self.flipped),
        }
        parts["out"] = call.bind(out, out_shape, self.group_order if out_shape == self.group_shape else None)
        parts["any_length"] = self.algorithm == "reduce" and self.axis is None
        if self.segments:
            parts["offsets"] = self.segments.bind(call)
        elif self.algorithm != "reduce":
            parts["length_at"] = call.keep(self.length, self.sizes.inner)
        return parts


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
    dtype: Any,
    commutative: Any,
    fastmath: Any,
    axis: Any,
    keepdims: Any,
    num_segments: Any,
) -> tuple[Kernel, Sizes]:
    groups = Grouping(call, x, offsets, num_items, axis, keepdims, num_segments)
    fold = Fold(call, init, x, out, op, map_, finish, dtype)
    groups.arrange(out, keeps_order=not fold.commutes(commutative))
    if not (groups.length or init or call.of_samples or (fold.builtin and not fold.builtin.identity_is_extreme)):
        where = "" if axis is None else " along the axis"
        raise ValueError(f"{x.name} is empty{where}, and the operator has no identity: give an initial value")
    init_shape, init_order = groups.group_shape, groups.group_order
    if init_order and keepdims and init and len(init.shape or ()) < len(init_shape):
        init_shape, init_order = groups.axes.group_shape(groups.shape), groups.axes.group_order()
    fold.check_init(init_shape)
    out = fold.output(out, groups.group_shape)
    parts = fold.parts(groups.count, commutative, fastmath) | groups.parts(fold.source, out)
    return Reduction(**parts, mode=fold.mode, init=fold.bind_init(init_shape, init_order)), groups.sizes


_reduce = one_call("reduce", _setup, "x out offsets op map finish")


def reduce(
    x: Any,
    op: Any,
    init: Any = None,
    *,
    axis: int | tuple[int, ...] | None = None,
    keepdims: bool = False,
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
    """Combines `init` and the items of `x` from left to right with `op`, which must be associative.

    It does so for all items, along `axis`, or for each segment between `offsets`. The result is an array of `x`'s
    library, or a tuple of them for tuple items. Its type is `dtype`, or else the common type of the items, `init` and
    `out`, raised to what `op` returns. `map` is applied to each item and `finish` to each result. NumPy calls this
    `ufunc.reduce` and `reduceat`, and CUB `DeviceReduce` and `DeviceSegmentedReduce`.

    >>> par.reduce(np.array([8, 3, 5]), lambda a, b: a if a < b else b)
    array(3)
    >>> par.reduce(np.array([8, 3, 5]), np.add, offsets=np.array([0, 2, 2, 3]))
    array([11,  0,  5])
    """
    options = dtype, commutative, fastmath, axis, keepdims, num_segments
    return _reduce.call(stream, out, num_items, options, None, init, x, out, offsets, op, map, finish)


class ReducePlan(Plan):
    name, setup, labels = "reduce", _setup, ["d_in", "d_out", "offsets", "op", "map", "finish"]

    def __call__(
        self,
        temp_storage: Any,
        d_in: Any,
        d_out: Any,
        num_items: int | None = None,
        h_init: Any = None,
        stream: Any = None,
        offsets: Any = None,
    ) -> int:
        op, map_, finish = self._functions  # `_run`, written out: a call's time is a headline figure
        return self._dispatcher.call(
            stream, None, num_items, (), temp_storage, h_init, d_in, d_out, offsets, op, map_, finish
        )


def reduce_into(
    d_in: Any,
    d_out: Any,
    op: Any,
    h_init: Any = None,
    *,
    axis: int | tuple[int, ...] | None = None,
    keepdims: bool = False,
    offsets: Any = None,
    num_segments: int | None = None,
    dtype: Any = None,
    map: Any = None,
    finish: Any = None,
    commutative: bool = False,
    fastmath: bool = False,
) -> ReducePlan:
    """Plans `reduce` for arguments of these types. Call it as `plan(temp_storage, d_in, d_out, num_items, h_init)`.

    With `temp_storage=None` it only returns the bytes of scratch that it needs; given that many, it runs. A plan that
    was built with `offsets=` takes them by that name in each call.

    >>> x, out, init = np.array([8, 3, 5], np.int32), np.empty(1, np.int32), np.array([42], np.int32)
    >>> plan = par.reduce_into(x, out, lambda a, b: a if a < b else b, init)
    >>> temp = np.empty(plan(None, x, out, len(x), init), np.uint8)
    >>> _ = plan(temp, x, out, len(x), init)
    >>> out
    array([3], dtype=int32)
    """
    options = dtype, commutative, fastmath, axis, keepdims, num_segments
    return ReducePlan(options, h_init, (d_in, d_out, offsets), (op, map, finish))
