"""Groups by `labels=`, and the permutation that makes segments of them."""

import math
from typing import Any

import numpy as np

from ..._core import types
from ..._core.options import integer, some_axes
from ..._ir import Emitter, Group, Node, Value, Walk, zipped
from ..._ir.derived import Along, Beside, Derived, Length, Walked, partial
from ..._ir.lazy import Flat, Gather, Position
from ..._ir.storage import Array
from ..._runtime import Arguments, Call, algorithm, check_sequence, planner, run
from .._composing import check_mask, for_each, index_type, made_once, positions, same
from .groups import is_named

MOST_LABELS = 2**31 - 1


def checked(g: Emitter, label: Value, count: Value) -> Value:
    """-1 for no group."""
    g.check(label < count, IndexError, "a label is num_segments or more")
    return g.convert(g.select(label < 0, -1, g.convert(label, types.INT64)), types.INT32)


def _one_byte(shift: int, label: Any) -> Any:
    return np.uint8(np.int64(label) >> shift)


def _two_bytes(shift: int, label: Any) -> Any:
    return np.uint16(np.int64(label) >> shift)


def _three_bytes(shift: int, label: Any) -> Any:
    return np.uint8(np.int64(label) >> shift >> 16), np.uint16(np.int64(label) >> shift)


def _four_bytes(shift: int, label: Any) -> Any:
    return np.uint32(np.int64(label) >> shift)


def high_bits(call: Call, shift: int, largest: int) -> Node:
    """A sort's key for labels, with no more bytes to pass over than `largest` has."""
    keys = _one_byte, _two_bytes, _three_bytes, _four_bytes
    return partial(call, next(key for i, key in enumerate(keys, 1) if largest < 256**i), Length(call, shift))


def _last_if_none(g: Emitter, label: Value, count: Value) -> Value:
    label = checked(g, label, count)
    return g.select(label < 0, count, label)


def _find_start(g: Emitter, label: Value, ordered: Node, offsets: Node, count: Value) -> None:
    offsets.store(g, label, g.bisect(g.integer(0), count, lambda i: ordered.load(g, i) >= label))


def _unless(g: Emitter, pair: Value, count: Value) -> Value:
    label, counts = g.fields(pair)
    return checked(g, g.select(counts, label, g.zero(g.type_of(label))), count) | counts - 1


def _moved(g: Emitter, parts: Value, inner: Value) -> Value:
    position, row, source = g.fields(parts)
    return position + (g.convert(source, types.INT64) - row) * inner


class Labels:
    """`count` labels for the `length` rows along `axis` of the items' `shape`."""

    def __init__(self, call: Call, given: Arguments) -> None:
        self.call, self.given, x, labels = call, given, given.x, given.labels
        assert labels
        for name in ("offsets", "window", "keepdims"):
            if getattr(given, name) is not None and getattr(given, name) is not False:
                raise ValueError(f"labels and {name} cannot both be given")
        check_sequence(labels)
        if labels.type.kind not in "biu":
            raise TypeError(f"{labels.name} is {labels.type}: expected integers, such as the inverse of `unique`")
        if given.num_segments is None:
            raise TypeError("a plan with labels needs num_segments")
        self.count = integer("num_segments", given.num_segments)
        if not 0 <= self.count <= MOST_LABELS:
            raise ValueError(f"num_segments is {self.count}: expected 0 to {MOST_LABELS}")
        axis = integer("axis", given.axis) if is_named(given.axis) else 0
        self.shape, items = shape, _ = call.items(labels if x.shape is None else x, given.num_items, axis)
        self.axis = some_axes(axis, len(shape))[0]
        self.length = shape[self.axis] if shape[1:] else items
        message = f"num_items is {items}, but along an axis all {math.prod(shape)} items take part"
        call.expect(len(shape) == 1 or items == math.prod(shape), message)
        message = f"{labels.name} has shape {labels.shape}: expected one for each of the {shape[self.axis]} rows"
        call.expect(labels.shape in (None, (shape[self.axis],)), f"{message} along axis {self.axis}")
        self.labels = made_once(call, labels, (shape[self.axis],), self.length)

    def without(self, mask: Node | None) -> Node:
        """The labels of single items, of which those that a mask leaves out have none."""
        if not mask:
            return self.labels
        check_mask(self.call, mask, self.shape)
        mask = made_once(self.call, mask, self.shape, self.length)
        return Derived(types.INT32, _unless, Beside(self.labels, mask), self.count)

    def sort(self, order: Node | None = None, offsets: Node | None = None) -> Arguments:
        """Finds `order` and `offsets`. Returns the arguments for the same call on `gathered` items."""
        call, length = self.call, self.length
        self.order = order or call.temporary((length,), index_type(length))
        self.offsets = offsets or call.temporary((self.count + 1,), types.INT64)
        keys, ordered = (
            Derived(types.UINT32, _last_if_none, self.labels, self.count),
            call.temporary((length,), types.UINT32),
        )
        rows, outputs = Derived(index_type(length), same, Position(call, "rows")), zipped(ordered, self.order)
        run(
            call,
            "sort_by_key",
            keys=keys,
            x=rows,
            key=high_bits(call, 0, self.count),
            out=outputs,
            axis=None,
            num_items=length,
        )
        for_each(call, self.count + 1, _find_start, ordered, self.offsets, length)
        return self.given.replacing(
            labels=None, offsets=self.offsets, axis=self.axis, num_items=None, num_segments=None
        )

    def gathered(self, node: Node) -> Node:
        """The rows of each label in turn, then those with none. To read, or to write."""
        call, shape, later = self.call, self.shape, len(self.shape) - 1 - self.axis
        for array in node.children if isinstance(node, Group) else (node,):
            if isinstance(array, Array):  # so an output may be exactly an input, as with offsets
                array.walked = "by label", array.strides, array.stored.size
        if not self.axis and (node.shape is not None or not later):
            return Gather(call, node.name, node, self.order)
        rows = Along(positions(call, self.length), later), Along(self.order, later)
        places = Derived(
            types.INT64, _moved, Beside(Position(call, "", shape), *rows), math.prod(shape[self.axis + 1 :])
        )
        return Gather(call, node.name, Flat(call, node.name, node), places)

    def scattered(self, out: Node) -> Node:
        self.call.into(out, Walk(self.shape if self.shape[1:] else (self.length,)), exact=len(self.shape) > 1)
        node: Any = self.gathered(out)
        node.is_output = True
        return node  # type: ignore[no-any-return]


def _set_up(call: Call, given: Arguments) -> None:
    if given.labels is None:
        raise TypeError("labels must be an array or an iterator, not None")
    call.expect(len(given.labels.shape or (0,)) == 1, f"labels has shape {given.labels.shape}: expected one axis")
    groups, outputs = Labels(call, given.replacing(x=given.labels)), []
    for out, count in zip(given.outputs(2), (groups.length, groups.count + 1), strict=True):
        out = call.index_output(out, (count,), groups.length)
        call.into(out, Walk((count,)))
        outputs.append(Walked(out, Walk(out.shape or (count,)), (count,)))
    groups.sort(*outputs)


@algorithm(_set_up)
def group(
    labels: Any, num_segments: int | None = None, *, out: Any = None, num_items: int | None = None, stream: Any = None
) -> Any:
    """Returns `(order, offsets)`: the stable permutation that brings equal labels together, and its groups' offsets.

    Items with a negative label come last, after `offsets[-1]`. For the edges of a graph, this is its CSR form.

    >>> par.group(np.array([1, 0, 1, -1, 0]))
    (array([1, 4, 0, 2, 3]), array([0, 2, 4]))
    """


group_into = planner(
    "group", ("np.array([1, 0, 1]), np.zeros(3, int), np.zeros(3, int)", ", 2", "[1 0 2] [0 1 3]"), "d_order, d_offsets"
)
