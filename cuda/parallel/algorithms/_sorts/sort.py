"""Stable sorts."""

from typing import Any

import numpy as np

from ..._core import shapes, types
from ..._ir import Emitter, Value, zipped
from ..._ir.storage import arrays_in
from ..._runtime import Arguments, Call, algorithm, planner
from .._groups import LAST, check_paired
from .sorting import Order, Sorting


class Sort(Sorting):
    def carry(self, g: Emitter, index: Value) -> Value:
        return g.convert(self.input.node.children[1].load(g, self.real(g, index)), self.kept) if self.kept else index

    def place(self, g: Emitter, group: Value, start: Value, position: Value, item: Value, kept: Value) -> None:
        assert self.output
        self.output.node.store(g, self.real(g, position), g.compound([item, kept] if self.kept else [item]))


class Argsort(Sorting):
    def place(self, g: Emitter, group: Value, start: Value, position: Value, item: Value, kept: Value) -> None:
        assert self.output
        self.output.node.store(g, self.real(g, position), self.index(g, kept, start))


def _set_up_sort(call: Call, given: Arguments) -> None:
    if given.keys:
        check_paired(call, given.keys, given.x)
    order = Order(call, given, given.keys, given.x) if given.keys else Order(call, given, given.x)
    walk, outs = order.groups.resized(order.groups.length), given.outputs(2) if given.keys else (given.out,)
    outputs = [call.item_output(out, walk.shape, source) for out, source in zip(outs, order.sources, strict=True)]
    found = shapes.distinct(output.shape for output in outputs)
    call.expect(len(found) <= 1, f"the outputs differ in shape: {', '.join(map(str, found))}")
    parts = order.parts() | {"kept": types.strong(given.x.type) if given.keys else None}
    into = order.into(next((output for output in outputs if output.shape is not None), outputs[0]), walk)
    in_place = not given.keys or any(array.is_given for array in arrays_in(zipped(*outputs)))  # pairs pay for it
    call.launch(Sort(**parts, output=call.port(zipped(*outputs), into, order.moved), in_place=in_place), order.sizes)


def _set_up_argsort(call: Call, given: Arguments) -> None:
    groups = (order := Order(call, given, given.x)).groups
    walk = groups.resized(groups.length)
    out = call.index_output(given.out, walk.shape, groups.length - 1, bool(groups.bounds))
    parts = order.parts() | {"output": call.port(out, order.into(out, walk), moved=False)}
    call.launch(Argsort(**parts, kept=order.index_type, absolute=groups.absolute), order.sizes)


def _numpy_can_sort(x: Any) -> bool:
    """Its quickest sort is not stable, which shows only where equal items differ: in zeros' signs and NaNs' bits.

    With AVX-512, NumPy 2.4 leaves long arrays of float16 out of order.
    """
    if type(x) is not np.ndarray or not (x.dtype.char in "bhilBHILfd" and x.dtype.isnative and x.ndim):
        return False
    return x.dtype.kind != "f" or not (np.signbit(x[x == 0]).any() or np.isnan(x).any())


@algorithm(_set_up_sort, tries_first=True)
def sort(
    x: Any,
    key: Any = None,
    less: Any = None,
    descending: bool | tuple[bool, ...] = False,
    *,
    axis: int | None = LAST,
    offsets: Any = None,
    num_segments: int | None = None,
    out: Any = None,
    num_items: int | None = None,
    stream: Any = None,
) -> Any:
    """The items in order: along `axis`, all of them with `axis=None`, or within each segment between `offsets`.

    `offsets` cut the first axis unless `axis` is given. `out` may be exactly `x`.

    It is stable, also when descending, and NaN is the largest. `key` gives a number or a tuple of numbers to order an
    item by. `less` compares two items instead, which is several times slower. For tuples, `descending` may give a
    direction for each field.

    >>> par.sort(np.array([3, -1, -4, 1]), key=abs)
    array([-1,  1,  3, -4])
    """
    is_plain = key is less is offsets is num_segments is out is num_items is stream is None and descending is False
    return (
        np.sort(x, axis)
        if is_plain and (axis is None or axis is LAST or type(axis) is int) and _numpy_can_sort(x)
        else None
    )


@algorithm(_set_up_sort)
def sort_by_key(
    keys: Any,
    x: Any,
    key: Any = None,
    less: Any = None,
    descending: bool | tuple[bool, ...] = False,
    *,
    axis: int | None = LAST,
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


@algorithm(_set_up_argsort)
def argsort(
    x: Any,
    key: Any = None,
    less: Any = None,
    descending: bool | tuple[bool, ...] = False,
    *,
    axis: int | None = LAST,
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


sort_into = planner("sort", ("np.array([7, 7, 2]), np.zeros(3, int)", "", "[2 7 7]"))
argsort_into = planner("argsort", ("np.array([7, 7, 2]), np.zeros(3, int)", "", "[2 0 1]"))
sort_by_key_into = planner(
    "sort_by_key",
    ("np.array([7, 7, 2]), np.arange(3), *np.zeros((2, 3), int)", "", "[2 7 7] [2 0 1]"),
    outputs="d_keys_out, d_out",
)
