"""Lazy arrays that fuse into the algorithm that reads or writes them. Each only says what it is made of."""

from typing import Any

import numpy as np

from ._arguments.describe import READERS, describe
from ._arguments.libraries import untraced
from ._arguments.values import Values, no_values
from ._core.options import frozen, integer
from ._core.promotion import promote
from ._core.types import FLOAT64, MOST_NESTING, strong
from ._ir import Description, Fixed, Group, Scope, derived, lazy, staged, storage

__all__ = [
    "CacheModifiedInputIterator",
    "ConstantIterator",
    "CountingIterator",
    "DiscardIterator",
    "PermutationIterator",
    "ReverseIterator",
    "SegmentIterator",
    "ShuffleIterator",
    "SubarrayIterator",
    "TransformIterator",
    "TransformOutputIterator",
    "ZipIterator",
]


class Iterator:
    """By default an iterator is one node over its parts."""

    _node: Any

    def __init__(self, *parts: Any) -> None:
        self._parts = parts
        self._depth: int = 1
        for part in parts:
            if isinstance(part, Iterator) and part._depth >= self._depth:
                self._depth = part._depth + 1
        if self._depth > MOST_NESTING:
            raise ValueError(f"iterators nest at most {MOST_NESTING} deep")

    def _describe(self, values: Values) -> Description:
        return type(self)._node, *[READERS[type(part)](part, values) for part in self._parts]

    @property
    @untraced
    def shape(self) -> tuple[int, ...] | None:
        """The shape of the arrays that it is made of, or None if it is endless."""
        description = self._describe(values := no_values())
        return Scope("shape", values.lengths).build(description, type(self).__name__).shape

    def __getitem__(self, part: slice) -> "Iterator":
        """`it[a:b]` and `it[a:]`, as for a list."""
        if not isinstance(part, slice) or part.step not in (None, 1):
            raise TypeError(f"an iterator takes a slice with no step, such as [2:5], and not {part!r}")
        start, stop = (end if end is None else integer("a slice's end", frozen(end)) for end in (part.start, part.stop))
        return SlicedIterator(self, start or 0, stop)

    def __len__(self) -> int:
        if not (shape := self.shape):
            raise TypeError(f"this {type(self).__name__} has no length")
        return shape[0]

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(_show, self._parts))})"


class SlicedIterator(Iterator):
    def _describe(self, values: Values) -> Description:
        inner = describe(self._parts[0], values)
        values.lengths += (self._parts[1:],)
        return lazy.Slice, inner


def _show(part: Any) -> str:
    if isinstance(part, tuple):
        return f"({', '.join(map(_show, part))})"
    if hasattr(part, "shape") and hasattr(part, "dtype") and not isinstance(part, np.generic):
        return f"{str(part.dtype).removeprefix('torch.')}{list(part.shape)}"
    return getattr(part, "__name__", None) or repr(part)


def _zip(*parts: Description) -> Description:
    return Group, "tuple", (), None, *parts


def _check_function(owner: Iterator, function: Any) -> Any:
    if not callable(function):
        raise TypeError(f"{type(owner).__name__} needs a function, not {type(function).__name__}")
    return function


def _check_number(name: str, number: Any) -> Any:
    if not isinstance(number, int | float | complex | np.number):
        raise TypeError(f"{name} is {number!r}: expected a number")
    return number


@staged
def _count(g: Any, position: Any, start: Any, step: Any) -> Any:
    common = strong(promote(g.type_of(start), g.type_of(step)))
    position = position if common.kind in "iu" else g.convert(position, FLOAT64)  # float32 could not count far
    return g.convert(start + step * position, common)


class CountingIterator(Iterator):
    """The endless sequence `start, start + step, ...`, in the common type of the two. NumPy's `arange`, unstored.

    >>> int(par.reduce(par.CountingIterator(1), np.add, num_items=100))
    5050
    """

    def __init__(self, start: Any = 0, step: Any = 1) -> None:
        super().__init__(_check_number("start", start), _check_number("step", step))

    def _describe(self, values: Values) -> Description:
        start, step = self._parts
        return (
            lazy.StarMap,
            _zip((lazy.Position,), describe(start, values), describe(step, values)),
            (Fixed, _count),
        )


class ConstantIterator(Iterator):
    """One number, tuple or record, endlessly.

    >>> par.transform(lambda x, y: x + y, np.arange(3), par.ConstantIterator(10))
    array([10, 11, 12])
    """

    _node = lazy.repeated

    def __init__(self, value: Any) -> None:
        super().__init__(value.reshape(())[()] if isinstance(value, np.ndarray) and value.size == 1 else value)


class TransformIterator(Iterator):
    """`f` of each item of `it`.

    >>> par.reduce(par.TransformIterator(np.arange(4), lambda x: x * x), np.add)
    array(14)
    """

    _node = lazy.Map

    def __init__(self, it: Any, f: Any) -> None:
        super().__init__(it, _check_function(self, f))


class ZipIterator(Iterator):
    """Tuples of the items of several arrays or iterators, which broadcast. A plain tuple of them means the same.

    >>> par.reduce(par.ZipIterator(np.arange(3), np.ones(3)), np.add)
    (array(3), array(3.))
    """

    def __init__(self, *its: Any) -> None:
        if not its:
            raise ValueError("ZipIterator needs at least one array or iterator")
        super().__init__(*its)

    def _describe(self, values: Values) -> Description:
        return describe(self._parts, values)


class SubarrayIterator(Iterator):
    """The last `ndim` axes of an array as one item: the points of an (n, 3) array, the matrices of (n, 4, 4).

    >>> par.reduce(par.SubarrayIterator(np.array([[1, 5], [4, 2]])), np.maximum)
    array([4, 5])
    """

    def __init__(self, array: Any, ndim: int = 1) -> None:
        super().__init__(array, integer("ndim", ndim))

    def _describe(self, values: Values) -> Description:
        return storage.subarrays, describe(self._parts[0], values), self._parts[1]


class PermutationIterator(Iterator):
    """`values[indices]`, items or whole rows, to read or to write. An index that is negative or too large is a fault.

    >>> par.transform(abs, par.PermutationIterator(np.array([10, 20, 30]), np.array([2, 0])))
    array([30, 10])
    """

    _node = lazy.Gather

    def __init__(self, values: Any, indices: Any) -> None:
        super().__init__(values, indices)


class ReverseIterator(Iterator):
    """The items from last to first, to read or to write. Like `np.flip`, it reverses every axis.

    >>> par.transform(abs, par.ReverseIterator(np.arange(3)))
    array([2, 1, 0])
    """

    _node = lazy.Flip

    def __init__(self, it: Any) -> None:
        super().__init__(it)


class SegmentIterator(Iterator):
    """For item `i` of a sequence that `offsets` cut: `(its segment, its position in that)`, or (-1, -1) outside all.

    It is endless. Beside the items, it shares out work for each item of each list evenly.

    >>> par.transform(lambda place: place, par.SegmentIterator(np.array([0, 2, 2, 3])), num_items=3)
    (array([0, 0, 2]), array([0, 1, 0]))
    """

    _node = derived.segments

    def __init__(self, offsets: Any) -> None:
        super().__init__(offsets)


def _shuffled(position: Any, n: Any, half_bits: Any, seed: Any) -> Any:
    """A Feistel network permutes the numbers of 2 * half_bits bits. Repeating it until below n permutes range(n)."""
    x, mask = np.uint64(position), (np.uint64(1) << half_bits) - 1
    while True:
        left, right = x >> half_bits, x & mask
        for round_ in range(8):
            mixed = (right ^ seed) + np.uint64(round_ + 1) * 0x9E3779B97F4A7C15
            mixed = (mixed ^ mixed >> 32) * 0xD6E8FEB86659FD93
            mixed = (mixed ^ mixed >> 32) * 0xD6E8FEB86659FD93
            left, right = right, left ^ (mixed >> 32 & mask)
        x = left << half_bits | right
        if x < n:
            return np.int64(x)


class ShuffleIterator(Iterator):
    """A pseudo-random permutation of `range(n)`, the same for a seed on every target.

    >>> int(par.reduce(par.ShuffleIterator(100, seed=7), np.add))
    4950
    """

    def __init__(self, n: int, seed: int = 0) -> None:
        super().__init__(integer("n", n), integer("seed", seed))
        if not 0 <= n < 2**62:
            raise ValueError(f"n is {n}: expected a length")

    def _describe(self, values: Values) -> Description:
        n, seed = self._parts
        values.lengths += ((n,),)
        half_bits = max((n.bit_length() + 1) // 2, 3)  # narrower halves mix poorly
        numbers = n, half_bits, np.uint64((seed + 1) * 0xBF58476D1CE4E5B9 % 2**64)
        return (
            lazy.StarMap,
            _zip((lazy.positions,), *[describe(x, values) for x in numbers]),
            (Fixed, _shuffled),
        )


class CacheModifiedInputIterator(Iterator):
    """An array that a GPU loads with a cache hint: "stream", "global", "readonly", "volatile" or "default".

    >>> par.reduce(par.CacheModifiedInputIterator(np.arange(4), "stream"), np.add)
    array(6)
    """

    def __init__(self, array: Any, modifier: str = "stream") -> None:
        if modifier not in storage.HINTS:
            raise ValueError(f"modifier is {modifier!r}: expected one of {', '.join(storage.HINTS)}")
        super().__init__(array, modifier)

    def _describe(self, values: Values) -> Description:
        return storage.hinted, describe(self._parts[0], values), self._parts[1]


class TransformOutputIterator(Iterator):
    """An output that stores `f` of each result in `it`.

    >>> norm = np.empty(())
    >>> _ = par.reduce(np.array([9.0, 16.0]), np.add, out=par.TransformOutputIterator(norm, np.sqrt))
    >>> norm
    array(5.)
    """

    _node = lazy.StoreMap

    def __init__(self, it: Any, f: Any) -> None:
        super().__init__(it, _check_function(self, f))


class DiscardIterator(Iterator):
    """An output that stores nothing, for a part of a result that is not wanted.

    >>> quotients = np.empty(3, int)
    >>> _ = par.transform(lambda x: divmod(x, 2), np.arange(3), out=(quotients, par.DiscardIterator()))
    >>> quotients
    array([0, 0, 1])
    """

    _node = lazy.Discard

    def __init__(self) -> None:
        super().__init__()
