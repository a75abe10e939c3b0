"""Reduce: the initial value and the items, combined from left to right."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from .._algorithm import Plan, one_call
from .._call import Call
from .._kernel import Kernel, Sizes, Stage
from .._nodes import Node
from . import _reduce_loops as loops
from ._folding import Fold, Folding, memory_order

if TYPE_CHECKING:
    from .._compiler.emitter import Emitter, Value


class Reduction(Folding):
    algorithm = "reduce"
    loop = loops.whole
    any_length = reads_before_writing = True

    def finish(self, g: Emitter, group: Value, has_items: Value, total: Value) -> None:
        if self.init:
            init = self.initial(g, group)
            total = g.branch(has_items.differs(0), lambda: self.combine(g, init, total), lambda: init)
        elif self.builtin:
            total = g.select(has_items.differs(0), total, self.initial(g, group))
        self.out.store(g, group, total)

    def cpu_plan(self, sizes: Sizes) -> tuple[list[Stage], int]:
        chunks = loops.count_chunks(sizes.num_items)
        return (
            ([Stage(chunks, sizes.num_items), Stage(1, 0)], chunks) if chunks > 1 else ([Stage(1, sizes.num_items)], 0)
        )


def _setup(
    call: Call,
    init: Node | None,
    x: Node,
    out: Node | None,
    op: Node,
    map_: Node | None,
    finish: Node | None,
    num_items: Any,
    dtype: Any,
    commutative: Any,
    fastmath: Any,
) -> tuple[Kernel, Sizes]:
    shape, count = call.items(x, num_items)
    fold = Fold(call, init, x, out, op, map_, finish, dtype)
    if not (count or init or call.of_samples or (fold.builtin and not fold.builtin.identity_is_extreme)):
        raise ValueError(f"{x.name} is empty, and the operator has no identity: give an initial value")
    fold.check_init(())
    out = fold.output(out, ())
    out_shape = call.check_shape(out, ())
    parts = fold.parts(count, commutative, fastmath)
    order, flipped = memory_order(x, shape) if parts["commutative"] and count == math.prod(shape) else (None, False)
    source = call.port(fold.source, shape, order, flipped)
    return Reduction(**parts, input=source, init=fold.bind_init(()), out=call.bind(out, out_shape)), Sizes(count)


_reduce = one_call("reduce", _setup, "x out op map finish")


def reduce(
    x: Any,
    op: Any,
    init: Any = None,
    *,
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

    The result is a 0-d array of `x`'s library, or a tuple of them for tuple items. Its type is `dtype`, or else the
    common type of the items, `init` and `out`, raised to what `op` returns. `map` is applied to each item and `finish`
    to the result. NumPy calls this `ufunc.reduce`, and CUB `DeviceReduce::Reduce`.

    >>> par.reduce(np.array([8, 3, 5]), lambda a, b: a if a < b else b)
    array(3)
    """
    return _reduce.call(stream, out, num_items, (dtype, commutative, fastmath), None, init, x, out, op, map, finish)


class ReducePlan(Plan):
    name, setup, labels = "reduce", _setup, ["d_in", "d_out", "op", "map", "finish"]

    def __call__(
        self,
        temp_storage: Any,
        d_in: Any,
        d_out: Any,
        num_items: int | None = None,
        h_init: Any = None,
        stream: Any = None,
    ) -> int:
        op, map_, finish = self._functions  # `_run`, written out: a call's time is a headline figure
        return self._dispatcher.call(stream, None, num_items, (), temp_storage, h_init, d_in, d_out, op, map_, finish)  # type: ignore[no-any-return]


def reduce_into(
    d_in: Any,
    d_out: Any,
    op: Any,
    h_init: Any = None,
    *,
    dtype: Any = None,
    map: Any = None,
    finish: Any = None,
    commutative: bool = False,
    fastmath: bool = False,
) -> ReducePlan:
    """Plans `reduce` for arguments of these types. Call it as `plan(temp_storage, d_in, d_out, num_items, h_init)`.

    With `temp_storage=None` it only returns the bytes of scratch that it needs; given that many, it runs.

    >>> x, out, init = np.array([8, 3, 5], np.int32), np.empty(1, np.int32), np.array([42], np.int32)
    >>> plan = par.reduce_into(x, out, lambda a, b: a if a < b else b, init)
    >>> temp = np.empty(plan(None, x, out, len(x), init), np.uint8)
    >>> _ = plan(temp, x, out, len(x), init)
    >>> out
    array([3], dtype=int32)
    """
    return ReducePlan((dtype, commutative, fastmath), h_init, (d_in, d_out), (op, map, finish))
