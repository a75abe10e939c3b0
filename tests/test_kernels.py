"""The real kernels compile and link without a GPU."""

import math
import struct
from unittest import mock

import numpy as np
import pytest

import cuda.parallel as par
from cuda.parallel import _bindings
from cuda.parallel._ir.storage import Array
from cuda.parallel._runtime import plan as plans
from cuda.parallel._targets.cpu import Cpu
from cuda.parallel._targets.cuda import Cuda, programs

ARCHS = {"sm_75": (12, 0), "sm_80": (12, 0), "sm_90": (12, 0), "sm_100": (12, 8)}  # and the first toolkit for each
F4, I1, I8 = np.empty(0, np.float32), np.empty(0, np.int8), np.empty(0, np.int64)
MATRICES, GRID = np.empty((0, 3, 3)), np.empty((4, 8), np.float32)
TABLE = np.ones(3, np.float16)


def helper(x):
    if x < 0:
        raise ValueError("negative")
    return math.exp(-x) * 0.5 + np.sqrt(x) + TABLE[int(x)]


PLANS = {
    "built-in": lambda: par.reduce_into(I1, I8, np.add, 0),
    "operator": lambda: par.reduce_into(F4, F4, lambda a, b: helper(a) + b, None, fastmath=True),
    "matrices": lambda: par.reduce_into(par.SubarrayIterator(MATRICES, 2), MATRICES, lambda a, b: a @ b, None),
    "transform": lambda: par.transform_into(F4, par.ShuffleIterator(0), (TABLE[:0], I1), lambda x, i: (x, i)),
    "segments": lambda: par.reduce_into(F4, F4, np.add, 0, offsets=I8),
    "starts and ends": lambda: par.reduce_into(F4, F4, np.add, 0, offsets=(I8, I8)),
    "rows": lambda: par.reduce_into(GRID, GRID, np.add, 0, offsets=I8),
    "gathered rows": lambda: par.reduce_into(par.PermutationIterator(GRID, I8), GRID, max, offsets=I8),
    "scan of rows": lambda: par.inclusive_scan_into(GRID, GRID, np.add, offsets=I8),
    "top_k of ranges": lambda: par.top_k_into(F4, F4, I8, 2, offsets=(I8, I8)),
    "sort of ranges": lambda: par.sort_into(F4, F4, offsets=(I8, I8)),
    "columns": lambda: par.reduce_into(GRID, GRID[0], np.add, 0, axis=0),
    "scan": lambda: par.inclusive_scan_into(F4, F4, np.add, None),
    "segmented scan": lambda: par.exclusive_scan_into(F4, F4, np.add, 0, offsets=I8),
    "column scan": lambda: par.inclusive_scan_into(GRID, GRID, np.add, None, axis=0),
    "select": lambda: par.select_into(F4, F4, I8, lambda x: x > 0),
    "by key": lambda: par.reduce_by_key_into(I1, F4, I1, F4, I8, np.add, None),
    "sort": lambda: par.sort_into(F4, F4),
    "pairs": lambda: par.sort_by_key_into(F4, I8, F4, I8),
    "segmented sort": lambda: par.sort_into(F4, F4, offsets=I8),
    "merge": lambda: par.argsort_into(F4, I8, less=lambda a, b: a < b),
    "top_k": lambda: par.top_k_into(GRID, GRID[:, :2], np.empty((4, 2), np.int64), 2),
    "segmented top_k": lambda: par.top_k_into(F4, F4, I8, 2, offsets=I8),
    "histogram": lambda: par.histogram_into(F4, I8, 256, (0, 1)),
    "labels": lambda: par.reduce_into(F4, F4, np.add, labels=I8, num_segments=100),
    "window": lambda: par.reduce_into(F4, F4, max, window=5000),
    "median of ranges": lambda: par.median_into(F4, F4, offsets=(I8, I8)),
    "isin": lambda: par.isin_into(I8, I8, I1),
    "wide sort": lambda: par.sort_into(I8, I8),
    "search": lambda: par.searchsorted_into(F4, F4, I8),
}


@pytest.mark.parametrize("name", PLANS)
def test_kernels_link_for_every_architecture(name, monkeypatch):
    monkeypatch.setattr(plans, "_SAMPLE_LAYOUTS", plans._SAMPLE_LAYOUTS[:1])
    oldest = min(programs.compiler_releases().values())
    archs = [arch for arch, first in ARCHS.items() if first <= oldest]
    cubins = PLANS[name]().precompile(*archs)
    assert list(cubins) == archs
    for arch, cubin in cubins.items():
        assert cubin.startswith(b"\x7fELF")
        assert int(arch[3:]) in struct.unpack_from("2B", cubin, 48)  # e_flags, whose layout depends on the toolkit
        assert b"cccl_combine" not in cubin, "the operator was not inlined"


def test_the_plans_cover_every_kernel(monkeypatch):
    algorithms = set()
    monkeypatch.setattr(Cuda, "program", lambda target, kernel, debug: algorithms.add(kernel.pattern) or mock.Mock())
    for plan in PLANS.values():
        plan().precompile("sm_90")
    assert algorithms == set(_bindings.ALGORITHMS)


@pytest.mark.parametrize("width", [3, 128])
def test_precompile_foresees_the_kernels_of_groups(monkeypatch, width):
    foreseen, needed, gpu = set(), [], Cuda(0, 90)
    monkeypatch.setattr(Cuda, "program", lambda target, kernel, debug: foreseen.add(ascii(kernel.key)) or mock.Mock())

    def stop_at_the_kernels(target, pipeline, trace):
        needed.extend(ascii(gpu.choose(step).kernel.key) for step in pipeline.steps)
        raise StopIteration

    def aligned(array, *parts):
        build(array, *parts)
        array.align = array.item_size

    build = Array.__init__
    monkeypatch.setattr(Array, "__init__", aligned)
    monkeypatch.setattr(Cpu, "prepared", stop_at_the_kernels)

    def cases(rows, n):
        x, picks, bounds = np.empty((rows, width), np.float32), np.empty(rows, int), np.empty(n + 1, int)
        pair, best = (bounds[1:], bounds[:-1]), (np.empty((n, 2, width), np.float32), np.empty((n, 2, width), int))
        yield par.reduce_into, (par.PermutationIterator(x, picks), x[:n].copy()), (np.add,), bounds
        yield par.inclusive_scan_into, (x, x), (np.add,), pair
        yield par.sort_into, (x, x), (), pair
        yield par.top_k_into, (x, *best), (2,), pair

    for (planner, samples, rest, offsets), (_, arrays, _, real) in zip(cases(0, 0), cases(500, 40), strict=True):
        (plan := planner(*samples, *rest, offsets=offsets)).precompile("sm_90")
        with pytest.raises(StopIteration):
            plan(None, *arrays, offsets=real)
        assert needed and foreseen.issuperset(needed), planner


def test_bad_architecture():
    with pytest.raises(ValueError, match="expected 'sm_75' or later"):
        PLANS["built-in"]().precompile("sm_90; rm")


def test_precompiled_plan_needs_no_compiler(gpu, python):
    plan = "x = np.empty(0, np.float32); plan = par.reduce_into(x, x, lambda a, b: a + b, 0)\n"
    python(plan + f"plan.precompile('sm_{gpu.cupy.cuda.Device().compute_capability}')", CUDA_VISIBLE_DEVICES="")
    run = """
import cupy
x, out, temp = cupy.asarray(np.ones((8, 8, 8), np.float32)), cupy.empty(1, np.float32), cupy.empty(2**20, np.uint8)
for view in (x, x.ravel()[::-1], x.ravel()[::2], x[:, 1:], x[:, 1:, 1:]):
    plan(temp, view, out, None, 0)
    assert out.get() == view.size
assert "numba" not in sys.modules
"""
    python(plan + run)
