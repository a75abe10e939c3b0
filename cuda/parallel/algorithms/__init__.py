"""Each algorithm as one call, and as a plan (`name_into`) that runs without allocating."""

from ._reduce import reduce, reduce_into
from ._transform import transform, transform_into

__all__ = ["reduce", "reduce_into", "transform", "transform_into"]
