"""How `axis=` and `offsets=` divide the items, and the order in which a kernel visits them."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

from .. import _types as types
from .._call import Call
from .._kernel import Kernel, Sizes
from .._layout import Shape
from .._nodes import Group, Node
from .._options import flag, integer, some_axes
from .._storage import Array
from ._reduce_loops import BAD_OFFSETS

if TYPE_CHECKING:
    from .._compiler.emitter import Emitter, Value

OFFSET_FAULTS = {str(1 << 29): ["ValueError", BAD_OFFSETS]}  # `bad_offsets` in operators.cuh


class Grouped(Kernel):
    """A GPU kernel that checks its offsets itself, if it has any."""

    offsets: tuple[Node, ...] = ()

    @property
    def faults(self) -> dict[str, list[str]]:
        return OFFSET_FAULTS if self.offsets else {}


def broadcasts(shape: Shape, to: Shape) -> bool:
    return len(shape) <= len(to) and all(n in (1, m) for n, m in zip(shape[::-1], to[::-1], strict=False))


def arrays_in(node: Node) -> list[Array]:
    return [node] if isinstance(node, Array) else [array for child in node.children for array in arrays_in(child)]


def memory_order(node: Node, shape: Shape) -> tuple[list[int], bool]:
    """The axes by the falling strides of the first array, and whether that array runs backwards."""
    if not (strides := next((array.strides for array in arrays_in(node) if array.shape == shape), None)):
        return list(range(len(shape))), False
    return sorted(range(len(shape)), key=lambda axis: -abs(strides[axis]) or -math.inf), max(strides) < 0


class Axes(NamedTuple):
    """An array seen as (outer, length, inner), with the groups along the middle, in the order of its memory."""

    order: list[int]  # of the input's axes
    along: tuple[int, ...]
    length: int
    sizes: Sizes

    @classmethod
    def of(cls, source: Node, shape: Shape, axis: Any, keeps_order: bool) -> Axes:
        along = some_axes(axis, len(shape))
        by_stride = memory_order(source, shape)[0]
        middle = list(along) if keeps_order else [axis for axis in by_stride if axis in along]
        fastest = max((by_stride.index(axis) for axis in along if shape[axis] > 1), default=len(shape))
        outer, inner = (
            [axis for axis in part if axis not in along] for part in (by_stride[:fastest], by_stride[fastest:])
        )
        length, columns = (math.prod(shape[axis] for axis in part) for part in (middle, inner))
        groups = math.prod(shape[axis] for axis in outer) * columns
        return cls(
            outer + middle + inner, along, length, Sizes(groups * length, groups, columns if groups * length else 1)
        )

    def group_shape(self, shape: Shape, keepdims: bool = False) -> Shape:
        return tuple(
            1 if axis in self.along else n for axis, n in enumerate(shape) if keepdims or axis not in self.along
        )

    def group_order(self, keepdims: bool = False) -> list[int]:
        kept = [axis for axis in self.order if keepdims or axis not in self.along]
        return [sorted(kept).index(axis) for axis in kept]


class Segments(NamedTuple):
    """`offsets=`: one sequence of positions, or a pair of them."""

    parts: tuple[Node, ...]
    total: int  # how many segments

    @classmethod
    def of(cls, call: Call, offsets: Node, num_segments: Any, out: Node | None = None, pairs: bool = False) -> Segments:
        is_pair = isinstance(offsets, Group) and len(offsets.children) == 2
        if is_pair and not pairs:
            raise TypeError(f"{call.name} takes one array of offsets: only reductions take (starts, ends)")
        parts = offsets.children if is_pair else (offsets,)
        for part in parts:
            call.items(part, 0)
            if not isinstance(part.type, types.Scalar) or part.type.kind not in "iu":
                raise TypeError(f"{part.name} is {part.type}: expected integers")
        shapes = {part.shape for part in parts} - {None}
        if call.of_samples:
            return cls(parts, 1)
        if len(shapes) > 1 or any(len(shape) != 1 or shape[0] < 2 - len(parts) for shape in shapes):  # type: ignore[arg-type, index]
            expected = "two sequences of one length" if is_pair else "one axis, with one position more than segments"
            raise ValueError(f"offsets has shape {' and '.join(map(str, shapes))}: expected {expected}")
        most = shapes.pop()[0] + len(parts) - 2 if shapes else None  # type: ignore[index]
        if num_segments is None:
            num_segments = most if most is not None else out.shape[0] if out and out.shape else None
        if num_segments is None:
            raise ValueError("the offsets are endless, so num_segments is needed")
        if not 0 <= integer("num_segments", num_segments) <= (2**60 if most is None else most):
            raise ValueError(f"num_segments is {num_segments}, but the offsets describe {most}")
        return cls(parts, int(num_segments))

    def bind(self, call: Call) -> tuple[Node, ...]:
        return tuple(call.bind(part, part.shape or (self.total + 1,)) for part in self.parts)


def check_one_grouping(axis: Any, offsets: Node | None, num_segments: Any, count: int, shape: Shape) -> None:
    if num_segments is not None and not offsets:
        raise ValueError("num_segments needs offsets")
    if axis is not None and offsets:
        raise ValueError("axis and offsets cannot both be given")
    if axis is not None and count != math.prod(shape):
        raise ValueError(f"num_items is {count}, but along an axis all {math.prod(shape)} items take part")


def absolute_flag(absolute: Any, axis: Any) -> bool:
    if flag("absolute", absolute) and axis is not None:
        raise ValueError("absolute=True is for offsets: along an axis, indices count from the axis's start")
    return bool(absolute)


def paired_items(call: Call, keys: Node, x: Node, num_items: Any) -> tuple[Shape, int]:
    call.items(x, 0)
    call.items(keys, 0)
    types.check_value(keys.type, f"an item of {keys.name}")
    if len({keys.shape, x.shape} - {None}) > 1 and not call.of_samples:
        raise ValueError(f"{keys.name} has shape {keys.shape}, but {x.name} has shape {x.shape}")
    return call.items(x if keys.shape is None else keys, num_items)


def zipped(call: Call, *parts: Node) -> Node:
    group = Group(call, "the keys and values", "tuple", (), None)
    group.children = parts
    return group


def position(g: Emitter, offsets: Node, index: Value) -> Value:
    return g.convert(offsets.load(g, index), types.INT64)
