"""Unsorted labels, unique, isin, join, quantiles, windows and histograms with weights or several axes."""

import functools
from functools import partial

import cupy as cp
import numpy as np
import torch
from bench_reduce import add
from harness import OURS, call_time, compare, random, tensor

import cuda.parallel as par

N = 2**26
PYTHON, SAME_BITS = f"{OURS}, Python operator", "PyTorch, deterministic"
waiting = partial(call_time, calls=2)  # for calls that wait for a length


@functools.cache
def _zipf():
    return cp.asarray(np.tile(np.random.default_rng(0).zipf(1.3, N // 16), 16))


def labels_of(spread, count, n=N):
    return (_zipf()[:n] % count if spread == "Zipf" else cp.random.randint(0, count, n)).astype(np.int32)


def added(x, labels, count):
    return x.new_zeros(count, *x.shape[1:]).index_add_(0, labels, x)


def added_repeatably(*arguments):
    torch.use_deterministic_algorithms(True)
    sums = added(*arguments)
    torch.use_deterministic_algorithms(False)
    return sums


def by_label(spread, count, dtype="float32", n=N):
    x, labels = random(n, dtype).round(), labels_of(spread, count, n)
    x *= 1 - 2 * (random(n + 1)[:n] < 0.5)  # so that the others' float32 sums stay exact
    groups, outside = {"labels": labels, "num_segments": count}, (tensor(x), tensor(labels), count)
    contenders = {
        OURS: partial(par.reduce, x, np.add, **groups),
        PYTHON: partial(par.reduce, x, add, 0, **groups),
        "PyTorch": partial(added, *outside),
        SAME_BITS: partial(added_repeatably, *outside) if spread == "uniform" and count >= 1000 else None,
    }
    floor = x.nbytes + labels.nbytes + count * x.itemsize
    compare("sum by label", f"{n:,} {dtype} into {count:,}, {spread}", contenders, cp.bincount(labels, x, count), floor)


def few_labels():
    for count in (10, 1000, 10_000):
        for spread in ("uniform", "Zipf"):
            by_label(spread, count)
            x, labels = cp.random.standard_normal(N, np.float32), labels_of(spread, count)
            groups, exact = {"labels": labels, "num_segments": count}, cp.bincount(labels, x.astype(float), count)
            case, rows = f"into {count:,}, {spread}", tensor(labels).long()
            compare(
                "sum of normal values by label", case, {OURS: partial(par.reduce, x, np.add, **groups)}, exact, 8 * N
            )
            theirs = partial(torch.full((count,), -np.inf, device="cuda").scatter_reduce, 0, rows, tensor(x), "amax")
            contenders = {OURS: partial(par.reduce, x, max, **groups), "PyTorch": theirs}
            compare("maximum by label, 2^26 float32", case, contenders, theirs(), 8 * N)


def many_labels():
    for spread, count in [("uniform", 10**5), ("uniform", 10**7), ("Zipf", 10**6)]:
        by_label(spread, count)


def other_labels():
    for count, dtype, n in [(77, "float64", 30_000_001), (40_000, "float64", 5_000_003), (300, "float32", 100_003)]:
        by_label("uniform", count, dtype, n)
    x, labels = random(2**28).reshape(-1, 64), labels_of("uniform", 200_000, 2**22)
    theirs = partial(added, tensor(x), tensor(labels), 200_000)
    contenders = {OURS: partial(par.reduce, x, np.add, labels=labels, num_segments=200_000), "PyTorch": theirs}
    compare("sum by label", "2^22 rows of 64 into 200,000", contenders, theirs(), x.nbytes + 256 * 200_000)


def random_keys(n, distinct=None):
    keys = cp.random.randint(-(2**62), 2**62, distinct or n, np.int64)
    return keys[cp.random.randint(0, distinct, n)] if distinct else keys


def uniques():
    for case, x in [
        ("1,000 distinct", random_keys(N, 1000)),
        ("10^6 distinct", random_keys(N, 10**6)),
        ("all distinct, random", random_keys(N)),
        ("all distinct, a permutation", cp.random.permutation(N).astype(np.int64)),
    ]:
        for wanted in ("counts", "inverse"):
            options = {f"return_{wanted}": True}
            contenders = {OURS: partial(par.unique, x, **options), "PyTorch": partial(tensor(x).unique, **options)}
            compare("unique, 2^26 int64", f"{case}; {wanted}", contenders, contenders["PyTorch"](), timer=waiting)


def matches():
    right = random_keys(10**6)
    places = cp.random.randint(0, len(right), N)
    left = cp.where(places % 2, right[places], places)
    contenders = {OURS: partial(par.isin, left, right), "PyTorch": partial(torch.isin, tensor(left), tensor(right))}
    compare("2^26 int64 among 10^6", "isin, half found", contenders, places % 2 == 1, 9 * N)
    left, rows = right[places], cp.arange(N)
    compare("2^26 int64 among 10^6", "join", {OURS: partial(par.join, left, right)}, (rows, places), 24 * N, waiting)
    twice, expected = right.repeat(2), (rows.repeat(2), (2 * places[:, None] + cp.arange(2)).ravel())
    compare(
        "2^26 int64 among 10^6", "join, each twice", {OURS: partial(par.join, left, twice)}, expected, 40 * N, waiting
    )


def medians():
    for shape, dtype in [
        (N, "f4"),
        ((8192, 8192), "f4"),
        (N // 2 + 1, "f8"),
        ((50_001, 777), "f8"),
        ((64, 500_001), "f4"),
    ]:
        x = cp.random.standard_normal(shape, dtype)
        contenders = {
            OURS: partial(par.median, x, axis=-1),
            "CuPy": partial(lambda x: cp.sort(x)[..., (x.shape[-1] - 1) // 2 : x.shape[-1] // 2 + 1].mean(-1), x),
        }
        compare("median", f"{x.shape} {x.dtype}", contenders, contenders["CuPy"](), x.nbytes)


def windows():
    x = random(N)
    for window in (5, 100, 1000, 2500, 100_000, 10**7):
        padded = torch.nn.functional.pad(tensor(x)[None], (window - 1, 0))
        pool = partial(torch.nn.functional.max_pool1d, padded, window, 1) if window <= 1000 else None
        expected, width = x.copy(), 1
        while step := min(width, window - width):
            expected[step:], width = cp.maximum(expected[step:], expected[:-step]), width + step
        contenders = {OURS: partial(par.reduce, x, max, window=window), "PyTorch": pool}
        compare("rolling maximum, 2^26 float32", f"of {window:,}", contenders, expected, 8 * N)
    for shape, axis in [((2**20, 64), 0), ((64, 2**20), 1)]:
        rows = cp.moveaxis(x.reshape(shape), axis, 0)
        expected = cp.moveaxis(cp.maximum(rows, cp.concatenate([rows[:1], rows[:-1]])), 0, axis)
        contenders = {OURS: partial(par.reduce, x.reshape(shape), max, window=2, axis=axis)}
        compare("rolling maximum, 2^26 float32", f"of 2, {shape}, axis {axis}", contenders, expected, 8 * N)


def histograms():
    x, y, box = random(N), random(N + 1)[:N], [(0, 1), (0, 1)]
    theirs = partial(cp.histogram, x, 256, (0, 1), weights=y)
    contenders = {OURS: partial(par.histogram, x, 256, (0, 1), weights=y), "CuPy": lambda: theirs()[0]}
    compare("histograms, 2^26 float32", "256 bins, weighted", contenders, theirs()[0], 8 * N, rtol=1e-2)
    contenders = {OURS: partial(par.histogram, (x, y), 256, box), "CuPy": lambda: cp.histogram2d(x, y, 256, box)[0]}
    compare("histograms, 2^26 float32", "256 by 256 counts", contenders, contenders["CuPy"](), 8 * N)


def wide_sorts():
    n = 25_000_000
    for case, x in [
        ("random int64", random_keys(n)),
        ("normal float64", cp.random.standard_normal(n)),
        ("int64 under 2^24", cp.random.randint(0, 2**24, n, np.int64)),
        ("100,000 distinct int64", random_keys(n, 10**5)),
        ("1,000 high halves", random_keys(n, 1000) ^ cp.random.randint(0, 2**31, n, np.int64)),
    ]:
        compare("sort, 25M wide keys", case, {OURS: partial(par.sort, x), "CuPy": partial(cp.sort, x)}, cp.sort(x))


def through_a_grouping():
    n, group = 20_000_003, "by label, 20M float32"
    x = random(n)
    for count in (50, 300_000):
        groups = {"labels": labels_of("uniform", count, n), "num_segments": count}
        order, offsets = par.group(**groups)
        ordered, place = x[order], cp.empty_like(order)
        place[order] = cp.arange(n)
        for name, call, restore in [
            ("running sum", partial(par.inclusive_scan, op=np.add), lambda sums: sums[place]),  # noqa: B023
            ("argmax", partial(par.argmax, absolute=True), order.take),
            ("top 3", lambda x, **groups: par.top_k(x, 3, **groups)[0], cp.asarray),
            ("median", par.median, cp.asarray),
        ]:
            expected = restore(call(ordered, offsets=offsets))
            compare(group, f"{name}, {count:,} labels", {OURS: partial(call, x, **groups)}, expected, 8 * n)
        stable = partial(torch.argsort, tensor(groups["labels"]), stable=True)
        contenders = {OURS: lambda: par.group(**groups)[0], "PyTorch": stable}  # noqa: B023
        compare(group, f"group, {count:,} labels", contenders, order, 12 * n)


def small_calls():
    for n in (1000, 100_003):
        x, labels = tensor(random(n)), tensor(labels_of("uniform", 100, n))
        keys, some = labels.long(), torch.arange(0, 100, 3, device="cuda")
        for name, ours, theirs in [
            (
                "sum by label",
                partial(par.reduce, x, np.add, labels=labels, num_segments=100),
                partial(added, x, labels, 100),
            ),
            ("unique", partial(par.unique, keys), keys.unique),
            ("isin", partial(par.isin, keys, some), partial(torch.isin, keys, some)),
            ("median", partial(par.median, x), partial(x.quantile, 0.5)),
            ("select by mask", partial(par.select, x, x < 0.5), partial(x.__getitem__, x < 0.5)),
        ]:
            timer = partial(call_time, calls=100)
            compare("calls on tensors", f"{name}, {n:,} items", {OURS: ours, "PyTorch": theirs}, theirs(), timer=timer)


SUITES = [
    through_a_grouping,
    small_calls,
    wide_sorts,
    few_labels,
    many_labels,
    other_labels,
    uniques,
    matches,
    medians,
    windows,
    histograms,
]
