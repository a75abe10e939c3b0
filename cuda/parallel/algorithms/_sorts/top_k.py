"""top_k: the first k items of a stable sort, found without sorting the rest."""

from typing import Any

from ..._core import modes, types
from ..._core.options import flag, integer
from ..._ir import Emitter, Node, Sizes, Value, View
from ..._ir.derived import at_any_place
from ..._ir.lazy import Passing
from ..._runtime import Arguments, Call, algorithm, planner
from .._groups import LAST
from .._groups.labels import Labels
from .overlapping import choose_again
from .sorting import Order, Sorting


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
            out.store(g, group * g.number(self.k_at) + rank, result)


class _Rows(Passing):
    """Stores the row that each index names in a permutation."""

    def fit(self, view: View) -> Any:
        self.children = self.inner.bind(view), at_any_place(self.children[1], view)
        return tuple(child.key for child in self.children)

    def store(self, g: Emitter, index: Value, place: Value) -> None:
        row = g.branch(place < 0, lambda: place, lambda: g.convert(self.children[1].load(g, place), types.INT64))
        self.inner.store(g, index, row)


def _set_up(call: Call, given: Arguments) -> None:
    if labels := given.labels and Labels(call, given):
        flag("absolute", given.absolute)
        given = labels.sort().replacing(x=labels.gathered(given.x), absolute=True)
    groups, k = (order := Order(call, given, given.x)).groups, integer("k", given.k)
    if k < 0:
        raise ValueError(f"k is {k}: expected 0 or more")
    call.expect(groups.bounds or k <= groups.length, f"k is {k}, but there are {groups.length} items to choose from")
    walk, (values, indices) = groups.resized(*[groups.num_segments] * bool(groups.bounds), k), given.outputs(2)
    values = call.item_output(values, walk.shape, given.x)
    indices = call.index_output(indices, walk.shape, groups.length - 1, bool(groups.bounds))
    indices = _Rows(call, indices.name, indices, labels.order) if labels else indices
    parts = order.parts("largest", may_overlap=True)
    parts["mode"] |= modes.FIRST_ONLY

    def bind(out: Node) -> Node:
        # Along an earlier axis the outputs are strided as the input is, and `precompile` only knows that of ports.
        is_strided = groups.along not in (None, (len(groups.shape) - 1,))
        return (
            call.port(out, order.into(out, walk), False).node if is_strided else call.bind(out, order.into(out, walk))
        )

    parts |= {"outputs": (bind(values), bind(indices)), "k_at": call.state.keep(k)}
    sizes = order.sizes._replace(inner=k) if k or groups.bounds else Sizes(0, 0)
    call.launch(kernel := TopK(**parts, kept=order.index_type, absolute=groups.absolute), sizes)
    if kernel.cuts.packed and groups.num_segments > 1:
        choose_again(order, kernel, lambda: (bind(values), bind(indices)), k)


@algorithm(_set_up)
def top_k(
    x: Any,
    k: int,
    key: Any = None,
    largest: bool | tuple[bool, ...] = True,
    *,
    axis: int | None = LAST,
    offsets: Any = None,
    labels: Any = None,
    num_segments: int | None = None,
    absolute: bool = False,
    out: Any = None,
    num_items: int | None = None,
    stream: Any = None,
) -> Any:
    """Returns `(values, indices)` of the `k` largest or smallest items: best first, and ties by the lower index.

    `key` and the groups are as in `sort`. With `offsets` or `labels` there is a row of `k` for each group, and where
    one has too few items the index is -1 and the value 0. PyTorch calls this `topk`.

    >>> par.top_k(np.array([5, 9, 1, 9]), 3)
    (array([9, 9, 5]), array([1, 3, 0]))
    """


top_k_into = planner(
    "top_k",
    ("np.array([7, 7, 2]), np.zeros(2, int), np.zeros(2, int)", ", 2", "[7 7] [0 1]"),
    outputs="d_values, d_indices",
)
