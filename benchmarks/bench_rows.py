"""Offsets that cut rows of features, and (starts, ends)."""

import functools
import os
import subprocess
import sys
import tempfile

import cupy as cp
import numpy as np
import torch
from bench_sort import their_segmented_sort
from harness import (
    OURS,
    PEER,
    check,
    compare,
    copy_bandwidth,
    device_time,
    peer,
    random,
    record,
    segment_lengths,
    tensor,
)

import cuda.parallel as par

N = 2**26
FIRST_RESULT = """
import time, cupy as cp, numpy as np
x, offsets = cp.ones({shape}, np.float32), cp.arange(0, 1000, 10)
start = time.perf_counter()
import cuda.parallel as par
par.reduce(x, np.add, offsets=offsets).get()
print(time.perf_counter() - start)
"""


@functools.cache
def offsets_of(name, n):
    if not name.startswith("Zipf"):
        return cp.asarray(np.cumsum(np.append(0, segment_lengths(name, n))))
    lengths = np.minimum(np.random.default_rng(0).zipf(1.8, n // 8), n // 8)  # so that any n is about filled
    return cp.asarray(np.cumsum(np.append(0, lengths[np.cumsum(lengths) <= n])))


def by_columns(algorithm, x, op, offsets):
    """The first and the last column, each by the flat kernels."""
    return cp.stack([algorithm(x[:, column].copy(), op, offsets=offsets) for column in (0, -1)], 1)


def features():
    for width in (3, 16, 100, 128, 1024):
        for name in ("Poisson, mean 5", "Zipf 1.8"):
            offsets = offsets_of(name, N // width)
            x = random(N + N // 16)[: int(offsets[-1]) * width].reshape(-1, width)
            for algorithm in (par.reduce, par.inclusive_scan):
                out = algorithm(x, np.add, offsets=offsets)

                def call(op):
                    return algorithm(x, op, offsets=offsets, out=out)  # noqa: B023

                times = {}
                for label, op in (("sum", np.add), ("maximum", np.maximum)):
                    check(call(op)[:, [0, -1]], by_columns(algorithm, x, op, offsets))
                    times[label] = device_time(functools.partial(call, op))
                floor = (x.nbytes + offsets.nbytes + out.nbytes) / copy_bandwidth()
                group = f"{algorithm.__name__} of rows by offsets, about 2^26 float32"
                record(group, f"rows of {width:,}; {name}", "µs", times, floor)


def gather():
    rng, nodes, edges = np.random.default_rng(0), 170_000, 2_300_000
    offsets = cp.asarray(np.cumsum(np.append(0, rng.multinomial(edges, np.full(nodes, 1 / nodes)))))
    x, sources = random(nodes * 128).reshape(nodes, 128), cp.asarray(rng.integers(0, nodes, edges))
    matrix = torch.sparse_csr_tensor(tensor(offsets), tensor(sources), torch.ones(edges, device="cuda"), (nodes, nodes))
    rows, dense = par.PermutationIterator(x, sources), tensor(x)
    contenders = {OURS: lambda: par.reduce(rows, np.add, offsets=offsets), "PyTorch, CSR": lambda: matrix @ dense}
    compare("gather and sum", "2.3M rows of 128 into 170,000", contenders, matrix @ dense)


def ranges():
    group = "(starts, ends), about 2^26 float32"
    for name in ("one giant among tiny", "Poisson, mean 5"):
        offsets = offsets_of(name, N)
        x, starts, ends = random(int(offsets[-1])), offsets[:-1], offsets[1:]
        sums = par.reduce(x, np.add, offsets=offsets)
        contenders = {OURS: functools.partial(par.reduce, x, np.add, offsets=(starts, ends), out=sums.copy())}
        compare(group, f"sum; {name}", contenders, sums, x.nbytes + offsets.nbytes + sums.nbytes, rtol=1e-3)
    # Dropping a range of one item leaves a gap, and changes no result.
    kept, order = cp.flatnonzero(ends - starts != 1), cp.random.permutation(len(starts))
    out, floor = cp.empty_like(x), 2 * x.nbytes + offsets.nbytes
    scanned, ordered = par.inclusive_scan(x, np.add, offsets=offsets), par.sort(x, offsets=offsets)
    for kind, chosen in (("adjacent", ...), ("with gaps", kept), ("shuffled", order)):
        bounds = starts[chosen], ends[chosen]
        scan = {OURS: functools.partial(par.inclusive_scan, x, np.add, offsets=bounds, out=out)}
        compare(group, f"scan; {name}; {kind}", scan, scanned, floor)
        sort = {OURS: functools.partial(par.sort, x, offsets=bounds, out=out)}
        compare(
            group,
            f"sort; {name}; {kind}",
            sort | {PEER: peer() and their_segmented_sort(x, *bounds, out)},
            ordered,
            floor,
        )
    x, starts = random(2**24, "int32"), cp.random.randint(0, 2**22, 10**6)
    ends, running = starts + 2**23, cp.cumsum(cp.concatenate([cp.zeros(1, np.int64), x]))
    contenders = {OURS: functools.partial(par.reduce, x, np.add, offsets=(starts, ends))}
    compare(group, "sum; a million ranges, each half of 2^24 int32", contenders, running[ends] - running[starts])


def first_result():
    times = {}
    for label, shape in (("single numbers", (1000,)), ("rows of 128", (1000, 128))):
        with tempfile.TemporaryDirectory() as cache:
            environment = os.environ | {"CUDA_PARALLEL_CACHE_DIR": cache}
            times[label] = float(
                subprocess.check_output([sys.executable, "-c", FIRST_RESULT.format(shape=shape)], env=environment)
            )
    record("first result by offsets", "sum", "s", times)


SUITES = [features, gather, ranges, first_result]
