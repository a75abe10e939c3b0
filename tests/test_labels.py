"""labels=, where=, an operator for each field, and group."""

import math
import pickle

import numpy as np
import pytest
from conftest import assert_close, assert_equal, host
from reference import compose, random_maps, scan_segments

import cuda.parallel as par

IDENTITY = np.uint32(1 << 16)
SPREADS = {
    "uniform": lambda rng, n, count: rng.integers(-1, count, n),
    "zipf": lambda rng, n, count: rng.zipf(1.3, n) % count,
    "all equal": lambda rng, n, count: np.full(n, count - 1),
    "high bits": lambda rng, n, count: rng.integers(0, 8, n) * (count // 8),
}


def grouped(labels, count):
    order = np.argsort(np.where(labels < 0, count, labels), kind="stable")
    return order, np.cumsum(np.append(0, np.bincount(labels[labels >= 0], minlength=count)))


def scan_by(maps, labels, count):
    (order, offsets), result = grouped(labels, count), np.empty_like(maps)
    result[order] = scan_segments(maps[order], offsets)
    return result


def compose_by(maps, labels, count):
    order, offsets = grouped(labels, count)
    totals, has_items = np.full((count, *maps.shape[1:]), IDENTITY), np.diff(offsets) > 0
    totals[has_items] = scan_segments(maps[order], offsets)[offsets[1:][has_items] - 1]
    return totals


@pytest.mark.parametrize("count", [1, 10, 1000, 100_003, 3_000_000])
def test_order_is_kept(on, rng, count):
    for spread in SPREADS.values():
        for n in (0, 1, 3001, 300_007):
            maps, labels = random_maps(rng, n), spread(rng, n, count).astype(np.int32)
            found = par.reduce(on(maps), compose, IDENTITY, labels=on(labels), num_segments=count)
            assert_equal(found, compose_by(maps, labels, count), np.uint32)


@pytest.mark.parametrize("dtype", ["int8", "int64", "uint64", "float32", "float64"])
def test_built_ins(on, rng, dtype):
    for count, spread in [(3, "uniform"), (10_000, "zipf"), (10_000, "uniform"), (300_000, "uniform")]:
        labels = SPREADS[spread](rng, 200_003, count)
        is_float = dtype.startswith("f")
        x = rng.integers(-1000, 1000, len(labels)) / 8 if is_float else rng.integers(-(2**63), 2**63, len(labels))
        x, kept = x.astype(dtype), labels >= 0
        limits = (-np.inf, np.inf) if is_float else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        for op, start in [(np.add, 0), (np.maximum, limits[0]), (np.minimum, limits[1])][: 2 + (count < 300_000)]:
            expected = np.full(count, start, op.reduce(x[:1]).dtype)
            op.at(expected, labels[kept], x[kept])
            assert_equal(par.reduce(on(x), op, labels=on(labels), num_segments=count), expected, expected.dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_float_sums_of_any_range_are_accurate_and_repeat(on, rng, dtype):
    limits = np.finfo(dtype)
    for count in (40, 9000):
        labels = rng.integers(6, count, 300_000)
        scales = 2.0 ** rng.integers(limits.minexp - 10, limits.maxexp - 20, count)
        x = (rng.random(len(labels)) * (scales * rng.choice([-1, 1], count))[labels]).astype(dtype)
        special = [np.nan, 1, np.inf, -3, -np.inf, np.inf, -np.inf, limits.max, limits.smallest_subnormal]
        x[: len(special)], labels[: len(special)] = special, [0, 0, 1, 1, 2, 3, 3, 4, 5]
        found = host(par.reduce(on(x), np.add, labels=on(labels), num_segments=count))
        assert_equal(found[:6], dtype([np.nan, np.inf, -np.inf, np.nan, limits.max, limits.smallest_subnormal]))
        order, offsets = grouped(labels, count)
        exact = [math.fsum(part) for part in np.split(x[order].astype(float), offsets[1:-1])[6:]]
        assert_close(found[6:], exact, 4 * limits.eps)
        assert host(par.reduce(on(x), np.add, labels=on(labels), num_segments=count)).tobytes() == found.tobytes()


@pytest.mark.parametrize("op", [np.add, lambda a, b: a + b], ids=["built-in", "Python"])
def test_long_sums_are_accurate(on, op):
    n = 3_000_000
    for count in (2, 2000):
        labels = (np.arange(n) % 3 == 0).astype(np.int32)
        found = par.reduce(on(np.full(n, 1.7, np.float32)), op, np.float32(0), labels=on(labels), num_segments=count)
        assert_close(
            found, np.bincount(labels, minlength=count) * float(np.float32(1.7)), 1e-6 if op is np.add else 3e-6
        )


def test_extremes_with_nan(on):
    x, labels = np.tile(np.float32([np.nan, 2, -0.0, np.nan, -5]), 2000), np.tile([0, 0, 1, 2, 4], 2000)
    for op, expected in [(np.maximum, [np.nan, 0, np.nan, -np.inf, -5]), (np.fmin, [2, 0, np.nan, np.inf, -5])]:
        found = host(par.reduce(on(x), op, labels=on(labels)))
        assert_equal(found, expected)
        assert np.signbit(found[1])


def test_no_items_do_not_win_in_a_narrower_output(on):
    x, labels, out = on(np.tile([5, 0], 100_000), np.uint64), on(np.tile([0, 1], 100_000)), on.empty(3, np.int32)
    assert_equal(par.reduce(x, max, labels=labels, num_segments=3, out=out), [5, 0, -(2**31)])
    assert_equal(par.reduce(x, max, where=x > 0, out=out[:1]), [5])


def test_an_operator_for_each_field(on, rng):
    n, count = 20_000, 50
    x, maps, labels = rng.integers(-99, 99, n).astype(np.int8), random_maps(rng, n), rng.integers(0, count, n)
    items, op = (on(x), on(x), on(maps)), (np.add, max, compose)
    expected = np.bincount(labels, x), [x[labels == i].max() for i in range(count)], compose_by(maps, labels, count)
    found = par.reduce(items, op, labels=on(labels), dtype=(np.int64, np.int8, np.uint32))
    assert_equal(found, expected)
    sums, largest = par.inclusive_scan(items[:2], op[:2])
    assert_equal(sums, x.cumsum(), np.int64)
    assert_equal(largest, np.maximum.accumulate(x), np.int8)
    halves = on(np.float32([0.5, 4, 3]))
    assert_equal(par.reduce((halves, halves), (np.multiply, min), offsets=on([0, 0, 3])), ([1, 6], [np.inf, 0.5]))
    with pytest.raises(TypeError, match="one for each field"):
        par.reduce(items, op[:2])


@pytest.mark.parametrize("count", [7, 300_000])
def test_map_finish_init_and_where(on, rng, count):
    n = 100_000
    x, labels, mask = rng.random(n), rng.integers(-1, count, n), rng.random(n) < 0.7
    kept = mask & (labels >= 0)
    sums, counts = np.bincount(labels[kept], x[kept], count), np.bincount(labels[kept], minlength=count)
    groups = {"labels": on(labels), "num_segments": count, "where": on(mask)}
    mean = par.reduce(on(x), np.add, (0.0, 1), map=lambda v: (v, 1), finish=lambda t: t[0] / t[1], **groups)
    assert_close(mean, sums / (counts + 1), 1e-12)
    starts = rng.random(count)  # -1 is no index, so items without a label must not be made
    items = par.PermutationIterator(on(starts), on(labels))
    assert_close(par.reduce(items, np.add, on(starts), **groups), starts * (counts + 1), 1e-12)


@pytest.mark.parametrize(("shape", "axis"), [((5000, 3), None), ((700, 70), 0), ((4, 900, 2), 1), ((3, 900), -1)])
def test_rows_are_carried_along(on, rng, shape, axis):
    maps, along = random_maps(rng, shape), axis or 0
    labels, first = rng.integers(-1, 9, shape[along]), np.moveaxis(maps, along, 0)
    groups = {"labels": on(labels), "num_segments": 10, "axis": axis}
    assert_equal(
        par.reduce(on(maps), compose, IDENTITY, **groups), np.moveaxis(compose_by(first, labels, 10), 0, along)
    )
    x = on(maps)
    par.inclusive_scan(x, compose, out=x, **groups)
    assert_equal(x, np.moveaxis(scan_by(first, labels, 10), 0, along))
    rows = [np.flatnonzero(labels == label) for label in range(9)]
    best = np.stack([*(own[first[own].argmax(0)] for own in rows), np.full(first.shape[1:], -1)])
    assert_equal(par.argmax(on(maps), **groups), np.moveaxis(best, 0, along))


def test_scans(on, rng):
    n, count = 300_000, 700
    maps, labels = random_maps(rng, n), rng.integers(-1, count, n)
    assert_equal(par.inclusive_scan(on(maps), compose, labels=on(labels)), scan_by(maps, labels, count))
    backwards = scan_by(maps[::-1], labels[::-1], count)[::-1]
    assert_equal(par.inclusive_scan(on(maps), compose, reverse=True, labels=on(labels)), backwards)
    x, labels, mask = on([1, 2, 3, 4, 5]), on([1, 0, -1, 1, 1]), on([True, True, True, False, True])
    assert_equal(par.exclusive_scan(x, np.add, on([10, 20]), labels=labels, where=mask), [20, 10, 3, 21, 21])


def test_indices_count_along_the_axis(on, rng):
    x, labels = rng.integers(0, 50, 20_000).astype(np.float32), rng.integers(-1, 30, 20_000)
    x[::997], mask = np.nan, rng.random(len(x)) < 0.5
    groups = {"labels": on(labels), "num_segments": 31}
    rows = [np.flatnonzero((labels == label) & mask) for label in range(30)]
    assert_equal(par.argmin(on(x), where=on(mask), **groups), [*(own[x[own].argmin()] for own in rows), -1], np.int64)
    rows = [np.flatnonzero(labels == label) for label in range(30)]
    best = np.array([own[np.argsort(x[own], kind="stable")[:3]] for own in rows])
    expected = np.vstack([x[best], np.zeros(3)]), np.vstack([best, np.full(3, -1)])
    assert_equal(par.top_k(on(x), 3, largest=False, **groups), expected)


@pytest.mark.parametrize("count", [0, 200, 70_000])
def test_group(on, rng, count):
    for n in (0, 1000, 300_000):
        labels = rng.integers(-2, count, n)
        assert_equal(par.group(on(labels), count), grouped(labels, count), np.int64)
    assert_equal(par.group(on(labels)), grouped(labels, max(labels.max() + 1, 0)))
    assert_equal(par.group(on([1, 0, 9]), num_items=2), ([1, 0], [0, 1, 2]))
    arrays = on([1, 0, 1]), on([7] * 4), on([7] * 4)
    on.run(par.group_into(*arrays, 2), *arrays)
    assert_equal(arrays[1:], ([1, 0, 2, 7], [0, 1, 3, 7]))


def test_where(on, rng):
    maps, x = random_maps(rng, (300, 70)), rng.integers(0, 99, (300, 70))
    mask = rng.random(x.shape) < 0.3
    mask[5] = False
    kept = np.where(mask, maps, IDENTITY)
    assert_equal(par.reduce(on(x), np.add, where=on(mask[0])), x.sum(where=mask[0]))
    expected = scan_segments(kept.T, [0, 70]).T
    assert_equal(par.reduce(on(maps), compose, IDENTITY, axis=1, where=on(mask)), expected[:, -1])
    assert_equal(par.inclusive_scan(on(maps), compose, IDENTITY, axis=1, where=on(mask)), expected)
    best = np.where(mask.any(1), np.where(mask, x, -1).argmax(1), -1)
    assert_equal(par.argmax(on(x), axis=1, where=on(mask)), best)
    rows = par.PermutationIterator(on(x), on(np.where(mask[:, 0], np.arange(300), -1)))
    assert_equal(par.reduce(rows, np.add, offsets=on([0, 300]), where=on(mask[:, :1])), [x[mask[:, 0]].sum(0)])
    floats, gaps = on([1, np.nan, 5]), on([False, True, True])
    assert_equal(par.inclusive_scan(floats, np.fmax, where=gaps), [-np.inf, np.nan, 5])
    with pytest.raises(ValueError, match="has no items"):
        par.inclusive_scan(floats, lambda a, b: a + b, where=gaps)
        par.synchronize()
    with pytest.raises(TypeError, match="expected bools"):
        par.reduce(floats, np.add, where=floats)
    with pytest.raises(ValueError, match="does not broadcast"):
        par.reduce(on(x), np.add, where=gaps)


@pytest.mark.parametrize(("n", "count"), [(100, 5), (50_000, 5), (50_000, 300_000)])
def test_a_label_out_of_range_touches_nothing_outside(on, n, count):
    for bad in (count, 2**32 + 1):
        labels, room = np.zeros(n, int), on(np.full(3 * count, 7))
        labels[n // 2] = bad
        calls = par.reduce, par.inclusive_scan
        for call, out in zip(calls, (room[count : 2 * count], None), strict=True):
            with pytest.raises(IndexError, match="a label is num_segments or more"):
                call(on(np.ones(n, int)), np.add, labels=on(labels), num_segments=count, out=out)
                par.synchronize()
        assert_equal((room[:count], room[2 * count :]), (np.full(count, 7),) * 2)


def test_bad_labels(on):
    x = on([1, 2, 3])
    for error, message, keywords in [
        (TypeError, "expected integers", {"labels": on([0.0, 1, 1])}),
        (ValueError, "one for each of the 3 rows", {"labels": on([0, 1])}),
        (ValueError, "labels and offsets", {"labels": x, "offsets": x}),
        (ValueError, "labels and window", {"labels": x, "window": 0}),
        (ValueError, "num_segments is -1", {"labels": x, "num_segments": -1}),
        (ValueError, "has no items", {"labels": x}),
    ]:
        with pytest.raises(error, match=message):
            par.reduce(x, lambda a, b: a + b, **keywords)
            par.synchronize()
    with pytest.raises(TypeError, match="needs num_segments"):
        par.reduce_into(x, x, np.add, labels=x)


@pytest.mark.parametrize("count", [20, 300_000])
def test_a_plan(on, rng, count):
    x, labels, out = rng.integers(0, 9, 100_000), rng.integers(0, count, 100_000), on.empty(count, int)
    plan = pickle.loads(pickle.dumps(par.reduce_into(x[:0], x[:3], np.add, labels=labels[:2], num_segments=count)))
    temp = on.scratch(plan(None, on(x), out, labels=on(labels)))
    for n in (100_000, 5000, 10, 0):
        plan(temp, on(x), out, n, labels=on(labels))
        assert_equal(out, np.bincount(labels[:n], x[:n], count))
