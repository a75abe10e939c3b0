"""The Dask form of each algorithm: the plain one on every block, and a way to merge what the blocks give.

Each first runs the plain one on a sample without items, which checks the arguments and settles the result's types.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

import cuda.parallel as par

from ..._arguments.describe import describe
from ..._arguments.values import no_values
from ..._core import types
from ..._core.builtins import BUILTINS
from ..._core.options import integer, some_axes
from ...algorithms._folds import products
from . import blocks, keys, sums
from .blocks import aligned, blockwise, empty_like, first_array, is_array, leaves, mapped, on_arrays, unzipped, zipped

Axes = tuple[int, ...]


def _check_sample(sample: Any, ndim: int) -> Any:
    if any(leaf.ndim != ndim for leaf in leaves(sample)):
        raise TypeError("with Dask, a result cannot be a sub-array: return a tuple")
    return sample


def _along(name: str, x: Any, axis: Any) -> tuple[Any, int]:
    """The input of an algorithm that works along one axis, where None means all items in C order."""
    x = aligned(name, x)
    ndim = first_array(x).ndim
    along = 0 if axis is None else some_axes(integer("axis", axis), max(ndim, 1))[0]
    return on_arrays(da.ravel, x) if axis is None or not ndim else x, along


class BlockFold:
    """What reductions and scans share. A total has the accumulator's type, and no item if its block had none."""

    def __init__(self, x: Any, op: Any, init: Any, map_: Any, **options: Any) -> None:
        self.op, self.map, self.options = op, map_, options
        self.init_sample = mapped(lambda leaf: empty_like(leaf, (1,)) if self.varies(leaf) else leaf, init)
        sample = par.reduce(empty_like(x, (0, 1)), op, self.init_sample, axis=1, map=map_, **options)
        # With dtype=float16 the result is narrower than the accumulator.
        self.accumulator = mapped(self._widened, _check_sample(sample, 1))

    def rounds_with(self, ufunc: Any) -> bool:
        """Whether it is that built-in, on floats."""
        is_same = BUILTINS.get(describe(self.op, no_values())[1]) is BUILTINS[ufunc]
        return is_same and types.has_floats(types.from_any_dtype(self.dtype))

    @property
    def dtype(self) -> Any:
        return mapped(lambda leaf: leaf.dtype, self.accumulator)

    @staticmethod
    def _widened(sample: Any) -> Any:
        return np.empty_like(sample, dtype=types.to_dtype(types.loaded(types.from_dtype(sample.dtype))))

    @staticmethod
    def varies(leaf: Any) -> bool:
        """Whether a part of an initial value must be handed out in blocks."""
        return isinstance(leaf, da.Array) or (is_array(leaf) and math.prod(leaf.shape) != 1)

    def total(self, block: Any, axes: Axes, map_: Any = None, init: Any = None) -> Any:
        # The block says where the total belongs: after boolean indexing, Dask takes CuPy chunks for NumPy ones.
        items = first_array(block)
        shape = tuple(min(n, 1) if axis in axes else n for axis, n in enumerate(items.shape))
        out = mapped(lambda leaf: np.empty_like(items, leaf.dtype, "C", shape=shape), self.accumulator)
        if items.size:
            par.reduce(block, self.op, init, axis=axes, keepdims=True, out=out, map=map_, **self.options)
        return out

    def merge(self, totals: Any, axes: Axes) -> Any:
        return self.total(blocks.joined(totals, axes), axes)

    def apply(self, function: Any, init: Any, axes: Axes, *inputs: Any) -> Any:
        """`function(init, *blocks)` for every block, with the part of `init` that belongs to its groups."""
        if not any(map(self.varies, leaves(init))):
            return blockwise(partial(function, init), *inputs)
        shape = tuple(1 if axis in axes else n for axis, n in enumerate(inputs[0].shape))

        def spread(leaf: Any) -> Any:
            if 0 < leaf.ndim < len(shape):
                leaf = da.expand_dims(da.broadcast_to(leaf, [n for i, n in enumerate(shape) if i not in axes]), axes)
            chunks = [(1,) if axis in axes else sizes for axis, sizes in enumerate(inputs[0].chunks)]
            return da.broadcast_to(leaf, shape).rechunk(tuple(chunks))

        try:
            init = on_arrays(spread, aligned("init", init))
        except ValueError as error:
            raise ValueError(f"init must have one item, or one for each group, {shape}: {error}") from None
        return blockwise(function, zipped(init), *inputs)


def _passes(numblocks: Axes, axes: Axes, commutative: bool) -> list[Axes]:
    """Blocks that are neighbours along an earlier axis are not so in C order, until the later axes are reduced."""
    cuts = [] if commutative else [i for i, axis in enumerate(axes) if i and numblocks[axis] > 1]
    return [axes[start:end] for start, end in zip([0, *cuts], [*cuts, len(axes)], strict=True)][::-1]


def _same(item: Any) -> Any:
    return item


def _stored(finish: Any, sample: Any, totals: Any) -> Any:
    shape = first_array(totals).shape
    out = mapped(lambda leaf: np.empty_like(first_array(totals), leaf.dtype, "C", shape=shape), sample)
    return par.transform(finish or _same, totals, out=out)


def _typed(init: Any, dtype: Any) -> Any:
    """As arrays. One number stands for every field."""
    if not isinstance(dtype, tuple):
        return init.astype(dtype) if is_array(init) else np.array(init, dtype)
    fields = init if isinstance(init, tuple) else (init,) * len(dtype)
    return getattr(dtype, "_make", tuple)(map(_typed, fields, dtype))


def _product(form: Any, fold: BlockFold, x: Any, init: Any, finish: Any, sample: Any) -> Any:
    """Blocks hand on mantissas and exponents, as the threads of a plain product do."""
    items = unzipped(blockwise(partial(_stored, fold.map, fold.accumulator), zipped(x)), fold.accumulator)
    start = _typed(1 if init is None else init, fold.dtype)
    wide = {"op": products.multiply, "map": products.widen, "finish": products.narrow, "dtype": None}
    totals = form(items, init=par.transform(products.widen, start), fastmath=fold.options["fastmath"], **wide)
    return unzipped(blockwise(partial(_stored, finish, sample), zipped(totals)), sample)


def _finish(fold: BlockFold, axes: Axes, finish: Any, init: Any, total: Any) -> Any:
    return par.reduce(total, fold.op, init, axis=axes, keepdims=True, finish=finish, **fold.options)


def _finish_labels(fold: BlockFold, groups: dict[str, Any], finish: Any, init: Any, part: Any) -> Any:
    return par.reduce(part[1], fold.op, init, labels=part[0], finish=finish, **groups, **fold.options)


def _by_label(fold: BlockFold, x: Any, labels: Any, where: Any, init: Any, finish: Any, **groups: Any) -> Any:
    items, labels, count = zipped(x), aligned("labels", labels), integer("num_segments", groups["num_segments"])
    axis = some_axes(integer("axis", groups["axis"] or 0), items.ndim)[0]
    if not is_array(labels) or labels.ndim != 1 or abs(labels.size - items.shape[axis]) > 0:
        raise ValueError(f"labels must be an array with one for each of the {items.shape[axis]} rows along axis {axis}")
    if where is not None:
        if items.ndim > 1:
            raise TypeError("reduce supports where= on Dask arrays only for one axis")
        labels = par.transform(_unless, labels, where)
    none = empty_like(fold.accumulator, (0,)), empty_like(labels, (0,))
    sample = _finish_labels(fold, {"num_segments": 0}, finish, fold.init_sample, none[::-1])
    labels = labels[(slice(None), *[None] * (items.ndim - 1 - axis))]
    totals = blockwise(partial(keys.totals_by_label, fold, axis, fold.map), items, labels, shrinks=(axis,))
    totals = blocks.tree_reduce(partial(keys.merge_by_label, fold), totals, (axis,))
    totals = blocks.with_chunks(totals, (*totals.chunks[:axis], (count,), *totals.chunks[axis + 1 :]))
    give = partial(_finish_labels, fold, {"num_segments": count, "axis": axis}, finish)
    return unzipped(fold.apply(give, init, (), totals), _check_sample(sample, 1))


def _unless(label: Any, counts: Any) -> Any:
    return np.int64(label) if counts else -1


def reduce(
    x: Any,
    op: Any,
    init: Any,
    map: Any,
    finish: Any,
    axis: Any,
    keepdims: Any,
    labels: Any,
    num_segments: Any,
    where: Any,
    dtype: Any,
    commutative: Any,
    fastmath: Any,
) -> Any:
    x = aligned("x", x)
    if labels is None and (where is not None or num_segments is not None):
        raise TypeError("reduce supports where= and num_segments= on Dask arrays only with labels=")
    if labels is not None and keepdims:
        raise ValueError("labels and keepdims cannot both be given")
    totals, groups = zipped(x), {"axis": axis, "labels": labels, "num_segments": num_segments, "where": where}
    axes = tuple(range(totals.ndim)) if axis is None else some_axes(axis, totals.ndim)
    fold = BlockFold(x, op, init, map, dtype=dtype, commutative=commutative, fastmath=fastmath)
    length = int(labels is not None or all(totals.shape[axis] for axis in axes))
    sample = _finish(fold, (1,), finish, fold.init_sample, empty_like(fold.accumulator, (0, length)))
    if fold.rounds_with(np.multiply):
        options = groups | {"keepdims": keepdims, "commutative": True}
        return _product(partial(reduce, **options), fold, x, init, finish, sample)
    if labels is not None:
        return _by_label(fold, x, init=init, finish=finish, **groups)
    for number, along in enumerate(_passes(totals.numblocks, axes, commutative)):
        totals = blockwise(partial(fold.total, axes=along, map_=None if number else map), totals, shrinks=along)
        totals = blocks.tree_reduce(fold.merge, totals, along)
    result = unzipped(fold.apply(partial(_finish, fold, axes, finish), init, axes, totals), _check_sample(sample, 2))
    return result if keepdims else mapped(lambda array: array.squeeze(axes), result)


def _scan_total(fold: BlockFold, axis: int, reverse: bool, block: Any) -> Any:
    return fold.total(on_arrays(lambda array: np.flip(array, axis), block) if reverse else block, (axis,), fold.map)


def _scan_block(fold: BlockFold, plain: Any, axis: int, init: Any, block: Any, before: Any) -> Any:
    if first_array(before).size:
        init = before if init is None else fold.total(before, (axis,), init=init)
    return plain(block, fold.op, init, axis=axis)


def _local_sums(fold: BlockFold, scan_: Any, axis: int, reverse: bool, block: Any) -> Any:
    items = first_array(block)
    out = mapped(lambda leaf: np.empty_like(items, leaf.dtype, "C"), fold.accumulator)
    return scan_(block, fold.op, reverse=reverse, axis=axis, out=out, map=fold.map, fastmath=fold.options["fastmath"])


def _sum_block(fold: BlockFold, local_sums: Any, axis: int, finish: Any, init: Any, block: Any, before: Any) -> Any:
    running = local_sums(block)
    if init is not None and first_array(running).size:
        zero = mapped(lambda leaf: np.zeros_like(leaf[(slice(None),) * axis + (slice(1),)]), running)
        before = [(0, fold.total(zero, (axis,), init=init)), *before]
    sums.add_parts(running, before)
    return finish(running) if finish else running


def scan(
    x: Any,
    op: Any,
    init: Any,
    map: Any,
    finish: Any,
    exclusive: bool,
    reverse: Any,
    axis: Any,
    dtype: Any,
    commutative: Any,
    fastmath: Any,
) -> Any:
    x, axis = _along("x", x, axis)
    fold = BlockFold(x, op, init, map, dtype=dtype, commutative=commutative, fastmath=fastmath)
    plain: Any = partial(
        par.exclusive_scan if exclusive else par.inclusive_scan, reverse=reverse, map=map, finish=finish, **fold.options
    )
    sample = _check_sample(plain(empty_like(x, (0,)), op, fold.init_sample), 1)
    items = zipped(x)
    if fold.rounds_with(np.multiply):
        options = {"exclusive": exclusive, "reverse": reverse, "axis": axis, "commutative": True}
        return _product(partial(scan, **options), fold, x, init, finish, sample)
    if fold.rounds_with(np.add):
        total_of = partial(sums.last_sum, partial(_local_sums, fold, par.inclusive_scan, axis, reverse), axis, reverse)
        carry = partial(blocks.paired_before, sums.merge_parts, sums.no_parts)
        store = partial(_stored, finish, sample) if finish or dtype is not None else None
        scan_block = partial(_sum_block, fold, partial(_local_sums, fold, plain.func, axis, reverse), axis, store)
    else:
        total_of, carry = partial(_scan_total, fold, axis, reverse), partial(blocks.merged_before, fold.merge)
        scan_block = partial(_scan_block, fold, plain, axis)
    totals = blockwise(total_of, items, shrinks=(axis,))
    before = blocks.mirrored(carry(blocks.mirrored(totals, axis), axis), axis) if reverse else carry(totals, axis)
    return unzipped(fold.apply(scan_block, init, (axis,), items, blocks.with_chunks(before, items.chunks)), sample)


def _transform(f: Any, options: dict[str, Any], block: Any) -> Any:
    return par.transform(f, *block, **options)


def transform(xs: Any, f: Any, dtype: Any, fastmath: Any) -> Any:
    xs = aligned("xs", xs)
    function = partial(_transform, f, {"dtype": dtype, "fastmath": fastmath})
    return unzipped(blockwise(function, zipped(xs)), _check_sample(function(empty_like(xs, (0,))), 1))


def _best(plain: Any, k: int, axis: int, block: Any) -> Any:
    """A block's candidates: their values, their indices, and how many items they were chosen from."""
    shape = first_array(block).shape
    if not (k := min(k, shape[axis])):
        shape = (*shape[:axis], 0, *shape[axis + 1 :])
        values, indices = plain(empty_like(block, (0, 1)), 1, axis=1)
        return empty_like(values, shape), empty_like(indices, shape), first_array(block).shape[axis]
    return *plain(block, k, axis=axis), shape[axis]


def _merge_best(plain: Any, k: int, candidates: list[Any], axes: Axes) -> Any:
    """Equal candidates stand in the order of their indices, so ties still go to the lower."""
    shifted, start = [], 0
    for values, indices, length in candidates:
        shifted.append((values, indices + start))
        start += length
    values, indices = blocks.joined(shifted, axes)
    values, places, _ = _best(plain, k, axes[0], values)
    return values, np.take_along_axis(indices, places, axes[0]), start


def _chosen(k: int, candidates: Any) -> Any:
    if candidates[2] < k:
        raise ValueError(f"k is {k}, but x has {candidates[2]} items along the axis")
    return candidates[:2]


def top_k(x: Any, key: Any, k: Any, largest: Any, axis: Any) -> Any:
    (x, axis), k = _along("x", x, axis), integer("k", k)
    plain = partial(par.top_k, key=key, largest=largest)
    items = zipped(x)
    sample = _check_sample(plain(empty_like(x, (0, max(min(k, items.shape[axis]), 0))), k, axis=1), 2)
    k = sample[1].shape[1]
    best = blockwise(partial(_best, plain, k, axis), items, shrinks=(axis,))
    best = blockwise(partial(_chosen, k), blocks.tree_reduce(partial(_merge_best, plain, k), best, (axis,)))
    return unzipped(blocks.with_chunks(best, (*best.chunks[:axis], (k,), *best.chunks[axis + 1 :])), sample)


FORMS: dict[str, Callable[..., Any]] = {
    "reduce": reduce,
    "inclusive_scan": scan,
    "exclusive_scan": scan,
    "transform": transform,
    "histogram": keys.histogram,
    "unique": keys.unique,
    "isin": keys.isin,
    "top_k": top_k,
}
