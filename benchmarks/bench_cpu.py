"""The CPU target beside NumPy and serial Numba loops."""

import functools
import runpy
import statistics
import time
from pathlib import Path

import ml_dtypes
import numba
import numpy as np
from harness import OURS, compare, host_time, segment_lengths

import cuda.parallel as par

N = 2**26
rng = np.random.default_rng(0)
mean_and_variance = runpy.run_path(str(Path(__file__).parents[1] / "examples/mean_and_variance.py"))[
    "mean_and_variance"
]


def serial(op, x, start):
    op = numba.njit(op)

    @numba.njit
    def loop(x, total):
        for item in x:
            total = op(total, item)
        return total

    return lambda: loop(x, start)


def reductions():
    floats, small = rng.random(N, np.float32), rng.integers(0, 100, N, np.int8)
    for case, x, ufunc, op in [
        ("float32 sum", floats, np.add, lambda a, b: a + b),
        ("float32 max", floats, np.maximum, lambda a, b: a if a > b else b),
        ("float64 sum", floats.astype(float), np.add, lambda a, b: a + b),
        ("int32 sum", small.astype(np.int32), np.add, lambda a, b: a + b),
        ("int8 max", small, np.maximum, lambda a, b: a if a > b else b),
    ]:
        # A serial float32 sum stalls at 2^24, so the loop sums in float64.
        start = np.float64(0) if case == "float32 sum" else ufunc.reduce(x[:1] * 0)
        contenders = {
            OURS: functools.partial(par.reduce, x, ufunc),
            f"{OURS}, Python operator": functools.partial(par.reduce, x, op),
            "NumPy": functools.partial(ufunc.reduce, x),
            "Numba loop": serial(op, x, start),
        }
        compare("CPU: reduce, 2^26 items", case, contenders, ufunc.reduce(x), timer=host_time)
    x = floats[:1024]
    contenders = {OURS: lambda: par.reduce(x, np.add), "NumPy": lambda: np.sum(x)}
    compare(
        "CPU: reduce, 1,024 items", "float32 sum", contenders, x.sum(), timer=functools.partial(host_time, calls=3000)
    )


def lengths():
    floats = rng.random(2**27, np.float32)
    for n in (2**16, 100_003, *(2**k for k in range(17, 23)), 5_000_011, *(2**k for k in range(23, 28))):
        x = floats[:n]
        contenders = {
            OURS: functools.partial(par.reduce, x, np.add),
            f"{OURS}, Python operator": functools.partial(par.reduce, x, lambda a, b: a + b),
            "NumPy": x.sum,
        }
        timer = functools.partial(host_time, calls=max(2**25 // n, 1))
        compare("CPU: sum of float32", f"{n:,} items", contenders, x.sum(), timer=timer)
        compare("CPU: sum of float32 after a pause", f"{n:,} items", contenders, x.sum(), timer=time_after_pause)


def time_after_pause(call):
    """The threads have gone to sleep by then."""
    times = []
    for _ in range(15):
        time.sleep(0.003)
        start = time.perf_counter()
        call()
        times.append(1e6 * (time.perf_counter() - start))
    return statistics.median(times)


def fused():
    x, y, small = rng.random(N, np.float32), rng.random(N, np.float32), rng.integers(0, 100, N, np.uint8)
    halves = x.astype(ml_dtypes.bfloat16)
    for case, our_call, numpy_call in [
        (
            "sum of squares",
            lambda: par.reduce(small, np.add, map=lambda x: x * x),
            lambda: (small.astype(np.int64) ** 2).sum(),
        ),
        ("dot product", lambda: par.reduce((x, y), np.add, map=lambda p: p[0] * p[1]), lambda: (x * y).sum()),
        ("mean and variance", lambda: mean_and_variance(x), lambda: (x.mean(), x.var())),
        ("bfloat16 sum", lambda: par.reduce(halves, np.add), lambda: halves.sum(dtype=np.float32)),
    ]:
        compare(
            "CPU: fused reductions, 2^26 items",
            case,
            {OURS: our_call, "NumPy": numpy_call},
            numpy_call(),
            timer=host_time,
        )


def segments():
    for name in ("all 4", "Poisson, mean 5", "all 32", "all 1,024", "8 of 2^23"):
        offsets = np.cumsum(np.append(0, np.maximum(segment_lengths(name, N), 1)))  # reduceat has no empty segments
        x = rng.random(offsets[-1], np.float32)
        contenders = {
            OURS: functools.partial(par.reduce, x, np.add, offsets=offsets),
            "NumPy": functools.partial(np.add.reduceat, x, offsets[:-1]),
        }
        compare("CPU: segmented sum, about 2^26 float32", name, contenders, contenders["NumPy"](), timer=host_time)


def rows():
    for width in (3, 128):
        offsets = np.cumsum(np.append(0, np.maximum(segment_lengths("Poisson, mean 5", N // width), 1)))
        x = rng.random((offsets[-1], width), np.float32)
        contenders = {
            OURS: functools.partial(par.reduce, x, np.add, offsets=offsets),
            "NumPy": functools.partial(np.add.reduceat, x, offsets[:-1]),
        }
        case = f"rows of {width}; Poisson, mean 5"
        compare("CPU: segmented sum, about 2^26 float32", case, contenders, contenders["NumPy"](), timer=host_time)


def scans():
    group, x = "CPU: scan and select, 2^26 float32", rng.random(N, np.float32)
    signed = np.float32(rng.integers(-1, 2, N))  # so that NumPy's serial float32 sum is exact too
    contenders = {OURS: lambda: par.inclusive_scan(signed, np.add), "NumPy": signed.cumsum}
    compare(group, "inclusive sum", contenders, signed.cumsum(), timer=host_time)
    for share in np.float32([0.01, 0.5, 0.99]):
        contenders = {OURS: lambda k=share: par.select(x, lambda x: x < k), "NumPy": lambda k=share: x[x < k]}
        compare(group, f"select {share:.0%}", contenders, x[x < share], timer=host_time)


SUITES = [reductions, lengths, fused, segments, rows, scans]
