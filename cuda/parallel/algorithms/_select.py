"""select and partition: the items that pass predicates, in their order."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .. import _types as types
from .._algorithm import Plan, one_call, one_num_items
from .._call import Call
from .._kernel import Kernel, Sizes, Stage
from .._nodes import Node
from .._options import flag
from . import _compacting as compacting
from . import _scan_loops as loops

if TYPE_CHECKING:
    from .._compiler.emitter import Emitter, Value

MOST_PREDICATES = 15


class Selection(Kernel):
    """Each part is one pass over the input."""

    algorithm = "select"
    loop = staticmethod(loops.select)
    functions = ("flag", "pick", "keep", "count")
    value = types.INT64
    compacts = True
    predicates: tuple[Node, ...]
    outputs: tuple[Node, ...]
    counts: Node

    def flag(self, g: Emitter, part: Value, index: Value) -> Value:
        item = self.input.node.load(g, index)

        def first_passed(number: int) -> Value:
            if number == len(self.predicates):
                return g.integer(number)
            passes = g.convert(g.call(self.predicates[number].load(g, index), item), types.BOOL)
            return g.branch(passes, lambda: g.integer(number), lambda: first_passed(number + 1))

        return first_passed(0).equals(part if len(self.outputs) > 1 else 0)

    def pick(self, g: Emitter, index: Value) -> Value:
        return g.convert(self.input.node.load(g, index), self.kept)

    def keep(self, g: Emitter, part: Value, position: Value, item: Value) -> None:
        for number, out in enumerate(self.outputs):
            with g.when(part.equals(number) | (len(self.outputs) == 1)):
                out.store(g, position, item)

    def count(self, g: Emitter, part: Value, count: Value) -> None:
        self.counts.store(g, part, count)

    def cpu_plan(self, sizes: Sizes) -> tuple[list[Stage], int]:
        stages, slots = loops.three_stages(sizes.num_items)
        return stages, slots * sizes.num_groups


def _setup(
    call: Call,
    init: None,
    x: Node,
    out: Node | None,
    counts: Node | None,
    functions: Node,
    num_items: Any,
    fastmath: Any,
) -> tuple[Kernel, Sizes]:
    shape, count = call.items(x, num_items)
    predicates = functions.children
    if not 1 <= len(predicates) <= MOST_PREDICATES:
        raise TypeError(f"{call.name} takes 1 to {MOST_PREDICATES} predicates")
    types.check_value(x.type, f"an item of {x.name}")
    for predicate in predicates:
        if not isinstance(returned := call.returned(predicate, x.type), types.Scalar):
            raise TypeError(f"a predicate returns {returned}: expected true or false")
    is_select = call.name == "select"
    compacting.check_can_trim(call, out)
    given = (out,) if is_select else compacting.split_output(out, len(predicates) + 1)
    outputs = [compacting.item_output(call, part, x, count) for part in given]
    counts = call.count_output(counts, () if is_select else (len(outputs),), count)
    kernel = Selection(
        kept=types.strong(x.type),
        input=call.port(x, shape),
        predicates=tuple(map(call.bind, predicates)),
        outputs=tuple(compacting.bind_output(call, part, count) for part in outputs),
        counts=compacting.bind_counts(call, counts, len(outputs)),
        fastmath=flag("fastmath", fastmath),
        in_place=is_select,
        any_length=is_select,
    )
    return kernel, Sizes(count, len(outputs))


_select, _partition = (one_call(name, _setup, "x out count pred") for name in ("select", "partition"))


def select(
    x: Any, pred: Any, *, out: Any = None, num_items: int | None = None, fastmath: bool = False, stream: Any = None
) -> Any:
    """The items for which `pred` is true, in C order. NumPy writes this `x[pred(x)]`.

    It waits for the GPU, to learn the result's length. `out` needs room for all items, and comes back cut to length.

    >>> par.select(np.array([3, -1, 4]), lambda x: x > 0)
    array([3, 4])
    """
    result, (count,) = _select.call(stream, out, num_items, (fastmath,), None, None, x, out, None, (pred,))
    return compacting.trim(result, count, out is None and stream is None)


def partition(
    x: Any, *preds: Any, out: Any = None, num_items: int | None = None, fastmath: bool = False, stream: Any = None
) -> Any:
    """Splits the items, keeping their order: one part for each predicate that is the first to pass them, then the rest.

    >>> par.partition(np.array([3, -1, 0, 4]), lambda x: x < 0, lambda x: x == 0)
    (array([-1]), array([0]), array([3, 4]))
    """
    parts, counts = _partition.call(stream, out, num_items, (fastmath,), None, None, x, out, None, preds)
    return tuple(
        compacting.trim(part, count, out is None and stream is None) for part, count in zip(parts, counts, strict=True)
    )


class SelectPlan(Plan):
    name, setup, labels = "select", _setup, ["d_in", "d_out", "d_count", "pred"]

    def __call__(
        self, temp_storage: Any, d_in: Any, d_out: Any, d_count: Any, num_items: int | None = None, stream: Any = None
    ) -> int:
        return self._run(temp_storage, stream, num_items, None, d_in, d_out, d_count)


class PartitionPlan(Plan):
    name, setup, labels = "partition", _setup, ["d_in", "d_out", "d_counts", "preds"]

    def __call__(
        self, temp_storage: Any, d_in: Any, *arguments: Any, num_items: int | None = None, stream: Any = None
    ) -> int:
        parts = len(self._functions[0]) + 1
        if len(arguments) == parts + 2:
            num_items = one_num_items(arguments[-1], num_items)
        elif len(arguments) != parts + 1:
            raise TypeError(f"this plan takes temp_storage, d_in, {parts} outputs, d_counts and num_items")
        return self._run(temp_storage, stream, num_items, None, d_in, arguments[:parts], arguments[parts])


def select_into(d_in: Any, d_out: Any, d_count: Any, pred: Any, *, fastmath: bool = False) -> SelectPlan:
    """Plans `select`. Call it as `plan(temp_storage, d_in, d_out, d_count, num_items)`; `d_count` receives the length.

    >>> x, out, count = np.array([3, -1, 4]), np.zeros(3, int), np.empty(1, int)
    >>> plan = par.select_into(x, out, count, lambda x: x > 0)
    >>> _ = plan(np.empty(plan(None, x, out, count, 3), np.uint8), x, out, count, 3)
    >>> out[: count[0]]
    array([3, 4])
    """
    return SelectPlan((fastmath,), None, (d_in, d_out, d_count), ((pred,),))


def partition_into(d_in: Any, *arguments: Any, fastmath: bool = False) -> PartitionPlan:
    """Plans `partition`: `partition_into(d_in, outputs..., d_counts, preds...)`, with one more output than predicates.

    Call it as `plan(temp_storage, d_in, outputs..., d_counts, num_items)`; `d_counts` receives each part's length.

    >>> x, low, high, counts = np.array([3, -1, 4]), np.zeros(3, int), np.zeros(3, int), np.empty(2, int)
    >>> plan = par.partition_into(x, low, high, counts, lambda x: x < 0)
    >>> _ = plan(np.empty(plan(None, x, low, high, counts), np.uint8), x, low, high, counts)
    >>> counts
    array([1, 2])
    """
    parts = len(arguments) // 2
    if len(arguments) % 2 or parts < 2:
        raise TypeError("partition_into takes d_in, one more output than predicates, d_counts, and the predicates")
    return PartitionPlan((fastmath,), None, (d_in, arguments[:parts], arguments[parts]), (arguments[parts + 1 :],))
