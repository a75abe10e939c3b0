"""select and partition: the items that pass predicates, in their order."""

from typing import Any

from ..._core import types
from ..._core.options import flag
from ..._core.types import Type
from ..._ir import Emitter, Kernel, Node, Sizes, Value, Walk, is_function
from ..._ir.lazy import Wrapper
from ..._runtime import Arguments, Call, Plan, algorithm, split_num_items
from .._composing import made_once
from . import compacting
from .masks import every, select_by_mask

MOST_PREDICATES = 15


class _Part(Wrapper):
    """The number of the first predicate that an item passes."""

    @property
    def type(self) -> Type:
        return types.UINT8

    def load(self, g: Emitter, index: Value) -> Value:
        return g.convert(_first_passed(g, self.children[1:], self.inner.load(g, index), index), self.type)


def _first_passed(g: Emitter, predicates: tuple[Node, ...], item: Value, index: Value, number: int = 0) -> Value:
    if number == len(predicates):
        return g.integer(number)
    passes = g.convert(g.call(predicates[number].load(g, index), item), types.BOOL)
    return g.branch(passes, lambda: g.integer(number), lambda: _first_passed(g, predicates, item, index, number + 1))


class Selection(Kernel):
    """Each part is one pass over the input."""

    pattern = "select"
    value = types.INT64
    kept: Type
    compacts = True
    predicates: tuple[Node, ...]
    parts: Node | None = None  # each item's, if an earlier kernel has run the predicates
    outputs: tuple[Node, ...]
    counts: Node

    def flag(self, g: Emitter, part: Value, index: Value) -> Value:
        own = self.parts.load(g, index) if self.parts else _first_passed(g, self.predicates, self.item(g, index), index)
        return own.equals(part if len(self.outputs) > 1 else 0)

    def pick(self, g: Emitter, index: Value) -> Value:
        return g.convert(self.input.node.load(g, index), self.kept)

    def keep(self, g: Emitter, part: Value, position: Value, item: Value) -> None:
        for number, out in enumerate(self.outputs):
            with g.when(part.equals(number) | (len(self.outputs) == 1)):
                out.store(g, position, item)

    def count(self, g: Emitter, part: Value, count: Value) -> None:
        self.counts.store(g, part, count)


def _set_up(call: Call, given: Arguments) -> None:
    x, is_select = given.x, given.preds is None
    if is_select and (given.offsets or given.where or given.num_segments is not None or not is_function(given.pred)):
        return select_by_mask(call, given)
    shape, count = call.items(x, given.num_items)
    predicates = (given.pred,) if is_select else given.preds.children
    if not 1 <= len(predicates) <= MOST_PREDICATES:
        raise TypeError(f"{call.name} takes 1 to {MOST_PREDICATES} predicates")
    types.check_value(x.type, f"an item of {x.name}")
    for predicate in predicates:
        compacting.check_predicate(call, predicate, x)
    compacting.check_can_cut(call, given)
    outs = (given.out,) if is_select else given.outputs(len(predicates) + 1)
    outputs = [call.item_output(out, (count,), x) for out in outs]
    call.pipeline.cuts = 0 if is_select else tuple(range(len(outputs)))
    x, parts = made_once(call, x, shape, count), None
    if any(predicate.has_effects for predicate in predicates):
        parts, predicates = made_once(call, _Part(call, x.name, x, *predicates), shape, count), ()
    kernel = Selection(
        kept=types.strong(x.type),
        input=call.port(x, Walk(shape)),
        predicates=tuple(map(call.bind, predicates)),
        parts=parts and call.bind(parts),
        outputs=tuple(compacting.bind_output(call, part, count) for part in outputs),
        counts=compacting.bind_counts(call, given, () if is_select else (len(outputs),), count),
        fastmath=flag("fastmath", given.fastmath),
        in_place=is_select,
    )
    call.launch(kernel, Sizes(count, len(outputs)))


@algorithm(_set_up)
def select(
    x: Any,
    pred: Any,
    *,
    offsets: Any = None,
    num_segments: int | None = None,
    where: Any = None,
    out: Any = None,
    num_items: int | None = None,
    fastmath: bool = False,
    stream: Any = None,
) -> Any:
    """The items for which `pred` is true, in C order. NumPy writes this `x[pred(x)]`.

    `pred` may be a mask instead, for the items or for the rows, and so may `where`, which must then hold too. With
    `offsets` it returns `(items, their new offsets)`, without those outside all segments.

    It waits for the GPU, to learn the result's length. `out` needs room for all items, and comes back cut to length.

    >>> par.select(np.array([3, -1, 4]), lambda x: x > 0)
    array([3, 4])
    >>> par.select(np.array([3, -1, 4]), np.array([False, True, True]), offsets=np.array([0, 1, 3]))
    (array([-1,  4]), array([0, 0, 2]))
    """


@algorithm(_set_up)
def partition(
    x: Any, *preds: Any, out: Any = None, num_items: int | None = None, fastmath: bool = False, stream: Any = None
) -> Any:
    """Splits the items, keeping their order: one part for each predicate that is the first to pass them, then the rest.

    >>> par.partition(np.array([3, -1, 0, 4]), lambda x: x < 0, lambda x: x == 0)
    (array([-1]), array([0]), array([3, 4]))
    """


class SelectPlan(Plan, of="select", counted=True):
    pass


def select_into(
    d_in: Any,
    d_out: Any,
    d_count: Any,
    pred: Any = None,
    *,
    offsets: Any = None,
    num_segments: int | None = None,
    where: Any = None,
    fastmath: bool = False,
) -> Plan:
    """Plans `select`. Call it as `plan(temp_storage, d_in, d_out, d_count, num_items)`.

    A mask comes with each call as `where=`, also if it was given as `pred`. With `offsets`, `d_out` is a pair.

    >>> arrays = np.array([7, 7, 2]), np.zeros(3, int), np.zeros(1, int)
    >>> plan = par.select_into(*arrays, lambda x: x > 2)
    >>> _ = plan(np.empty(plan(None, *arrays), np.uint8), *arrays)
    >>> print(*arrays[1:])
    [7 7 0] [2]
    """
    if pred is not None and not callable(pred):
        if where is not None:
            raise TypeError("a plan takes one mask, but pred and where are both given as one")
        pred, where = None, pred
    pred = every if pred is None and where is not None else pred
    groups = {"offsets": offsets, "num_segments": num_segments}
    return SelectPlan(x=d_in, out=d_out, count=d_count, pred=pred, where=where, fastmath=fastmath, **groups)


class PartitionPlan(Plan, of="partition", counted=True):
    def __call__(
        self, temp_storage: Any, d_in: Any, *arguments: Any, num_items: int | None = None, stream: Any = None
    ) -> int:
        parts = len(self._types["out"].fields)
        num_items = split_num_items(arguments, parts + 1, num_items, "d_in, the outputs, d_counts")
        return self.run(temp_storage, d_in, arguments[:parts], arguments[parts], num_items, stream)


def partition_into(d_in: Any, *arguments: Any, fastmath: bool = False) -> Plan:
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
    out, count, preds = arguments[:parts], arguments[parts], arguments[parts + 1 :]
    return PartitionPlan(x=d_in, out=out, count=count, preds=preds, fastmath=fastmath)
