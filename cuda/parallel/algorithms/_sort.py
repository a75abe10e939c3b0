"""Stable sorts. A whole sequence or a long row goes by radix; shorter rows, segments and `less=` go by merging."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _types as types
from .._algorithm import Plan, one_call
from .._call import Call
from .._kernel import BY_OFFSETS, BY_ROWS, DIRECT, Kernel, Port, Sizes
from .._nodes import Node
from .._storage import Array
from ._argreduce import ArgminPlan
from ._compacting import split_output
from ._groups import absolute_flag, paired_items, zipped
from ._sorting import Order, Sorting, check_size

if TYPE_CHECKING:
    from .._compiler.emitter import Emitter, Value


class Sort(Sorting):
    def carry(self, g: Emitter, index: Value) -> Value:
        return g.convert(self.input.node.children[1].load(g, index), self.kept) if self.kept else index

    def place(self, g: Emitter, group: Value, start: Value, position: Value, item: Value, kept: Value) -> None:
        assert self.output
        self.output.node.store(g, position, g.compound([item, kept] if self.kept else [item]))


class Argsort(Sorting):
    def place(self, g: Emitter, group: Value, start: Value, position: Value, item: Value, kept: Value) -> None:
        assert self.output
        self.output.node.store(g, position, self.index(g, kept, start))


def _is_direct(source: Port, output: Port) -> bool:
    """Whether the arrays can serve as the sort's own buffers."""

    def is_plain(node: Node) -> bool:
        if not isinstance(node, Array) or not isinstance(stored := node.stored, types.Scalar):
            return False
        return node.layout == stored.size == node.align >= 4 and not stored.swapped

    pairs = zip(source.node.children, output.node.children, strict=True)
    return all(is_plain(a) and is_plain(b) and a.declared == b.declared for a, b in pairs)


def _set_up_sort(
    call: Call,
    init: None,
    x: Node,
    values: Node | None,
    out: Node | None,
    offsets: Node | None,
    key: Node | None,
    less: Node | None,
    num_items: Any,
    descending: Any,
    axis: Any,
    num_segments: Any,
) -> tuple[Kernel, Sizes]:
    has_values = call.name == "sort_by_key"
    shape, count = paired_items(call, x, values, num_items) if has_values else call.items(x, num_items)  # type: ignore[arg-type]
    order = Order(call, x, shape, count, offsets, axis, num_segments)
    sources, shape = [x, values] if values else [x], order.result_shape(order.length)
    given = split_output(out, 2) if values else (out,)
    outputs = [call.output(o, shape, s.type, types.native(s.declared)) for o, s in zip(given, sources, strict=True)]
    parts = order.parts(key, less, descending)
    if values:
        parts["kept"] = types.strong(values.type)
        check_size(parts["kept"], f"an item of {values.name}")
    if len(out_shapes := {order.out_shape(output, shape) for output in outputs if output.shape is not None}) > 1:
        raise ValueError(f"the outputs differ in shape: {', '.join(map(str, out_shapes))}")
    source = call.port(zipped(call, *sources), order.shape, order.order)
    output = call.port(zipped(call, *outputs), out_shapes.pop() if out_shapes else shape, order.order)
    if parts["algorithm"] == "sort" and parts["key_bytes"] % 2 == 0 and _is_direct(source, output):
        parts["mode"] |= DIRECT
    is_whole = not parts["mode"] & (BY_OFFSETS | BY_ROWS)
    kernel = Sort(**parts, input=source, output=output, in_place=not values, any_length=is_whole)
    return kernel, Sizes(order.count, order.groups)


def _set_up_argsort(
    call: Call,
    init: None,
    x: Node,
    out: Node | None,
    offsets: Node | None,
    key: Node | None,
    less: Node | None,
    num_items: Any,
    descending: Any,
    axis: Any,
    num_segments: Any,
    absolute: Any,
) -> tuple[Kernel, Sizes]:
    order = Order(call, x, *call.items(x, num_items), offsets, axis, num_segments)
    absolute = absolute_flag(absolute, order.axis)
    out = call.index_output(out, shape := order.result_shape(order.length), order.length - 1, bool(offsets))
    kernel = Argsort(
        **order.parts(key, less, descending),
        kept=order.index_type,
        input=call.port(zipped(call, x), order.shape, order.order),
        output=call.port(out, order.out_shape(out, shape), order.order, moved=False),
        absolute=absolute,
    )
    return kernel, Sizes(order.count, order.groups)


_sort = one_call("sort", _set_up_sort, "x values out offsets key less")
_sort_by_key = one_call("sort_by_key", _set_up_sort, "keys x out offsets key less")
_argsort = one_call("argsort", _set_up_argsort, "x out offsets key less")


def _numpy_can_sort(x: Any) -> bool:
    """Its quickest sort is not stable, which shows only where equal items differ: in zeros' signs and NaNs' bits."""
    if (
        type(x) is not np.ndarray
        or x.dtype.kind not in "iuf"
        or x.dtype.itemsize > 8
        or not (x.dtype.isnative and x.ndim)
    ):
        return False
    return x.dtype.kind != "f" or not (np.signbit(x[x == 0]).any() or np.isnan(x).any())


def sort(
    x: Any,
    key: Any = None,
    less: Any = None,
    descending: bool | tuple[bool, ...] = False,
    *,
    axis: int | None = -1,
    offsets: Any = None,
    num_segments: int | None = None,
    out: Any = None,
    num_items: int | None = None,
    stream: Any = None,
) -> Any:
    """The items in order: along `axis`, all of them with `axis=None`, or within each segment between `offsets`.

    It is stable, also when descending, and NaN is the largest. `key` gives a number or a tuple of numbers to order an
    item by. `less` compares two items instead, which is several times slower. For tuples, `descending` may give a
    direction for each field.

    >>> par.sort(np.array([3, -1, -4, 1]), key=abs)
    array([-1,  1,  3, -4])
    """
    if (
        key is less is offsets is num_segments is out is num_items is stream is None
        and descending is False
        and (axis is None or type(axis) is int)
        and _numpy_can_sort(x)
    ):
        return np.sort(x, axis)
    return _sort.call(
        stream, out, num_items, (descending, axis, num_segments), None, None, x, None, out, offsets, key, less
    )


def sort_by_key(
    keys: Any,
    x: Any,
    key: Any = None,
    less: Any = None,
    descending: bool | tuple[bool, ...] = False,
    *,
    axis: int | None = -1,
    offsets: Any = None,
    num_segments: int | None = None,
    out: Any = None,
    num_items: int | None = None,
    stream: Any = None,
) -> Any:
    """Returns `(keys, values)`: `keys` as `sort` orders them, and each item of `x` beside its key. `out` is a pair.

    >>> par.sort_by_key(np.array([2, 0, 1]), np.array([0.5, 1.5, 2.5]))
    (array([0, 1, 2]), array([1.5, 2.5, 0.5]))
    """
    return _sort_by_key.call(
        stream, out, num_items, (descending, axis, num_segments), None, None, keys, x, out, offsets, key, less
    )


def argsort(
    x: Any,
    key: Any = None,
    less: Any = None,
    descending: bool | tuple[bool, ...] = False,
    *,
    axis: int | None = -1,
    offsets: Any = None,
    num_segments: int | None = None,
    absolute: bool = False,
    out: Any = None,
    num_items: int | None = None,
    stream: Any = None,
) -> Any:
    """The indices that put the items in the order of `sort`.

    They count from the group's start, and are -1 outside all segments; or from the input's, with `absolute=True`.

    >>> par.argsort(np.array([5, 7, 5]), descending=True)
    array([1, 0, 2])
    """
    return _argsort.call(
        stream, out, num_items, (descending, axis, num_segments, absolute), None, None, x, out, offsets, key, less
    )


class SortPlan(Plan):
    name, setup, labels = "sort", _set_up_sort, ["d_in", "values", "d_out", "offsets", "key", "less"]

    def __call__(
        self,
        temp_storage: Any,
        d_in: Any,
        d_out: Any,
        num_items: int | None = None,
        stream: Any = None,
        offsets: Any = None,
    ) -> int:
        return self._run(temp_storage, stream, num_items, None, d_in, None, d_out, offsets)


class ArgsortPlan(ArgminPlan):
    name, setup, labels = "argsort", _set_up_argsort, ["d_in", "d_out", "offsets", "key", "less"]  # type: ignore[assignment]


class SortByKeyPlan(Plan):
    name, setup = "sort_by_key", _set_up_sort
    labels = ["d_keys", "d_in", "(d_keys_out, d_out)", "offsets", "key", "less"]  # noqa: RUF012

    def __call__(
        self,
        temp_storage: Any,
        d_keys: Any,
        d_in: Any,
        d_keys_out: Any,
        d_out: Any,
        num_items: int | None = None,
        stream: Any = None,
        offsets: Any = None,
    ) -> int:
        return self._run(temp_storage, stream, num_items, None, d_keys, d_in, (d_keys_out, d_out), offsets)


def sort_into(
    d_in: Any,
    d_out: Any,
    key: Any = None,
    less: Any = None,
    *,
    offsets: Any = None,
    descending: bool | tuple[bool, ...] = False,
    axis: int | None = -1,
    num_segments: int | None = None,
) -> SortPlan:
    """Plans `sort`, with its keywords. Call it as `plan(temp_storage, d_in, d_out, num_items)`.

    >>> x = np.array([3, 1, 2])
    >>> plan = par.sort_into(x, x, descending=True)
    >>> _ = plan(np.empty(plan(None, x, x, 3), np.uint8), x, x, 3)
    >>> x
    array([3, 2, 1])
    """
    return SortPlan((descending, axis, num_segments), None, (d_in, None, d_out, offsets), (key, less))


def argsort_into(
    d_in: Any,
    d_out: Any,
    key: Any = None,
    less: Any = None,
    *,
    offsets: Any = None,
    absolute: bool = False,
    descending: bool | tuple[bool, ...] = False,
    axis: int | None = -1,
    num_segments: int | None = None,
) -> ArgsortPlan:
    """Plans `argsort`, with its keywords. Call it as `plan(temp_storage, d_in, d_out, num_items)`.

    >>> par.argsort_into(np.empty(0), np.empty(0, np.int32))
    <plan argsort(d_in: float64, d_out: int32)>
    """
    return ArgsortPlan((descending, axis, num_segments, absolute), None, (d_in, d_out, offsets), (key, less))


def sort_by_key_into(
    d_keys: Any,
    d_in: Any,
    d_keys_out: Any,
    d_out: Any,
    key: Any = None,
    less: Any = None,
    *,
    offsets: Any = None,
    descending: bool | tuple[bool, ...] = False,
    axis: int | None = -1,
    num_segments: int | None = None,
) -> SortByKeyPlan:
    """Plans `sort_by_key`. Call it as `plan(temp_storage, d_keys, d_in, d_keys_out, d_out, num_items)`.

    >>> arrays = np.array([2, 0, 1]), np.array([5, 6, 7]), np.zeros(3, int), np.zeros(3, int)
    >>> plan = par.sort_by_key_into(*arrays)
    >>> _ = plan(np.empty(plan(None, *arrays), np.uint8), *arrays)
    >>> arrays[3]
    array([6, 7, 5])
    """
    return SortByKeyPlan(
        (descending, axis, num_segments), None, (d_keys, d_in, (d_keys_out, d_out), offsets), (key, less)
    )
