"""Algorithms over runs of neighbouring keys that are equal."""

from __future__ import annotations

import functools
import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _types as types
from .._algorithm import Plan, one_call
from .._call import Call
from .._kernel import BY_FLAGS, Kernel, Sizes
from .._layout import Shape
from .._nodes import Group, Node
from .._options import flag
from .._storage import Array
from ..iterators import ConstantIterator
from . import _compacting as compacting
from . import _scan_loops as loops
from ._folding import Fold
from ._groups import arrays_in, paired_items, zipped
from ._scan import Scan, scan_mode
from ._select import Selection

if TYPE_CHECKING:
    from .._compiler.emitter import Emitter, Value


class Keyed(Kernel):
    """Its input is the keys zipped with the values. A run's first item is flagged."""

    def flag(self, g: Emitter, part: Value, index: Value) -> Value:
        keys = self.input.node.children[0]
        key = keys.load(g, index)

        def differs() -> Value:
            g.leaves = g.before
            pairs = zip(g.scalars(key), g.scalars(keys.load(g, index - 1)), strict=True)
            return functools.reduce(operator.or_, (a.differs(b) for a, b in pairs))

        return g.branch(index > 0, differs, lambda: index.equals(0))

    def item(self, g: Emitter, index: Value) -> Value:
        return self.input.node.children[1].load(g, index)


class KeyedScan(Keyed, Scan):
    loop = staticmethod(loops.by_flags)  # type: ignore[assignment]

    def cpu_constants(self) -> dict[str, Any]:
        return super().cpu_constants() | {"go_through": loops.scan_flagged}


class KeyedReduction(KeyedScan):
    algorithm = "select"
    functions = ("load", "combine", "flag", "pick", "keep", "finish", "count")  # type: ignore[assignment]
    compacts = True
    keys_out: Node
    counts: Node

    def pick(self, g: Emitter, index: Value) -> Value:
        return g.convert(self.input.node.children[0].load(g, index), self.kept)

    def keep(self, g: Emitter, part: Value, position: Value, key: Value) -> None:
        self.keys_out.store(g, position, key)

    def count(self, g: Emitter, part: Value, count: Value) -> None:
        self.counts.store(g, part, count)

    def cpu_constants(self) -> dict[str, Any]:
        return super().cpu_constants() | {"go_through": loops.total_flagged}


class Unique(Keyed, Selection):
    pass


def _keyed_items(call: Call, keys: Node, x: Node, num_items: Any) -> tuple[Shape, int]:
    items = paired_items(call, keys, x, num_items)
    types.refuse_own_methods(keys.type, "__eq__", "__ne__")
    return items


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


def _set_up_scan(
    call: Call,
    init: Node | None,
    keys: Node,
    x: Node,
    out: Node | None,
    op: Node,
    map_: Node | None,
    finish: Node | None,
    num_items: Any,
    exclusive: Any,
    dtype: Any,
    commutative: Any,
    fastmath: Any,
) -> tuple[Kernel, Sizes]:
    shape, count = _keyed_items(call, keys, x, num_items)
    fold = Fold(call, init, x, out, op, map_, finish, dtype)
    fold.check_init(())
    out = fold.output(out, (count,))
    parts = fold.parts(count, commutative, fastmath)
    parts |= {"input": call.port(zipped(call, keys, fold.source), shape), "init": fold.bind_init(())}
    output = call.port(out, call.check_shape(out, shape, count))
    _protect_keys(keys)
    return KeyedScan(**parts, output=output, mode=scan_mode(fold, flag("exclusive", exclusive)) | BY_FLAGS), Sizes(
        count
    )


def _set_up_reduction(
    call: Call,
    init: Node | None,
    keys: Node,
    x: Node,
    out: Node | None,
    counts: Node | None,
    op: Node,
    map_: Node | None,
    finish: Node | None,
    num_items: Any,
    dtype: Any,
    commutative: Any,
    fastmath: Any,
) -> tuple[Kernel, Sizes]:
    shape, count = _keyed_items(call, keys, x, num_items)
    compacting.check_can_trim(call, out)
    keys_out, out = compacting.split_output(out, 2)
    is_counting = call.name == "run_length_encode"  # then the output has no say in the type that is counted in
    fold = Fold(call, init, x, None if is_counting else out, op, map_, finish, dtype)
    fold.check_init(())
    keys_out = compacting.item_output(call, keys_out, keys, count)
    out = call.index_output(out, (count,), count, in_segments=True) if is_counting else fold.output(out, (count,))
    counts = call.count_output(counts, (), count)
    kernel = KeyedReduction(
        **fold.parts(count, commutative, fastmath),
        kept=types.strong(keys.type),
        input=call.port(zipped(call, keys, fold.source), shape),
        init=fold.bind_init(()),
        keys_out=compacting.bind_output(call, keys_out, count),
        out=compacting.bind_output(call, out, count),
        counts=compacting.bind_counts(call, counts, 1),
        mode=fold.mode | BY_FLAGS,
    )
    _protect_keys(keys, keys_out)
    return kernel, Sizes(count)


def _set_up_unique(
    call: Call, init: None, keys: Node, x: Node, out: Node | None, counts: Node | None, num_items: Any
) -> tuple[Kernel, Sizes]:
    shape, count = _keyed_items(call, keys, x, num_items)
    compacting.check_can_trim(call, out)
    pairs = zip(compacting.split_output(out, 2), (keys, x), strict=True)
    outputs = [compacting.item_output(call, part, source, count) for part, source in pairs]
    counts = call.count_output(counts, (), count)
    source = call.port(zipped(call, keys, x), shape)
    both = zipped(call, *(compacting.bind_output(call, part, count) for part in outputs))
    _protect_keys(keys, outputs[0])
    both.key = tuple(part.key for part in outputs)
    types.check_value(kept := types.strong(source.node.type), "a key with its value")
    return Unique(
        kept=kept, input=source, outputs=(both,), counts=compacting.bind_counts(call, counts, 1), in_place=True
    ), Sizes(count)


_scan = one_call("scan_by_key", _set_up_scan, "keys x out op map finish")
_reduce = one_call("reduce_by_key", _set_up_reduction, "keys x out count op map finish")
_encode = one_call("run_length_encode", _set_up_reduction, "x ones out count op map finish")
_unique = one_call("unique_by_key", _set_up_unique, "keys x out count")
_ONES = ConstantIterator(1)


def scan_by_key(
    keys: Any,
    x: Any,
    op: Any,
    init: Any = None,
    *,
    exclusive: bool = False,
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

    >>> par.scan_by_key(np.array([7, 7, 2, 7]), np.array([1, 2, 3, 4]), np.add)
    array([1, 3, 3, 4])
    """
    return _scan.call(
        stream, out, num_items, (exclusive, dtype, commutative, fastmath), None, init, keys, x, out, op, map, finish
    )


def reduce_by_key(
    keys: Any,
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
    """Returns `(keys, values)`: for each run of equal neighbouring keys, its first key and its reduced values.

    It waits for the GPU, to learn the result's length. `out` is a pair, with room for all items.

    >>> par.reduce_by_key(np.array([7, 7, 2, 7]), np.array([1, 2, 3, 4]), np.add)
    (array([7, 2, 7]), array([3, 3, 4]))
    """
    options = dtype, commutative, fastmath
    result, (count,) = _reduce.call(stream, out, num_items, options, None, init, keys, x, out, None, op, map, finish)
    return compacting.trim(result, count, out is None and stream is None)


def unique_by_key(keys: Any, x: Any, *, out: Any = None, num_items: int | None = None, stream: Any = None) -> Any:
    """Returns `(keys, values)`: the first key and the first value of each run of equal neighbouring keys.

    >>> par.unique_by_key(np.array([7, 7, 2, 7]), np.array([1, 2, 3, 4]))
    (array([7, 2, 7]), array([1, 3, 4]))
    """
    result, (count,) = _unique.call(stream, out, num_items, (), None, None, keys, x, out, None)
    return compacting.trim(result, count, out is None and stream is None)


def run_length_encode(x: Any, *, out: Any = None, num_items: int | None = None, stream: Any = None) -> Any:
    """Returns `(values, counts)` for the runs of equal neighbouring items.

    >>> par.run_length_encode(np.array([7, 7, 2, 7]))
    (array([7, 2, 7]), array([2, 1, 1]))
    """
    result, (count,) = _encode.call(
        stream, out, num_items, (None, True, False), None, None, x, _ONES, out, None, np.add, None, None
    )
    return compacting.trim(result, count, out is None and stream is None)


class ScanByKeyPlan(Plan):
    name, setup, labels = "scan_by_key", _set_up_scan, ["d_keys", "d_in", "d_out", "op", "map", "finish"]

    def __call__(
        self,
        temp_storage: Any,
        d_keys: Any,
        d_in: Any,
        d_out: Any,
        num_items: int | None = None,
        h_init: Any = None,
        stream: Any = None,
    ) -> int:
        return self._run(temp_storage, stream, num_items, h_init, d_keys, d_in, d_out)


class ReduceByKeyPlan(Plan):
    name, setup = "reduce_by_key", _set_up_reduction
    labels = ["d_keys", "d_in", "(d_keys_out, d_out)", "d_count", "op", "map", "finish"]  # noqa: RUF012

    def __call__(
        self,
        temp_storage: Any,
        d_keys: Any,
        d_in: Any,
        d_keys_out: Any,
        d_out: Any,
        d_count: Any,
        num_items: int | None = None,
        h_init: Any = None,
        stream: Any = None,
    ) -> int:
        return self._run(temp_storage, stream, num_items, h_init, d_keys, d_in, (d_keys_out, d_out), d_count)


class UniqueByKeyPlan(ReduceByKeyPlan):
    name, setup, labels = "unique_by_key", _set_up_unique, ReduceByKeyPlan.labels[:4]  # type: ignore[assignment]


class RunLengthEncodePlan(Plan):
    name, setup = "run_length_encode", _set_up_reduction
    labels = ["d_in", "ones", "(d_values, d_counts)", "d_count", "op", "map", "finish"]  # noqa: RUF012

    def __call__(
        self,
        temp_storage: Any,
        d_in: Any,
        d_values: Any,
        d_counts: Any,
        d_count: Any,
        num_items: int | None = None,
        stream: Any = None,
    ) -> int:
        return self._run(temp_storage, stream, num_items, None, d_in, _ONES, (d_values, d_counts), d_count)


def scan_by_key_into(
    d_keys: Any,
    d_in: Any,
    d_out: Any,
    op: Any,
    h_init: Any = None,
    *,
    exclusive: bool = False,
    dtype: Any = None,
    map: Any = None,
    finish: Any = None,
    commutative: bool = False,
    fastmath: bool = False,
) -> ScanByKeyPlan:
    """Plans `scan_by_key`. Call it as `plan(temp_storage, d_keys, d_in, d_out, num_items, h_init)`.

    >>> par.scan_by_key_into(np.empty(0, int), np.empty(0), np.empty(0), np.add)
    <plan scan_by_key(d_keys: int64, d_in: float64, d_out: float64)>
    """
    return ScanByKeyPlan((exclusive, dtype, commutative, fastmath), h_init, (d_keys, d_in, d_out), (op, map, finish))


def reduce_by_key_into(
    d_keys: Any,
    d_in: Any,
    d_keys_out: Any,
    d_out: Any,
    d_count: Any,
    op: Any,
    h_init: Any = None,
    *,
    dtype: Any = None,
    map: Any = None,
    finish: Any = None,
    commutative: bool = False,
    fastmath: bool = False,
) -> ReduceByKeyPlan:
    """Plans `reduce_by_key`.

    Call it as `plan(temp_storage, d_keys, d_in, d_keys_out, d_out, d_count, num_items, h_init)`.

    >>> arrays = np.array([7, 7, 2]), np.array([1, 2, 3]), np.zeros(3, int), np.zeros(3, int), np.zeros(1, int)
    >>> plan = par.reduce_by_key_into(*arrays, np.add)
    >>> _ = plan(np.empty(plan(None, *arrays), np.uint8), *arrays)
    >>> arrays[2:]
    (array([7, 2, 0]), array([3, 3, 0]), array([2]))
    """
    return ReduceByKeyPlan(
        (dtype, commutative, fastmath), h_init, (d_keys, d_in, (d_keys_out, d_out), d_count), (op, map, finish)
    )


def unique_by_key_into(d_keys: Any, d_in: Any, d_keys_out: Any, d_out: Any, d_count: Any) -> UniqueByKeyPlan:
    """Plans `unique_by_key`. Call it as `plan(temp_storage, d_keys, d_in, d_keys_out, d_out, d_count, num_items)`.

    >>> arrays = np.array([7, 7, 2]), np.array([1, 2, 3]), np.zeros(3, int), np.zeros(3, int), np.zeros(1, int)
    >>> plan = par.unique_by_key_into(*arrays)
    >>> _ = plan(np.empty(plan(None, *arrays), np.uint8), *arrays)
    >>> arrays[2:]
    (array([7, 2, 0]), array([1, 3, 0]), array([2]))
    """
    return UniqueByKeyPlan((), None, (d_keys, d_in, (d_keys_out, d_out), d_count), ())


def run_length_encode_into(d_in: Any, d_values: Any, d_counts: Any, d_count: Any) -> RunLengthEncodePlan:
    """Plans `run_length_encode`. Call it as `plan(temp_storage, d_in, d_values, d_counts, d_count, num_items)`.

    >>> arrays = np.array([7, 7, 2]), np.zeros(3, int), np.zeros(3, int), np.zeros(1, int)
    >>> plan = par.run_length_encode_into(*arrays)
    >>> _ = plan(np.empty(plan(None, *arrays), np.uint8), *arrays)
    >>> arrays[1:]
    (array([7, 2, 0]), array([2, 1, 0]), array([2]))
    """
    return RunLengthEncodePlan(
        (None, True, False), None, (d_in, _ONES, (d_values, d_counts), d_count), (np.add, None, None)
    )
