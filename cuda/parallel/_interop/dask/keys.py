"""The Dask forms of what goes by keys. A block hands on only the keys that it has, each with its results so far."""

from functools import partial
from typing import Any

import dask.array as da
import numpy as np

import cuda.parallel as par

from ..._core.options import flag
from . import blocks
from .blocks import aligned, blockwise, empty_like, first_array, mapped, on_arrays, unzipped, zipped


def totals_by_label(fold: Any, axis: int, map_: Any, block: Any, labels: Any) -> Any:
    """The labels that occur in a block, and their totals."""
    present, inverse = par.unique(labels.reshape(-1), return_inverse=True)
    items, kept = first_array(block), present[present >= 0]
    shape = (*items.shape[:axis], len(kept), *items.shape[axis + 1 :])
    out = mapped(lambda leaf: np.empty_like(items, leaf.dtype, "C", shape=shape), fold.accumulator)
    groups = {"labels": inverse - (len(present) - len(kept)), "num_segments": len(kept), "axis": axis}
    return kept, par.reduce(block, fold.op, out=out, map=map_, **groups, **fold.options)


def merge_by_label(fold: Any, parts: list[Any], axes: tuple[int, ...]) -> Any:
    labels, totals = zip(*parts, strict=True)
    return totals_by_label(fold, axes[0], None, blocks.joined(totals, axes), np.concatenate(labels))


def _distinct(has_firsts: bool, block: Any) -> Any:
    """The keys, their counts, where each first occurs if that is wanted, and the block's length."""
    keys, *firsts, counts = par.unique(block, has_firsts, return_counts=True)
    return keys, counts, tuple(firsts), first_array(block).size


def _merge_distinct(parts: list[Any], axes: tuple[int, ...]) -> Any:
    starts = np.cumsum([0, *(part[3] for part in parts)]).tolist()
    shifted = [(*part[:2], tuple(own + start for own in part[2])) for part, start in zip(parts, starts, strict=False)]
    keys, counts, firsts = blocks.joined(shifted, axes)
    keys, places, labels = par.unique(keys, True, True)
    counts = par.reduce(counts, np.add, labels=labels, num_segments=len(places))
    return keys, counts, tuple(own[places] for own in firsts), starts[-1]


def _listed(part: Any) -> Any:
    return part[:3]


def _places(block: Any, keys: Any) -> Any:
    """A search tells apart the complex NaNs, which are one last key."""
    return np.minimum(par.searchsorted(keys, block), len(first_array(keys)) - 1)


def unique(x: Any, return_index: Any, return_inverse: Any, return_counts: Any) -> Any:
    x, has_firsts = aligned("x", x), flag("return_index", return_index)
    sample = _distinct(has_firsts, empty_like(x, (0,)))[:3]
    parts = blockwise(partial(_distinct, has_firsts), zipped(on_arrays(da.ravel, x)), shrinks=(0,))
    merged = blockwise(partial(_listed), blocks.tree_reduce(_merge_distinct, parts, (0,)))
    keys, counts, results = unzipped(blocks.with_chunks(merged, ((np.nan,),)), sample)
    if flag("return_inverse", return_inverse):
        results += (unzipped(blockwise(partial(_places), zipped(x), whole=keys), sample[1]),)
    results += (counts,) * flag("return_counts", return_counts)
    return (keys, *results) if results else keys


def _is_in(invert: Any, block: Any, values: Any) -> Any:
    values = on_arrays(lambda array: np.asarray(array, like=first_array(block)), values)
    return par.isin(block, values, invert=invert)


def isin(x: Any, values: Any, invert: Any) -> Any:
    x = aligned("x", x)
    sample = _is_in(invert, empty_like(x, (0,)), empty_like(aligned("values", values), (0,)))
    return unzipped(blockwise(partial(_is_in, invert), zipped(x), whole=values), sample)


def _count(options: Any, ndim: int, block: Any, edges: Any) -> Any:
    x, *others = block
    num_bins, low, high, names = options

    def of_axis(own: Any, count: Any, *ends: Any) -> Any:
        return (count, ends) if count is not None else (np.asarray(own, like=first_array(x)), None)

    if isinstance(num_bins, tuple):
        bins, range_ = zip(*map(of_axis, edges or [None] * len(low), num_bins, low, high), strict=True)
    else:
        bins, range_ = of_axis(edges, num_bins, low, high)
    counts = par.histogram(x, bins, range_, **dict(zip(names, others, strict=True)))
    return counts.reshape((1,) * ndim + counts.shape)


def histogram(x: Any, edges: Any, num_bins: Any, low: Any, high: Any, weights: Any, where: Any) -> Any:
    given = {name: array for name, array in {"weights": weights, "where": where}.items() if array is not None}
    inputs, options = aligned("x", (x, *given.values())), (num_bins, low, high, tuple(given))
    if first_array(inputs).ndim > first_array(aligned("x", x)).ndim:
        raise ValueError(f"{' or '.join(given)} does not broadcast to the items")

    def stand_in(own: Any) -> Any:
        if isinstance(own, da.Array) and (own.ndim != 1 or not own.size > 1):
            raise ValueError(f"bins has shape {own.shape}: expected at least two edges along one axis")
        return np.arange(own.size) if isinstance(own, da.Array) else own

    sample, items = _count(options, 0, empty_like(inputs, (0,)), mapped(stand_in, edges)), zipped(inputs)
    axes, new_axes = tuple(range(items.ndim)), dict(enumerate(sample.shape, items.ndim))
    meta = empty_like(sample, (0,) * (items.ndim + sample.ndim))
    count = partial(_count, options, items.ndim)
    return blockwise(count, items, shrinks=axes, meta=meta, whole=edges, new_axes=new_axes).sum(axes)
