"""Each algorithm as one call, and as a plan (`name_into`) that runs without allocating."""

from ._folds.argreduce import argmax, argmax_into, argmin, argmin_into
from ._folds.reduce import reduce, reduce_into
from ._folds.scan import exclusive_scan, exclusive_scan_into, inclusive_scan, inclusive_scan_into
from ._groups.labels import group, group_into
from ._histograms.histogram import histogram, histogram_into
from ._keys.matches import isin, isin_into, join, join_into
from ._keys.unique import unique, unique_into
from ._selections.by_key import (
    reduce_by_key,
    reduce_by_key_into,
    run_length_encode,
    run_length_encode_into,
    scan_by_key,
    scan_by_key_into,
    unique_by_key,
    unique_by_key_into,
)
from ._selections.select import partition, partition_into, select, select_into
from ._sorts.quantile import median, median_into, quantile, quantile_into
from ._sorts.searchsorted import searchsorted, searchsorted_into
from ._sorts.sort import argsort, argsort_into, sort, sort_by_key, sort_by_key_into, sort_into
from ._sorts.top_k import top_k, top_k_into
from ._transform import transform, transform_into

__all__ = [
    "argmax",
    "argmax_into",
    "argmin",
    "argmin_into",
    "argsort",
    "argsort_into",
    "exclusive_scan",
    "exclusive_scan_into",
    "group",
    "group_into",
    "histogram",
    "histogram_into",
    "inclusive_scan",
    "inclusive_scan_into",
    "isin",
    "isin_into",
    "join",
    "join_into",
    "median",
    "median_into",
    "partition",
    "partition_into",
    "quantile",
    "quantile_into",
    "reduce",
    "reduce_by_key",
    "reduce_by_key_into",
    "reduce_into",
    "run_length_encode",
    "run_length_encode_into",
    "scan_by_key",
    "scan_by_key_into",
    "searchsorted",
    "searchsorted_into",
    "select",
    "select_into",
    "sort",
    "sort_by_key",
    "sort_by_key_into",
    "sort_into",
    "top_k",
    "top_k_into",
    "transform",
    "transform_into",
    "unique",
    "unique_by_key",
    "unique_by_key_into",
    "unique_into",
]
