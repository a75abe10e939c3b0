"""Algorithms over runs of neighbouring keys that are equal."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._core import modes, types
from ..._core.options import flag
from ..._core.types import Type
from ..._ir import Emitter, Fixed, Group, Kernel, Node, Sizes, Value, Walk, zipped
from ..._ir.lazy import Position
from ..._ir.storage import Array, arrays_in
from ..._runtime import Arguments, Call, algorithm, planner
from .._composing import made_once
from .._folds.fold import Fold
from .._folds.scan import Scan, scan_mode
from .._groups import check_paired
from . import compacting
from .select import Selection


class Keyed(Kernel):
    """Its input is the keys zipped with the values. A run's first item is flagged."""

    equal: Node | None

    def flag(self, g: Emitter, part: Value, index: Value) -> Value:
        keys = self.input.node.children[0]
        key = keys.load(g, index)

        def differs() -> Value:
            g.leaves = g.before
            before = keys.load(g, index - 1)
            if self.equal:
                return ~g.convert(g.call(self.equal.load(g, index), before, key), types.BOOL)
            pairs = zip(g.scalars(key), g.scalars(before), strict=True)
            return functools.reduce(operator.or_, (a.differs(b) for a, b in pairs))

        return g.branch(index > 0, differs, lambda: index.equals(0))

    def item(self, g: Emitter, index: Value) -> Value:
        return self.input.node.children[1].load(g, index)


class KeyedScan(Keyed, Scan):
    pass


class KeyedReduction(KeyedScan):
    pattern = "select"
    compacts = True
    kept: Type
    keys_out: Node
    counts: Node

    def pick(self, g: Emitter, index: Value) -> Value:
        return g.convert(self.input.node.children[0].load(g, index), self.kept)

    def keep(self, g: Emitter, part: Value, position: Value, key: Value) -> None:
        self.keys_out.store(g, position, key)

    def count(self, g: Emitter, part: Value, count: Value) -> None:
        self.counts.store(g, part, count)


class Unique(Keyed, Selection):
    pass


class _Ones(Position):
    def load(self, g: Emitter, index: Value) -> Value:
        return g.integer(1)


def _keyed_input(call: Call, given: Arguments, keys: Node, x: Node) -> tuple[dict[str, Any], Walk, int]:
    """Binds the parts of a `Keyed`. Also returns the items' shape and their number."""
    check_paired(call, keys, x)
    shape, count = call.items(x if keys.shape is None else keys, given.num_items)
    if not given.equal:
        types.refuse_own_methods(keys.type, "__eq__", "__ne__")
    elif not isinstance(returned := call.returned(given.equal, keys.type, keys.type), types.Scalar):
        raise TypeError(f"equal returns {returned}: expected true or false")
    source = zipped(keys, made_once(call, x, shape, count))
    return (
        {"input": call.port(source, Walk(shape)), "equal": given.equal and call.bind(given.equal)},
        Walk(shape),
        count,
    )


def _protect_keys(keys: Node, keys_out: Node | None = None) -> None:
    """A tile reads the key before its first, so a key may be overwritten only by itself."""
    if isinstance(keys, Group) and isinstance(keys_out, Group):
        for parts in zip(keys.children, keys_out.children, strict=True):
            _protect_keys(*parts)
    elif isinstance(keys, Array) and isinstance(keys_out, Array) and keys.declared == keys_out.declared:
        keys.walked = keys_out.walked = (keys.walked, keys.slot) if keys.walked == keys_out.walked else None
    else:
        for array in arrays_in(keys):
            array.walked = None


def _set_up_scan(call: Call, given: Arguments) -> None:
    fold = Fold(call, given, given.out)
    parts, walk, count = _keyed_input(call, given, given.keys, fold.source)
    out = fold.output(given.out, (count,))
    parts |= fold.parts(count, Walk()) | {"output": call.port(out, call.into(out, walk, count))}
    _protect_keys(parts["input"].node.children[0])
    mode = scan_mode(fold, flag("exclusive", given.exclusive)) | modes.BY_FLAGS
    call.launch(KeyedScan(**parts, mode=mode), Sizes(count))


def _reduce_runs(call: Call, given: Arguments, keys: Node, fold: Fold, output: Callable[[int], Node]) -> None:
    compacting.check_can_cut(call, given)
    parts, _, count = _keyed_input(call, given, keys, fold.source)
    kernel = KeyedReduction(
        **parts | fold.parts(count, Walk()),
        kept=types.strong(keys.type),
        keys_out=compacting.bind_output(call, call.item_output(given.outputs(2)[0], (count,), keys), count),
        out=compacting.bind_output(call, output(count), count),
        counts=compacting.bind_counts(call, given, (), count),
        mode=fold.mode | modes.BY_FLAGS,
    )
    _protect_keys(kernel.input.node.children[0], kernel.keys_out)
    call.launch(kernel, Sizes(count))


def _set_up_reduction(call: Call, given: Arguments) -> None:
    fold = Fold(call, given, out := given.outputs(2)[1])
    _reduce_runs(call, given, given.keys, fold, lambda count: fold.output(out, (count,)))


def _set_up_encoding(call: Call, given: Arguments) -> None:
    fold, out = Fold(call, Arguments(x=_Ones(call, "ones"), op=Fixed(call, "op", np.add)), None), given.outputs(2)[1]
    _reduce_runs(call, given, given.x, fold, lambda count: call.index_output(out, (count,), count, in_segments=True))


def _set_up_unique(call: Call, given: Arguments) -> None:
    compacting.check_can_cut(call, given)
    parts, _, count = _keyed_input(call, given, given.keys, given.x)
    pairs = zip(given.outputs(2), (given.keys, given.x), strict=True)
    outputs = [call.item_output(part, (count,), source) for part, source in pairs]
    both = zipped(*(compacting.bind_output(call, part, count) for part in outputs))
    both.key = tuple(part.key for part in both.children)
    _protect_keys(parts["input"].node.children[0], both.children[0])
    types.check_value(kept := types.strong(parts["input"].node.type), "a key with its value")
    counts = compacting.bind_counts(call, given, (), count)
    call.launch(Unique(**parts, kept=kept, outputs=(both,), counts=counts, in_place=True), Sizes(count))


@algorithm(_set_up_scan)
def scan_by_key(
    keys: Any,
    x: Any,
    op: Any,
    init: Any = None,
    *,
    exclusive: bool = False,
    equal: Any = None,
    out: Any = None,
    dtype: Any = None,
    map: Any = None,
    finish: Any = None,
    num_items: int | None = None,
    commutative: bool = False,
    fastmath: bool = False,
    stream: Any = None,
) -> Any:
    """A scan of `x` that begins again, with `init`, wherever the key differs from the one before.

    In all algorithms by key, `equal(before, key)` may say what counts as the same key.

    >>> par.scan_by_key(np.array([7, 7, 2, 7]), np.array([1, 2, 3, 4]), np.add)
    array([1, 3, 3, 4])
    """


@algorithm(_set_up_reduction)
def reduce_by_key(
    keys: Any,
    x: Any,
    op: Any,
    init: Any = None,
    *,
    equal: Any = None,
    out: Any = None,
    dtype: Any = None,
    map: Any = None,
    finish: Any = None,
    num_items: int | None = None,
    commutative: bool = False,
    fastmath: bool = False,
    stream: Any = None,
) -> Any:
    """Returns `(keys, values)`: for each run of equal neighbouring keys, its first key and its reduced values.

    It waits for the GPU, to learn the result's length. `out` is a pair, with room for all items.

    >>> par.reduce_by_key(np.array([7, 7, 2, 7]), np.array([1, 2, 3, 4]), np.add)
    (array([7, 2, 7]), array([3, 3, 4]))
    """


@algorithm(_set_up_unique)
def unique_by_key(
    keys: Any, x: Any, *, equal: Any = None, out: Any = None, num_items: int | None = None, stream: Any = None
) -> Any:
    """Returns `(keys, values)`: the first key and the first value of each run of equal neighbouring keys.

    >>> par.unique_by_key(np.array([7, 7, 2, 7]), np.array([1, 2, 3, 4]))
    (array([7, 2, 7]), array([1, 3, 4]))
    """


@algorithm(_set_up_encoding)
def run_length_encode(
    x: Any, *, equal: Any = None, out: Any = None, num_items: int | None = None, stream: Any = None
) -> Any:
    """Returns `(values, counts)` for the runs of equal neighbouring items.

    >>> par.run_length_encode(np.array([7, 7, 2, 7]))
    (array([7, 2, 7]), array([2, 1, 1]))
    """


scan_by_key_into = planner(
    "scan_by_key", ("np.array([7, 7, 2]), np.arange(3), np.zeros(3, int)", ", np.add", "[0 1 2]")
)
reduce_by_key_into = planner(
    "reduce_by_key",
    ("np.array([7, 7, 2]), np.arange(3), *np.zeros((2, 3), int), np.zeros(1, int)", ", np.add", "[7 2 0] [1 2 0] [2]"),
    outputs="d_keys_out, d_out",
    counted=True,
)
unique_by_key_into = planner(
    "unique_by_key",
    ("np.array([7, 7, 2]), np.arange(3), *np.zeros((2, 3), int), np.zeros(1, int)", "", "[7 2 0] [0 2 0] [2]"),
    outputs="d_keys_out, d_out",
    counted=True,
)
run_length_encode_into = planner(
    "run_length_encode",
    ("np.array([7, 7, 2]), *np.zeros((2, 3), int), np.zeros(1, int)", "", "[7 2 0] [2 1 0] [2]"),
    outputs="d_values, d_counts",
    counted=True,
)
