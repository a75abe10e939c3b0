"""The one way in which an operator may change something."""

from typing import Any


def atomic_add(array: Any, index: Any, value: Any) -> Any:
    """Inside an operator, adds `value` to `array[index]` in one step, and returns what was there before.

    The array is a captured one, of integers or floats with 32 or 64 bits. The operator must be one that runs once for
    each item: that of `transform`, a predicate, or `map=`. Sums of floats made in this way need not repeat their bits.

    >>> counts = np.zeros(3, np.int64)
    >>> _ = par.transform(lambda item: par.atomic_add(counts, item % 3, 1), np.arange(8))
    >>> counts
    array([3, 3, 2])
    """
    before = array[index].copy()
    array[index] += value
    return before
