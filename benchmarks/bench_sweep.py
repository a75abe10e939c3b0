"""Every algorithm as one call that allocates, on each library's arrays, beside the CuPy expression for it."""

import functools
import os

import cupy as cp
import numpy as np
from harness import call_time, compare, random, tensor

import cuda.parallel as par


def heads(keys):
    return cp.flatnonzero(cp.diff(keys, prepend=-1))


def run_lengths(keys):
    return cp.diff(heads(keys), append=len(keys))


def sums_in_runs(x, keys):
    sums = cp.cumsum(x)
    return sums - (sums - x)[heads(keys)][cp.cumsum(cp.diff(keys, prepend=-1) != 0) - 1]


def is_small(x):
    return x < 30


# Ours and CuPy's, as functions of int32 items below 100 and of rising keys in runs of 7.
ALGORITHMS = {
    "reduce": (lambda x, k: par.reduce(x, np.add), lambda x, k: x.sum()),
    "argmax": (lambda x, k: par.argmax(x), lambda x, k: x.argmax()),
    "transform": (lambda x, k: par.transform(lambda a, b: a * 3 + b, x, k), lambda x, k: x * 3 + k),
    "inclusive_scan": (lambda x, k: par.inclusive_scan(x, np.add), lambda x, k: cp.cumsum(x)),
    "exclusive_scan": (lambda x, k: par.exclusive_scan(x, np.add, 0), lambda x, k: cp.cumsum(x) - x),
    "select": (lambda x, k: par.select(x, is_small), lambda x, k: x[x < 30]),
    "partition": (lambda x, k: par.partition(x, is_small), lambda x, k: (x[x < 30], x[x >= 30])),
    "reduce_by_key": (lambda x, k: par.reduce_by_key(k, x, np.add)[1], lambda x, k: cp.add.reduceat(x, heads(k))),
    "scan_by_key": (lambda x, k: par.scan_by_key(k, x, np.add), sums_in_runs),
    "unique_by_key": (lambda x, k: par.unique_by_key(k, x)[1], lambda x, k: x[heads(k)]),
    "run_length_encode": (lambda x, k: par.run_length_encode(k)[1], lambda x, k: run_lengths(k)),
    "sort": (lambda x, k: par.sort(x), lambda x, k: cp.sort(x)),
    "argsort": (lambda x, k: par.argsort(x), lambda x, k: cp.argsort(x)),
    "sort_by_key": (lambda x, k: par.sort_by_key(x, k)[1], lambda x, k: k[cp.argsort(x)]),
    "top_k": (lambda x, k: par.top_k(x, 10)[0], lambda x, k: cp.sort(x)[:-11:-1]),
    "histogram": (lambda x, k: par.histogram(x, 100, (0, 100)), lambda x, k: cp.bincount(x, minlength=100)),
    "searchsorted": (lambda x, k: par.searchsorted(k, x), lambda x, k: cp.searchsorted(k, x)),
}


def every_algorithm():
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax

    jax.config.update("jax_enable_x64", True)
    for n, calls in ((1000, 100), (100_003, 100), (2**25 + 1, 4)):
        arrays = random(n, "int32"), cp.arange(n, dtype=np.int32) // 7
        libraries = {"CuPy": arrays, "PyTorch": [*map(tensor, arrays)], "JAX": [*map(jax.dlpack.from_dlpack, arrays)]}
        for name, (ours, theirs) in ALGORITHMS.items():
            contenders = {f"on {library}": functools.partial(ours, *given) for library, given in libraries.items()}
            contenders["CuPy alone"] = functools.partial(theirs, *arrays)
            timer = functools.partial(call_time, calls=calls)
            compare(f"one call, {n:,} int32", name, contenders, theirs(*arrays), timer=timer)


SUITES = [every_algorithm]
