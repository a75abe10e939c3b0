"""How `axis=` and `offsets=` divide the items, and the order in which a kernel visits them."""

import math
from typing import Any

from ..._core import modes, shapes, types
from ..._core.options import flag, integer, some_axes
from ..._core.shapes import Shape
from ..._ir import Group, Node, Sizes, Walk
from ..._ir.lazy import Position
from ..._ir.storage import arrays_in
from ..._runtime import Arguments, Call, check_sequence
from .cuts import Cuts
from .packing import pack


class _Default(int):
    """An axis that the user did not name, so that offsets cut the first instead."""

    def __repr__(self) -> str:
        return "<the last, or with offsets the first>"


class SomeAxes(tuple[int, ...]):
    """Axes that together make one line."""


LAST: int = _Default(-1)


def is_named(axis: Any) -> bool:
    return axis is not None and not isinstance(axis, _Default)


def memory_order(node: Node, shape: Shape) -> Walk:
    """The axes by the falling strides of the first array, and flipped if that runs backwards."""
    array = next((array for array in arrays_in(node) if array.shape == shape), None)
    if not array or array.is_dense:
        return Walk(shape)
    order = sorted(range(len(shape)), key=lambda axis: (array.strides[axis] != 0, -abs(array.strides[axis])))
    return Walk(shape, order, all(stride < 0 for stride in array.strides))


class Groups:
    """The items as (outer, length, inner). Each line along the middle is a group, or offsets cut it into segments.

    The axes go in the order of memory, or with `by_line` so that a line's items are neighbours and `inner` is 1.
    """

    def __init__(
        self,
        call: Call,
        source: Node,
        given: Arguments,
        *,
        keeps_order: bool = True,
        one_axis: bool = False,
        by_line: bool = False,
        results: Node | None = None,  # something with an item for each segment, to count endless offsets by
    ) -> None:
        self.call, axis, offsets = call, given.axis, given.offsets
        if offsets and (isinstance(axis, _Default) or (axis is None and not by_line)):
            axis = 0
        self.shape, self.count = shape, count = call.items(source, given.num_items, axis)
        if axis is None:
            self.along = None  # one line of all the items
        elif one_axis or (by_line and not isinstance(axis, SomeAxes)) or offsets:
            axes = some_axes(integer("axis", axis), len(shape) or int(by_line))
            self.along = axes if len(shape) > 1 else None
        else:
            axes = some_axes(axis, len(shape))
            self.along = axes if len(axes) < len(shape) or call.planned else None  # a plan's scratch serves any shape
        message = f"num_items is {count}, but along an axis all {math.prod(shape)} items take part"
        call.expect(self.along is None or count == math.prod(shape), message)
        if given.num_segments is not None and not offsets:
            raise ValueError("num_segments needs offsets or labels")
        self.absolute = flag("absolute", given.absolute)
        if self.absolute and self.along and not offsets:
            raise ValueError("absolute=True is for offsets: along an axis, indices count from the axis's start")
        self._arrange(source, keeps_order or bool(offsets), by_line)
        self.bounds: tuple[Node, ...] = ()
        self.num_segments = self._read_offsets(offsets, given.num_segments, results) if offsets else 0
        self._packed: tuple[Node, ...] = ()

    def _arrange(self, source: Node, keeps_order: bool, by_line: bool) -> None:
        shape, along = self.shape, self.along
        self.outer, self.length, self.inner, self.walk = 1, self.count, 1, Walk(shape)
        if along is None:
            if not keeps_order and self.count == math.prod(shape):
                self.walk = memory_order(source, shape)
            return
        by_stride = list(memory_order(source, shape).order or range(len(shape)))
        fastest = max((by_stride.index(axis) for axis in along if shape[axis] > 1), default=len(shape))
        parts = (range(len(shape)), ()) if by_line else (by_stride[:fastest], by_stride[fastest:])
        outer, inner = ([axis for axis in part if axis not in along] for part in parts)
        middle = list(along) if keeps_order else [axis for axis in by_stride if axis in along]
        self.outer, self.length, self.inner = (math.prod(shape[axis] for axis in p) for p in (outer, middle, inner))
        self.walk = Walk(shape, outer + middle + inner)

    def _read_offsets(self, offsets: Node, count: int | None, results: Node | None) -> int:
        """Returns the number of segments in a line."""
        is_pair = isinstance(offsets, Group) and len(offsets.children) == 2
        self.bounds = offsets.children if is_pair else (offsets,)
        for part in self.bounds:
            check_sequence(part)
            if part.type.kind not in "iu":
                raise TypeError(f"{part.name} is {part.type}: expected integers")
        expect = self.call.expect
        found = shapes.distinct(self.call.items(part)[0] for part in self.bounds if part.shape is not None)
        expected = "two sequences of one length" if is_pair else "one axis, with one position more than segments"
        is_sound = len(found) <= 1 and all(len(shape) == 1 and (is_pair or shape[0] > 0) for shape in found)
        expect(is_sound, f"offsets has shape {' and '.join(map(str, found))}: expected {expected}")
        most = math.prod(found[0]) - int(not is_pair) if found else None
        if count is None:
            count = most if found else next(iter(((results and results.shape) or ())[self.cut_axis :]), None)
        expect(count is not None, "the offsets are endless, so num_segments is needed")
        count, message = (
            integer("num_segments", count or 0),
            f"num_segments is {count}, but the offsets describe {most}",
        )
        expect(0 <= count <= (2**60 if most is None else most), message)
        return max(count, 0)

    @property
    def cut_axis(self) -> int:
        return self.along[0] if self.along else 0

    @property
    def lines(self) -> int:
        return self.outer * self.inner

    @property
    def is_pair(self) -> bool:
        return len(self.bounds) == 2

    @property
    def has_lines(self) -> bool:
        """Whether offsets cut several lines."""
        return bool(self.bounds and self.along and (self.lines != 1 or self.call.planned))

    @property
    def mode(self) -> int:
        return modes.BY_OFFSETS * (len(self.bounds) == 1)

    @property
    def sizes(self) -> Sizes:
        if self.has_lines:
            return Sizes(self.count, self.num_segments, self.inner, self.outer) if self.lines else Sizes(0, 0, 1, 1)
        if self.bounds:
            return Sizes(self.count, self.num_segments)
        return Sizes(self.count, self.lines, 0 if self.along is None else self.inner if self.count else 1)

    def resized(self, *extents: int) -> Walk:
        """For results that have these axes in place of each one that is grouped, in the kernel's order."""
        if self.along is None:
            return Walk(extents)
        parts = [extents if axis in self.along else (n,) for axis, n in enumerate(self.shape)]
        firsts = [sum(map(len, parts[:axis])) for axis in range(len(parts))]
        order = [firsts[axis] + i for axis in self.walk.order or () for i in range(len(parts[axis]))]
        return Walk(sum(parts, ()), order)

    def of_groups(self, keepdims: bool = False) -> Walk:
        """For one result a group."""
        if self.bounds and keepdims:
            raise ValueError("keepdims=True is for axes: with offsets there is one result for each segment")
        if self.bounds:
            return self.resized(self.num_segments)
        return Walk((1,) * len(self.shape) * keepdims) if self.along is None else self.resized(*[1] * keepdims)

    def pack(self, may_overlap: bool = False) -> bool:
        """For a kernel that takes only adjacent segments. Returns whether items have moved for it."""
        if self.is_pair and self.num_segments and self.lines:
            self._packed = pack(self.call, self.bounds, self.num_segments, self.length, may_overlap)
        elif self.is_pair:
            self.bounds = (Position(self.call, "offsets"),)
        return bool(self._packed)

    def cuts(self) -> Cuts:
        """Binds the groups for the next kernel."""
        bounds = self.bounds if self.lines else tuple(Position(self.call, "offsets") for _ in self.bounds)
        return Cuts(
            self.call.state.keep(self.length if self.lines else 0, self.inner, self.sizes.num_groups, self.lines),
            tuple(self.call.bind(part, Walk(part.shape or (self.num_segments + 1,))) for part in bounds),
            tuple(map(self.call.bind, self._packed)),
        )


def check_paired(call: Call, keys: Node, x: Node) -> None:
    check_sequence(x)
    check_sequence(keys)
    types.check_value(keys.type, f"an item of {keys.name}")
    message = f"{keys.name} has shape {keys.shape}, but {x.name} has shape {x.shape}"
    call.expect(len(shapes.distinct((keys.shape, x.shape))) <= 1, message)
