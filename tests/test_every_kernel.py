"""Every kernel once, on ragged sizes in allocations of exactly their size. `make sanitize` runs this file."""

import numpy as np
import pytest
from conftest import assert_equal

import cuda.parallel as par

N = 21_001


@pytest.fixture(params=["int32", "float32"])
def data(request, on, rng):
    items = rng.integers(0, 100, N).astype(request.param)
    offsets = np.sort(np.append(rng.integers(3, N // 2, 3000), N - 2))
    if on.name == "cpu":
        yield items, on(items), offsets
        return
    with on.cupy.cuda.using_allocator(lambda size: on.cupy.cuda.MemoryPointer(on.cupy.cuda.Memory(size), 0)):
        yield items, on(items), offsets


def test_reductions(on, data):
    items, x, offsets = data
    sums = np.diff(np.cumsum(np.append(0, items))[offsets])
    assert_equal((par.reduce(x, np.add), par.reduce(x[1:], lambda a, b: b)), (items.sum(), items[-1]))
    assert_equal(par.transform(np.negative, x[1:]), -items[1:])
    assert_equal(par.reduce(x, np.add, offsets=on(offsets)), sums)
    assert_equal(par.reduce(x, np.add, offsets=(on(offsets[:-1]), on(offsets[1:]))), sums)
    for shape in ((7000, 3), (3, 7000)):
        for axis in (0, 1):
            assert_equal(par.reduce(x[1:].reshape(shape), np.add, axis=axis), items[1:].reshape(shape).sum(axis))


def test_scans_and_selections(on, data):
    items, x, offsets = data
    assert_equal(par.inclusive_scan(x, np.add), items.cumsum())
    assert_equal(par.inclusive_scan(x, lambda a, b: b, offsets=on(offsets)), items)
    for shape in ((7000, 3), (3, 7000)):
        for axis in (0, 1):
            assert_equal(
                par.inclusive_scan(x[1:].reshape(shape), np.add, axis=axis), items[1:].reshape(shape).cumsum(axis)
            )
    assert_equal(par.select(x, lambda x: x < 30), items[items < 30])
    assert_equal(par.reduce_by_key(x, x, max)[1], items[np.diff(items, prepend=-1) != 0])


@pytest.mark.parametrize("width", [3, 70])
def test_rows_and_ranges(on, data, width):
    items, x, _ = data
    rows, table, n = items[1:].reshape(-1, width), x[1:].reshape(-1, width), (N - 1) // width
    for offsets in (on([2, 5, 5, n]), (on([2, 5, 5]), on([5, 5, n]))):
        assert_equal(par.reduce(table, np.add, offsets=offsets), [rows[2:5].sum(0), 0 * rows[0], rows[5:].sum(0)])
        assert_equal(par.inclusive_scan(table, np.add, offsets=offsets)[5:], rows[5:].cumsum(0))
    assert_equal(par.sort(table, offsets=(on([9, 0]), on([n, 4])))[9:], np.sort(rows[9:], 0))
    assert_equal(par.top_k(x, 3, offsets=(on([9, 0]), on([N, N])))[0], np.full((2, 3), 99))
    assert_equal(par.unique(x, True, True, True), np.unique(items, True, True, True))


def test_labels_windows_and_medians(on, data):
    items, x, _ = data
    for count in (7, 5000, 100_000):
        labels = np.arange(N) * 13 % count
        for op in (np.add, lambda a, b: a + b):
            assert_equal(par.reduce(x, op, 0, labels=on(labels), num_segments=count), np.bincount(labels, items, count))
    assert_equal(par.reduce(x, max, labels=on(items.astype(int))), np.arange(100))
    for window in (5, 9000):
        running = np.cumsum(np.append(np.zeros(window), items))
        assert_equal(par.reduce(x, np.add, window=window), running[window:] - running[:-window])
    assert_equal(par.median(x[1:].reshape(2, -1), axis=1), np.median(items[1:].reshape(2, -1), 1))
    assert_equal(par.isin(x, x[:50]), np.isin(items, items[:50]))
    assert_equal(par.join(x, x[:50]), np.nonzero(items[:, None] == items[:50]))


def test_sorts_and_histograms(on, data):
    items, x, _ = data
    ordered = np.sort(items)
    assert_equal((par.sort(x, descending=True), par.sort(x, less=lambda a, b: a < b)), (ordered[::-1], ordered))
    for length in (7, 700, 7000):
        result = par.sort(x, offsets=on(np.arange(0, N, length)))
        assert_equal(result, np.append(np.sort(items[:-1].reshape(-1, length)), items[-1]))
        best = par.top_k(x, 5, largest=False, offsets=on(np.arange(0, N, length)))[0]
        assert_equal(best, np.sort(items[:-1].reshape(-1, length))[:, :5])
    for k in (20, 2000):
        assert_equal(par.top_k(x, k, largest=False)[0], ordered[:k])
    for bins in (100, 100_000, 200_000):
        assert_equal(par.histogram(x, bins, (0, bins)), np.bincount(items.astype(int), minlength=bins))
