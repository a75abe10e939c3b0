"""top_k: the first k items of a stable sort, found without sorting the rest."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .. import _types as types
from .._algorithm import Plan, one_call
from .._call import Call
from .._kernel import FIRST_ONLY, Kernel, Sizes
from .._nodes import Node
from .._options import integer
from ._compacting import split_output
from ._groups import absolute_flag, zipped
from ._sorting import Order, Sorting

if TYPE_CHECKING:
    from .._compiler.emitter import Emitter, Value

# By the size of a key: the largest k that the streaming kernel takes, and also a row that fits a merge sort's tile.
MOST_SELECTED = {4: 2304, 8: 1792, 16: 768}
LEAST_TILE = 256


def _most_for(size: int) -> int:
    return next((most for limit, most in MOST_SELECTED.items() if size <= limit), 0)


class TopK(Sorting):
    outputs: tuple[Node, Node]
    k_at: int

    def place(self, g: Emitter, group: Value, start: Value, position: Value, item: Value, kept: Value) -> None:
        with g.when(group >= 0):
            self._store(g, group, position - start, item, self.index(g, kept, start))

    def count(self, g: Emitter, group: Value, rank: Value) -> None:
        self._store(g, group, rank, g.zero(self.value), g.integer(-1))

    def _store(self, g: Emitter, group: Value, rank: Value, *results: Value) -> None:
        for out, result in zip(self.outputs, results, strict=True):
            out.store(g, group * g.state_integer(self.k_at) + rank, result)


def _setup(
    call: Call,
    init: None,
    x: Node,
    out: Node | None,
    offsets: Node | None,
    key: Node | None,
    num_items: Any,
    k: Any,
    largest: Any,
    axis: Any,
    num_segments: Any,
    absolute: Any,
) -> tuple[Kernel, Sizes]:
    order, k = Order(call, x, *call.items(x, num_items), offsets, axis, num_segments), integer("k", k)
    if k < 0:
        raise ValueError(f"k is {k}: expected 0 or more")
    if k > order.length and not offsets and not call.of_samples:
        raise ValueError(f"k is {k}, but there are {order.length} items to choose from")
    absolute = absolute_flag(absolute, order.axis)
    shape = (order.groups, k) if offsets else order.result_shape(k)
    values, indices = split_output(out, 2)
    values = call.output(values, shape, x.type, types.native(x.declared))
    outputs = values, call.index_output(indices, shape, order.length - 1, bool(offsets))
    parts = order.parts(key, None, largest, "largest")
    parts["mode"] |= FIRST_ONLY
    # Short rows share a block of the merge sort. They must fit its tile, so that they need no scratch.
    tile = _most_for(max(parts["key_bytes"], types.slot_bytes(parts["value"]))) or LEAST_TILE
    is_streamed = not offsets and order.groups and (order.axis is None or order.is_longer_than(tile))
    if is_streamed and 0 < k <= _most_for(parts["key_bytes"]) and not order.is_longer_than(2**32 - 2):
        parts["algorithm"] = "top_k"

    def bind(output: Node) -> Node:
        view = output, order.out_shape(output, shape), order.order
        # Along an earlier axis the outputs are strided as the input is, and `precompile` only knows that of ports.
        return call.port(*view, moved=False).node if order.axis not in (None, len(shape) - 1) else call.bind(*view)

    kernel = TopK(
        **parts,
        kept=order.index_type,
        input=call.port(zipped(call, x), order.shape, order.order),
        outputs=tuple(map(bind, outputs)),
        k_at=call.keep(k),
        absolute=absolute,
    )
    return kernel, Sizes(order.count if k or offsets else 0, order.groups, k)


_top_k = one_call("top_k", _setup, "x out offsets key")


def top_k(
    x: Any,
    k: int,
    key: Any = None,
    largest: bool | tuple[bool, ...] = True,
    *,
    axis: int | None = -1,
    offsets: Any = None,
    num_segments: int | None = None,
    absolute: bool = False,
    out: Any = None,
    num_items: int | None = None,
    stream: Any = None,
) -> Any:
    """Returns `(values, indices)` of the `k` largest or smallest items: best first, and ties by the lower index.

    `key` and the groups are as in `sort`. With `offsets` there is a row of `k` for each segment, and where a segment
    has too few items the index is -1 and the value 0. PyTorch calls this `topk`.

    >>> par.top_k(np.array([5, 9, 1, 9]), 3)
    (array([9, 9, 5]), array([1, 3, 0]))
    """
    return _top_k.call(
        stream, out, num_items, (k, largest, axis, num_segments, absolute), None, None, x, out, offsets, key
    )


class TopKPlan(Plan):
    name, setup, labels = "top_k", _setup, ["d_in", "(d_values, d_indices)", "offsets", "key"]

    def __call__(
        self,
        temp_storage: Any,
        d_in: Any,
        d_values: Any,
        d_indices: Any,
        num_items: int | None = None,
        stream: Any = None,
        offsets: Any = None,
    ) -> int:
        return self._run(temp_storage, stream, num_items, None, d_in, (d_values, d_indices), offsets)


def top_k_into(
    d_in: Any,
    d_values: Any,
    d_indices: Any,
    k: int,
    key: Any = None,
    largest: bool | tuple[bool, ...] = True,
    *,
    axis: int | None = -1,
    offsets: Any = None,
    num_segments: int | None = None,
    absolute: bool = False,
) -> TopKPlan:
    """Plans `top_k`. Call it as `plan(temp_storage, d_in, d_values, d_indices, num_items)`.

    >>> arrays = np.array([5, 9, 1]), np.empty(2, int), np.empty(2, int)
    >>> plan = par.top_k_into(*arrays, 2, largest=False)
    >>> _ = plan(np.empty(plan(None, *arrays), np.uint8), *arrays)
    >>> arrays[1:]
    (array([1, 5]), array([2, 0]))
    """
    return TopKPlan((k, largest, axis, num_segments, absolute), None, (d_in, (d_values, d_indices), offsets), (key,))
