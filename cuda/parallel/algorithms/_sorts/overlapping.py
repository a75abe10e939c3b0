"""top_k of ranges that hold more items between them than their line does, so that they cannot be packed.

A tree holds the best item of each block, and so finds that of any stretch. A range's best item splits it in two, and a
heap of such stretches gives the next. So a result costs a logarithm, however much the ranges overlap.
"""

from collections.abc import Callable
from typing import Any

from ..._core import modes, types
from ..._ir import Emitter, Node, Sizes, Value, Walk
from ..._ir.lazy import Position
from .._groups.cuts import is_range
from . import ordering
from .sorting import Order, Sorting

FAN = 16
STRETCH = types.Compound("tuple", (types.INT64,) * 3)  # its best item, its start and its end


def _best_among(k: Any, level: int, begin: int, end: int, best: int) -> int:
    """Of the nodes of the level that starts at `level` in the tree, or of the items if that is -1."""
    for i in range(begin, end):
        index = i if level < 0 else k.node(level + i)
        best = index if best < 0 or k.precedes(index, best) else best
    return best


def _push(k: Any, heap: int, count: int, begin: int, end: int, size: int) -> int:
    if begin == end:
        return count
    best, level, low, high = -1, -1, begin, end
    while low < high:
        stop = min((low + FAN - 1) // FAN * FAN, high)
        start = max(high // FAN * FAN, stop)
        best = _best_among(k, level, start, high, _best_among(k, level, low, stop, best))
        low, high, level, size = stop // FAN, start // FAN, 0 if level < 0 else level + size, size // FAN
    slot = count
    while slot and k.precedes(best, k.get(heap + (slot - 1) // 2)[0]):
        k.put(heap + slot, k.get(heap + (slot - 1) // 2))
        slot = (slot - 1) // 2
    k.put(heap + slot, (best, begin, end))
    return count + 1


def _pop(k: Any, heap: int, count: int) -> None:
    last, slot = k.get(heap + count - 1), 0
    while slot < count // 2:
        left, right = 2 * slot + 1, min(2 * slot + 2, count - 1)
        child = right if k.precedes(k.get(heap + right)[0], k.get(heap + left)[0]) else left
        if not k.precedes(k.get(heap + child)[0], last[0]):
            break
        k.put(heap + slot, k.get(heap + child))
        slot = child
    k.put(heap + slot, last)


def _choose(k: Any, group: int, begin: int, end: int, wanted: int, size: int) -> None:
    heap = group * (wanted + 1)
    count = _push(k, heap, 0, begin, end, size)
    for rank in range(min(wanted, end - begin)):
        best, low, high = k.get(heap)
        k.give(group, rank, best, begin)
        _pop(k, heap, count)
        count = _push(k, heap, _push(k, heap, count - 1, low, best, size), best + 1, high, size)


class _Overlapping(Sorting):
    """One task for each item of its input. `items` are those to choose from."""

    pattern = "transform"
    items: Node
    tree: Node
    heaps: Node
    outputs: tuple[Node, ...]
    at: int

    def load(self, g: Emitter, index: Value) -> Value:
        return g.zero(self.value)

    def store(self, g: Emitter, task: Value, _: Value) -> None:
        k: dict[str, Any] = {"precedes": (self._precedes, types.BOOL), "node": (self.tree.load, types.INT64)}
        if self.outputs:
            k |= {"get": (self.heaps.load, STRETCH), "put": (self.heaps.store, None), "give": (self._give, None)}
        with g.when(self.cuts.is_too_full(g)):
            self.work(g, g.functions(k), task)

    def work(self, g: Emitter, k: Value, task: Value) -> None:
        raise NotImplementedError

    def _precedes(self, g: Emitter, i: Value, j: Value) -> Value:
        limbs = [g.integer(limb) for limb in reversed(range(-(-self.key_bytes // 8)))]
        a, b = (g.compound([*(self.rank(g, self.items.load(g, n), limb) for limb in limbs), n]) for n in (i, j))
        return ordering.precedes(g, a, b)

    def _give(self, g: Emitter, group: Value, rank: Value, index: Value, begin: Value) -> None:
        results = self.items.load(g, index), index % self.cuts.length(g) if self.absolute else index - begin
        for out, result in zip(self.outputs, results, strict=True):
            out.store(g, group * g.number(self.at) + rank, result)


class _Grow(_Overlapping):
    def work(self, g: Emitter, k: Value, node: Value) -> None:
        best = g.call(_best_among, k, g.number(self.at), node * FAN, node * FAN + FAN, g.integer(-1))
        self.tree.store(g, g.number(self.at + 1) + node, best)


class _Choose(_Overlapping):
    def work(self, g: Emitter, k: Value, group: Value) -> None:
        cuts, length = self.cuts, self.cuts.length(g)
        first, segment = group // cuts.groups(g) * length, group % cuts.groups(g)
        begin, end = (g.convert(bound.load(g, segment), types.INT64) for bound in cuts.bounds)
        with g.when(is_range(begin, end, length)):  # packing has reported the others
            g.call(_choose, k, group, first + begin, first + end, g.number(self.at), length * cuts.lines(g))


def choose_again(order: Order, sort: Sorting, bind_outputs: Callable[[], tuple[Node, Node]], k: int) -> None:
    """Adds the kernels that fill in the results which `sort` has left blank."""
    call, groups, x, key = order.call, order.groups, order.sources[0], order.given.key
    tree = call.temporary((groups.count // (FAN - 1),), types.INT64)

    def launch(kernel: type[_Overlapping], tasks: int, numbers: tuple[int, ...], **parts: Any) -> None:
        parts |= {name: getattr(sort, name) for name in ("value", "key_bytes", "descending", "absolute", "loaded")}
        parts |= {"input": call.port(Position(call, "tasks"), Walk((tasks,))), "at": call.state.keep(*numbers)}
        parts |= {"items": call.port(x, groups.walk, moved=False).node, "order_by": key and call.bind(key)}
        call.launch(kernel(**parts, tree=call.bind(tree), cuts=groups.cuts(), mode=modes.UNFUSED), Sizes(tasks))

    below, level, size = -1, 0, groups.count // FAN
    while size:
        launch(_Grow, size, (below, level), outputs=())
        below, level, size = level, level + size, size // FAN
    heaps = call.bind(call.temporary((order.sizes.num_groups * (k + 1),), STRETCH))
    launch(_Choose, order.sizes.num_groups, (k,), heaps=heaps, outputs=bind_outputs())
