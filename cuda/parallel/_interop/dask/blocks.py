"""Dask arrays whose blocks are what our algorithms take and return: an array, or nested tuples of them.

Dask only schedules such blocks and never looks inside. `zipped` makes them and `unzipped` takes them apart.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from typing import Any

import cloudpickle
import dask.array as da
import numpy as np

from ..._targets import faults
from ...iterators import Iterator

Function = Callable[..., Any]
MOST_SHARED_BYTES = 1 << 16  # a step that captures large arrays is not kept after its task


def leaves(tree: Any) -> list[Any]:
    return [leaf for part in tree for leaf in leaves(part)] if isinstance(tree, tuple) else [tree]


def mapped(function: Function, *trees: Any) -> Any:
    if not isinstance(trees[0], tuple):
        return function(*trees)
    make = getattr(trees[0], "_make", tuple)
    return make(mapped(function, *parts) for parts in zip(*trees, strict=True))


def is_array(leaf: Any) -> bool:
    return hasattr(leaf, "shape") and not isinstance(leaf, np.generic)


def on_arrays(function: Function, tree: Any) -> Any:
    """Numbers stay as they are, so that Python's stay weak."""
    return mapped(lambda leaf: function(leaf) if is_array(leaf) else leaf, tree)


def first_array(tree: Any) -> Any:
    return next(filter(is_array, leaves(tree)))


def empty_like(tree: Any, shape: tuple[int, ...]) -> Any:
    """Arrays with the types and the library of a tree's arrays, or of their chunks."""
    return on_arrays(lambda leaf: np.empty_like(getattr(leaf, "_meta", leaf), shape=shape), tree)


def joined(blocks: Any, axes: tuple[int, ...]) -> Any:
    """Concatenates lists that are nested once for each axis."""
    if not axes:
        return blocks
    return mapped(lambda *parts: np.concatenate(parts, axes[0]), *(joined(block, axes[1:]) for block in blocks))


def aligned(name: str, tree: Any) -> Any:
    """Makes all arrays of a tree Dask arrays of one shape."""
    for leaf in leaves(tree):
        if isinstance(leaf, Iterator) or not (is_array(leaf) or isinstance(leaf, int | float | complex | np.generic)):
            raise TypeError(
                f"{name} holds a {type(leaf).__name__}: with Dask, expected arrays, numbers and tuples of them "
                "(for an iterator, use a tuple, map= or transform)"
            )
    tree = on_arrays(lambda leaf: _without_empty_chunks(da.asanyarray(leaf)), tree)
    arrays = list(filter(is_array, leaves(tree)))
    if not arrays:
        raise TypeError(f"{name} must be an array")
    shapes = {array.shape for array in arrays}
    if len(shapes) == 1 or any(np.isnan(shape).any() for shape in shapes):
        return tree  # of unknown sizes, Dask pairs the blocks as they are
    try:
        np.broadcast_shapes(*shapes)
    except ValueError:
        raise ValueError(f"the shapes in {name} do not broadcast: {', '.join(map(str, shapes))}") from None
    return _refill(tree, da.broadcast_arrays(*arrays), is_array)


def _without_empty_chunks(x: Any) -> Any:
    """Dask's broadcasting and reshaping trip over them. Chunks of unknown size may still turn out empty."""
    chunks = {axis: tuple(filter(None, sizes)) or (0,) for axis, sizes in enumerate(x.chunks) if 0 in sizes}
    return x.rechunk(chunks) if chunks else x


def _refill(tree: Any, arrays: Iterable[Any], is_place: Function) -> Any:
    remaining = iter(arrays)
    return mapped(lambda leaf: next(remaining) if is_place(leaf) else leaf, tree)


def _zip(template: Any, *blocks: Any) -> Any:
    # Dask may hold a block of no axes as a NumPy scalar.
    arrays = (np.asarray(block) if isinstance(block, np.generic) else block for block in blocks)
    return _refill(template, arrays, lambda leaf: leaf is None)


def zipped(tree: Any) -> Any:
    return blockwise(partial(_zip, on_arrays(lambda _: None, tree)), *filter(is_array, leaves(tree)))


def _field(position: int, block: Any) -> Any:
    return leaves(block)[position]


def unzipped(blocks: Any, sample: Any) -> Any:
    """Ordinary Dask arrays, with the structure and the types of `sample`."""
    metas = leaves(empty_like(sample, (0,) * blocks.ndim))
    arrays = [blockwise(partial(_field, i), blocks, meta=meta) for i, meta in enumerate(metas)]
    return _refill(sample, arrays, is_array)


class _Step:
    """What a task does to its blocks."""

    def __init__(self, function: Function) -> None:
        self.function = function

    def __call__(self, *blocks: Any) -> Any:
        result = self.function(*blocks)
        if faults.slots:  # a fault on a GPU must fail this task, as no later call may come to report it
            faults.synchronize()
        return result

    def __reduce__(self) -> Any:
        """A worker unpickles each task anew, and a new copy of a lambda would have its call prepared again."""
        pickled = cloudpickle.dumps(self.function)
        return _shared_step if len(pickled) <= MOST_SHARED_BYTES else _new_step, (pickled,)


def _new_step(pickled: bytes) -> _Step:
    return _Step(cloudpickle.loads(pickled))


@lru_cache(64)
def _shared_step(pickled: bytes) -> _Step:
    return _new_step(pickled)


def _opaque(ndim: int) -> Any:
    return np.empty((0,) * ndim, object)


def _with_whole(function: Function, count: int, template: Any, *blocks: Any) -> Any:
    """The later blocks come as lists of one."""
    return function(
        *blocks[:count], _refill(template, (block for (block,) in blocks[count:]), lambda leaf: leaf is ...)
    )


def blockwise(
    function: Any,
    *arrays: Any,
    shrinks: tuple[int, ...] = (),
    meta: Any = None,
    whole: Any = ...,
    new_axes: dict[int, int] | None = None,
) -> Any:
    """`function` of the matching blocks, then of `whole`. Along the axes that it `shrinks`, a result is one item."""
    ndim = max(array.ndim for array in arrays)
    index, step = tuple(range(ndim)), function
    lazy = [
        leaf.ravel().rechunk(-1) if leaf.npartitions > 1 else leaf.ravel()
        for leaf in leaves(whole)
        if isinstance(leaf, da.Array)
    ]
    if whole is not ...:
        step = partial(
            _with_whole, function, len(arrays), mapped(lambda leaf: ... if isinstance(leaf, da.Array) else leaf, whole)
        )
    return da.blockwise(
        _Step(step),
        (*index, *(new_axes or ())),
        *(part for array in arrays for part in (array, index[ndim - array.ndim :])),
        *(part for number, array in enumerate(lazy) for part in (array, (-1 - number,))),
        new_axes=new_axes,
        adjust_chunks=dict.fromkeys(shrinks, 1),
        meta=_opaque(ndim) if meta is None else meta,
        token=function.func.__name__.strip("_"),
    )


def _same(block: Any, **_: Any) -> Any:
    return block


def _merge_lists(merge: Function, blocks: Any, axis: tuple[int, ...], **_: Any) -> Any:
    return merge(blocks, axis)


def tree_reduce(merge: Function, blocks: Any, axes: tuple[int, ...]) -> Any:
    """Leaves one block along `axes`. `merge(lists, axes)` is given neighbours, in order."""
    if all(blocks.numblocks[axis] == 1 for axis in axes):
        return blocks
    step = partial(_merge_lists, _Step(merge))
    return da.reduction(
        blocks, _same, step, axes, keepdims=True, dtype=object, concatenate=False, name="merge", meta=blocks._meta
    )


def _nothing(block: Any, axis: int, **_: Any) -> Any:
    return mapped(lambda array: array[(slice(None),) * axis + (slice(0),)], block)


def _merge_pair(merge: Function, axis: int, left: Any, right: Any) -> Any:
    return merge([left, right], (axis,))


def merged_before(merge: Function, blocks: Any, axis: int) -> Any:
    """For each block, all those before it along `axis`, merged. The first gets an empty block."""
    return paired_before(partial(_merge_pair, _Step(merge), axis), _nothing, blocks, axis)


def paired_before(pair: Function, nothing: Function, blocks: Any, axis: int) -> Any:
    """The same by `pair(left, right)`, in Blelloch's order: a block's own `nothing` comes last."""
    # Dask's scan joins what came before to a function of the block itself.
    return da.reductions.cumreduction(nothing, pair, None, blocks, axis, object, method="blelloch", preop=_same)


def mirrored(blocks: Any, axis: int) -> Any:
    """The same blocks, from last to first."""
    return blocks.blocks[(slice(None),) * axis + (slice(None, None, -1),)]


def with_chunks(blocks: Any, chunks: Any) -> Any:
    """The same blocks, said to have other sizes."""
    return da.Array(blocks.dask, blocks.name, chunks, meta=blocks._meta)
