"""Running sums of floats that never fall from one block to the next, by the method of running_sum.cuh.

What precedes a block is kept in parts: one total for each bit of the block's number, with how many blocks it covers.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

import cuda.parallel as par

from ..._ir import staged
from ...algorithms._folds.operators import fieldwise
from .blocks import first_array, mapped

Parts = list[tuple[int, Any]]  # the total of blocks without items is None


@staged
def _sum(g: Any, a: Any, b: Any) -> Any:
    return g.call(fieldwise, np.add, a, b)


def last_sum(local_sums: Callable[[Any], Any], axis: int, reverse: bool, block: Any) -> Parts:
    """A block's total must have the very bits of its last running sum."""
    if not first_array(block).shape[axis]:
        return [(1, None)]
    last = (slice(None),) * axis + (slice(0, 1) if reverse else slice(-1, None),)
    return [(1, mapped(lambda sums: sums[last].copy(), local_sums(block)))]


def no_parts(block: Any, **_: Any) -> Parts:
    return []


def merge_parts(earlier: Parts, later: Parts) -> Parts:
    parts = earlier + later
    while len(parts) > 1 and parts[-1][0] == parts[-2][0]:
        (size, a), (_, b) = parts[-2:]
        total = b if a is None else a if b is None else par.transform(_sum, a, b, out=mapped(np.empty_like, b))
        parts[-2:] = [(2 * size, total)]
    return parts


def add_parts(sums: Any, before: Parts) -> None:
    for _, total in reversed(before):
        if total is not None:
            par.transform(_sum, total, sums, out=sums)
