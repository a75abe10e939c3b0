"""Sorting, top-k and histograms."""

import functools

import cupy as cp
import numpy as np
import torch
from bench_groups import offsets_of
from bench_reduce import first_results
from harness import OURS, PEER, call_time, compare, peer, peer_planned, planned, random, record, tensor

import cuda.parallel as par

N = 2**26


def their_radix_sort(x, out, values=None, values_out=None):
    arrays = {"d_in_keys": x, "d_out_keys": out, "d_in_values": values, "d_out_values": values_out}
    make = functools.partial(peer().make_radix_sort, **arrays, order=peer().SortOrder.ASCENDING)
    plan = make()
    temp = cp.empty(plan(temp_storage=None, **arrays, num_items=len(x)), np.uint8)
    return lambda: (plan(temp_storage=temp, **arrays, num_items=len(x)), out)[1], temp.nbytes


def distance(x):
    return abs(x - np.float32(0.5))


def nearer(a, b):
    return abs(a - np.float32(0.5)) < abs(b - np.float32(0.5))


def sorts():
    group, x, out = "sort, 2^26 float32", random(N), cp.empty(N, np.float32)
    values, values_out, expected = cp.arange(N, dtype=np.int32), cp.empty(N, np.int32), cp.sort(x)
    for case, arrays, make in [
        ("sort", (x, out), par.sort_into),
        ("sort_by_key", (x, values, out, values_out), par.sort_by_key_into),
    ]:
        their_call, their_bytes = (
            their_radix_sort(x, out, *arrays[1::2][: 2 * (case != "sort")]) if peer() else (None, None)
        )
        contenders = {
            OURS: planned(make(*arrays), out, *arrays),
            PEER: their_call,
            "PyTorch": lambda: tensor(x).sort(stable=True)[0],
        }
        compare(group, case, contenders, expected, rtol=0)
        record(
            "sort: scratch",
            case,
            "MiB",
            {OURS: make(*arrays)(None, *arrays) / 2**20, PEER: their_bytes and their_bytes / 2**20},
        )
    arguments = {"d_in_keys": x, "d_in_values": None, "d_out_keys": out, "d_out_values": None, "op": nearer}
    contenders = {
        OURS: planned(par.sort_into(x, out, distance), out, x, out),
        f"{OURS}, less=": planned(par.sort_into(x, out, less=nearer), out, x, out),
        PEER: peer_planned("make_merge_sort", out, " ".join(arguments), **arguments, num_items=N),
    }
    compare(group, "by a function", contenders, x[cp.argsort(distance(x))], rtol=0)
    for name in ("Poisson, mean 5", "Zipf 1.8", "all 32", "mostly empty", "bimodal", "sorted by length"):
        offsets = offsets_of(name)
        x = random(int(offsets[-1]))
        out, segments = cp.empty_like(x), cp.searchsorted(offsets, cp.arange(len(x)), "right")
        contenders = {
            OURS: functools.partial(par.sort, x, offsets=offsets, out=out),
            PEER: peer() and their_segmented_sort(x, offsets[:-1], offsets[1:], out),
        }
        compare(group, f"segments: {name}", contenders, x[cp.argsort(segments + x.astype(float))], rtol=0)


def rows():
    x = random(N)
    for length in (8, 64, 1300, 4096, 2**17, 2**23):
        items = x[: N // length * length].reshape(-1, length)
        t, case = tensor(items), f"rows of {length:,}"
        contenders = {OURS: functools.partial(par.sort, items), "PyTorch": lambda t=t: t.sort(stable=True)[0]}
        compare("sort by rows, 2^26 float32", case, contenders, t.sort()[0], rtol=0)


def their_segmented_sort(x, starts, ends, out):
    arrays = {"d_in_keys": x, "d_out_keys": out, "d_in_values": None, "d_out_values": None}
    arrays |= {"start_offsets_in": starts, "end_offsets_in": ends}
    plan = peer().make_segmented_sort(**arrays, order=peer().SortOrder.ASCENDING)
    arrays |= {"num_items": len(x), "num_segments": len(starts)}
    temp = cp.empty(plan(temp_storage=None, **arrays), np.uint8)
    return lambda: (plan(temp_storage=temp, **arrays), out)[1]


def top():
    x = random(N)
    logits = x[: 2**23].reshape(64, -1)
    for case, items, k in [
        ("2^26, k=100", x, 100),
        ("2^26 sorted, k=100", cp.sort(x), 100),
        ("2^26 all equal, k=100", cp.ones_like(x), 100),
        ("64 rows of 131,072, k=50", logits, 50),
        ("64 rows of 131,072, k=2,048", logits, 2048),
        ("2^20 rows of 64, k=8", x.reshape(-1, 64), 8),
        ("2^16 rows of 1,024, k=8", x.reshape(-1, 1024), 8),
        ("2^16 rows of 1,024, k=50", x.reshape(-1, 1024), 50),
        ("2^26, k=10,000", x, 10_000),
    ]:
        t = tensor(items)
        contenders = {OURS: lambda x=items, k=k: par.top_k(x, k)[0], "PyTorch": lambda t=t, k=k: t.topk(k)[0]}
        compare("top_k, float32", case, contenders, t.topk(k)[0], rtol=0)
    for name, k in (("all 1,024", 8), ("8 of 2^23", 100)):
        offsets = offsets_of(name)
        t = tensor(x).view(len(offsets) - 1, -1)
        contenders = {
            OURS: lambda offsets=offsets, k=k: par.top_k(x, k, offsets=offsets)[0],
            "PyTorch": lambda t=t, k=k: t.topk(k)[0],
        }
        compare("top_k, float32", f"segments: {name}, k={k}", contenders, t.topk(k)[0], rtol=0)


def their_histogram(x, bins):
    out = cp.empty(bins, np.int32)
    levels = {
        "h_num_output_levels": np.int32([bins + 1]),
        "h_lower_level": np.float32([0]),
        "h_upper_level": np.float32([1]),
    }
    arguments = {"d_samples": x, "d_histogram": out, **levels, "num_samples": len(x)}
    return peer_planned("make_histogram_even", out, " ".join(arguments), **arguments)


def histograms():
    uniform = random(N)
    for case, x, bins in [
        ("256 bins", uniform, 256),
        ("256 bins, all in one", cp.full(N, 0.3, np.float32), 256),
        ("4,096 bins", uniform, 4096),
        ("65,536 bins", uniform, 65536),
    ]:
        t = tensor(x)
        contenders = {OURS: functools.partial(par.histogram, x, bins, (0, 1)), PEER: their_histogram(x, bins)}
        contenders["CuPy"] = lambda x=x, bins=bins: cp.histogram(x, bins, (0, 1))[0]
        if "all" not in case:  # its float32 counts stop at 2^24
            contenders["PyTorch"] = functools.partial(torch.histc, t, bins, 0, 1)
        compare(
            "histogram, 2^26 float32", case, contenders, cp.bincount((x * bins).astype(np.int32), minlength=bins), 4 * N
        )


FIRST_SORT = """
import sys, time, numpy as np, cupy as cp
x, out = cp.asarray(np.arange(1024, 0, -1, np.float32)), cp.empty(1024, np.float32)
start = time.perf_counter()
if sys.argv[1] == "cuda.parallel":
    import cuda.parallel as par
    par.sort(x, out=out, less=None if sys.argv[2] == "built-in" else lambda a, b: a < b)
else:
    import cuda.compute as cc
    arrays = dict(d_in_keys=x, d_out_keys=out, num_items=1024)
    if sys.argv[2] == "built-in":
        cc.radix_sort(**arrays, order=cc.SortOrder.ASCENDING)
    else:
        cc.merge_sort(**arrays, op=lambda a, b: a < b)
assert out.get()[0] == 1
print(time.perf_counter() - start)
"""


def calls():
    x, out, counts, cc = random(1024), cp.empty(1024, np.float32), cp.empty(256, np.int32), peer()
    low, high = np.float32([0, 1])

    def their_sort():
        cc.radix_sort(d_in_keys=x, d_out_keys=out, num_items=1024, order=cc.SortOrder.ASCENDING)
        return out

    def their_counts():
        cc.histogram_even(
            d_samples=x, d_histogram=counts, num_output_levels=257, lower_level=low, upper_level=high, num_samples=1024
        )
        return counts

    group = "one call with out=, 1,024 items"
    compare(group, "sort", {OURS: lambda: par.sort(x, out=out), PEER: cc and their_sort}, cp.sort(x), timer=call_time)
    contenders = {OURS: lambda: par.histogram(x, 256, (0, 1), out=counts), PEER: cc and their_counts}
    compare(group, "histogram", contenders, cp.histogram(x, 256, (0, 1))[0], timer=call_time)


def first_sorts():
    first_results("sort", FIRST_SORT)


SUITES = [sorts, rows, top, histograms, calls, first_sorts]
