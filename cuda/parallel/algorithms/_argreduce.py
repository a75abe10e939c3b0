"""argmin and argmax: a reduction over each item paired with its index."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .. import _types as types
from .._algorithm import Plan, one_call
from .._call import Call
from .._kernel import Kernel, Sizes
from .._nodes import Node
from ._groups import absolute_flag
from ._reduce import Grouping, Reduction

if TYPE_CHECKING:
    from .._compiler.emitter import Emitter, Value


class ArgReduction(Reduction):
    largest: bool
    absolute: bool

    def load(self, g: Emitter, index: Value) -> Value:
        return g.convert(g.compound([self.input.node.load(g, index), index]), self.value)

    def combine(self, g: Emitter, a: Value, b: Value) -> Value:
        (x, i), (y, j) = g.fields(a), g.fields(b)

        def holds(first: Value, second: Value) -> Value:
            """The first of equals wins, and so does the first NaN."""
            return (first >= second if self.largest else first <= second) | first.differs(first)

        if self.commutative:
            return g.select(g.select(i < j, holds(x, y), ~holds(y, x)), a, b)
        return g.select(holds(x, y), a, b)

    def finish(self, g: Emitter, group: Value, has_items: Value, total: Value) -> None:
        index = g.fields(total)[1]
        if self.algorithm == "column_reduce":
            index = index // g.state_integer(self.length_at + 8) % g.state_integer(self.length_at)
        elif self.algorithm != "reduce" and not self.absolute:
            index = index - self.offset(g, group)
        self.out.store(g, group, g.select(has_items.differs(0), index, -1))


def _setup(
    call: Call,
    init: None,
    x: Node,
    out: Node | None,
    offsets: Node | None,
    num_items: Any,
    largest: bool,
    axis: Any,
    keepdims: Any,
    num_segments: Any,
    absolute: Any,
) -> tuple[Kernel, Sizes]:
    groups = Grouping(call, x, offsets, num_items, axis, keepdims, num_segments)
    if not isinstance(x.type, types.Scalar):
        raise TypeError(f"the items of {x.name} are {x.type}: expected numbers")
    groups.arrange(out, keeps_order=True)
    if not (groups.length or call.of_samples):
        raise ValueError(f"{x.name} is empty{'' if axis is None else ' along the axis'}, so it has no extreme")
    absolute = absolute_flag(absolute, axis)
    parts = groups.parts(x, call.index_output(out, groups.group_shape, groups.length - 1, bool(offsets)))
    value = types.Compound("tuple", (types.strong(x.type), types.INT64))
    # Columns are read fastest out of order, which costs a comparison of the indices.
    commutative = groups.algorithm == "column_reduce"
    return ArgReduction(
        **parts, value=value, total=value, largest=largest, absolute=absolute, commutative=commutative
    ), groups.sizes


_argmin, _argmax = (one_call(name, _setup, "x out offsets") for name in ("argmin", "argmax"))


def argmin(
    x: Any,
    *,
    axis: int | tuple[int, ...] | None = None,
    keepdims: bool = False,
    offsets: Any = None,
    num_segments: int | None = None,
    absolute: bool = False,
    out: Any = None,
    num_items: int | None = None,
    stream: Any = None,
) -> Any:
    """The index of the first smallest item, or of the first NaN: of all items, along `axis`, or in each segment.

    A segment's index counts from its start, or from the input's with `absolute=True`, and is -1 if it is empty.

    >>> par.argmin(np.array([8, 3, 5, 1]), offsets=np.array([0, 3, 3, 4]))
    array([ 1, -1,  0])
    """
    return _argmin.call(
        stream, out, num_items, (False, axis, keepdims, num_segments, absolute), None, None, x, out, offsets
    )


def argmax(
    x: Any,
    *,
    axis: int | tuple[int, ...] | None = None,
    keepdims: bool = False,
    offsets: Any = None,
    num_segments: int | None = None,
    absolute: bool = False,
    out: Any = None,
    num_items: int | None = None,
    stream: Any = None,
) -> Any:
    """The index of the first largest item, or of the first NaN. The rest is as in `argmin`.

    >>> par.argmax(np.array([[1, 9], [7, 7]]), axis=1)
    array([1, 0])
    """
    return _argmax.call(
        stream, out, num_items, (True, axis, keepdims, num_segments, absolute), None, None, x, out, offsets
    )


class ArgminPlan(Plan):
    name, setup, labels = "argmin", _setup, ["d_in", "d_out", "offsets"]

    def __call__(
        self,
        temp_storage: Any,
        d_in: Any,
        d_out: Any,
        num_items: int | None = None,
        stream: Any = None,
        offsets: Any = None,
    ) -> int:
        return self._run(temp_storage, stream, num_items, None, d_in, d_out, offsets)


class ArgmaxPlan(ArgminPlan):
    name = "argmax"


def argmin_into(
    d_in: Any,
    d_out: Any,
    *,
    axis: int | tuple[int, ...] | None = None,
    keepdims: bool = False,
    offsets: Any = None,
    num_segments: int | None = None,
    absolute: bool = False,
) -> ArgminPlan:
    """Plans `argmin`, with its keywords. Call it as `plan(temp_storage, d_in, d_out, num_items)`.

    >>> x, out = np.array([8, 3, 5]), np.empty(1, int)
    >>> plan = par.argmin_into(x, out)
    >>> _ = plan(np.empty(plan(None, x, out, 3), np.uint8), x, out, 3)
    >>> out
    array([1])
    """
    return ArgminPlan((False, axis, keepdims, num_segments, absolute), None, (d_in, d_out, offsets), ())


def argmax_into(
    d_in: Any,
    d_out: Any,
    *,
    axis: int | tuple[int, ...] | None = None,
    keepdims: bool = False,
    offsets: Any = None,
    num_segments: int | None = None,
    absolute: bool = False,
) -> ArgmaxPlan:
    """Plans `argmax`, as `argmin_into` does `argmin`.

    >>> par.argmax_into(np.empty(0), np.empty(0, int))
    <plan argmax(d_in: float64, d_out: int64)>
    """
    return ArgmaxPlan((True, axis, keepdims, num_segments, absolute), None, (d_in, d_out, offsets), ())
