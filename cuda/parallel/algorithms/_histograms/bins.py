"""The edges of a histogram's even bins, to the bit as NumPy has them."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._core.types import FLOAT32, FLOAT64, SCALARS, Scalar

FLOAT16 = SCALARS["float16"]


class Bins(NamedTuple):
    compared: Scalar  # what the items become
    edge_type: Scalar  # what given edges become, or what even ones are worked out in
    rounded_to: Scalar  # what even edges are then stored as
    can_estimate: bool  # whether arithmetic finds an even bin to within one
    numbers: list[int]  # as bits: the range; the estimate's scale, margin and limit; the edges' start and step


def _rounded_edges(bins: int, low: Any, high: Any, half: str) -> np.ndarray[Any, Any] | None:
    """None where 16 bits cannot tell the edges apart. NumPy refuses those, and we leave them unrounded."""
    if bins >= 2**16:
        return None
    edges = np.linspace(low, high, bins + 1)
    if half == "float16":
        edges = edges.astype(np.float16).astype(float)
    else:
        mantissas, exponents = np.frexp(edges)
        edges = np.ldexp(np.rint(mantissas * 256) / 256, exponents)
    return edges if np.isfinite(edges).all() and (np.diff(edges) > 0).all() else None


@np.errstate(over="ignore", invalid="ignore")
def even_bins(bins: int, low: Any, high: Any, item: Scalar) -> Bins:
    if None in (low, high) or not (math.isfinite(low) and math.isfinite(high) and low <= high):
        raise ValueError(f"the range is [{low}, {high}]: expected two finite numbers, in order")
    # NumPy's choice of types, in which Python's numbers are weak.
    ends = [end if isinstance(end, np.generic) else 0.0 for end in (low, high)]
    of_ends = np.result_type(*ends, 0.0)
    rounded_to = compared = FLOAT32 if np.result_type(*ends, item.name) == np.float32 else FLOAT64
    edge_type = FLOAT32 if of_ends == np.float32 else FLOAT64
    low, high = np.array([low, high], edge_type.name)
    low, high = (low - 0.5, high + 0.5) if low == high else (low, high)
    limits = np.finfo(np.float32 if FLOAT32 in (compared, edge_type) else np.float64)
    largest, step = limits.dtype.type(max(abs(low), abs(high))), (high - low) / bins
    if not (0 < largest - np.nextafter(largest, 0) <= step and float(high - low) < float(limits.max)):
        raise ValueError(f"{limits.dtype} cannot hold {bins} distinct bins between {low} and {high}")
    # In bins: how far the estimate's roundings and an edge's own can part them.
    error = (10 if edge_type == FLOAT32 else 6) * float(limits.eps) * (float(largest) / float(step))
    line, scale = np.array([low, step]), 1 / float(step)

    if item.widened_from and np.result_type(*ends, np.float16) == np.float16:
        own = np.array([low, high], of_ends)
        if (edges := _rounded_edges(bins, own[0], own[1], item.widened_from)) is not None:
            rounded_to, low, high = SCALARS[item.widened_from], edges[0], edges[-1]
            error += abs((edges - low) * scale - np.arange(bins + 1)).max()
            if of_ends == np.float16:
                edge_type, line = FLOAT16, np.array([own[0], (own[1] - own[0]) / bins], np.float32)
    narrow = np.array([low, high, scale, 0.5 - error, bins], compared.name)
    numbers = [bits for part in (narrow, line) for bits in part.view(f"u{part.itemsize}").tolist()]
    return Bins(compared, edge_type, rounded_to, bool(error < 1 and step > limits.tiny), numbers)
