import numpy as np
import pytest
from conftest import assert_equal, host
from reference import compose, random_maps, scan_segments

import cuda.parallel as par


@pytest.mark.parametrize("dtype", ["float32", "int8", "float16", "int64"])
def test_select(on, rng, dtype):
    items = rng.integers(0, 100, on.scale(9_000_001) if dtype == "float32" else 70_001).astype(dtype)
    x = on(items)
    for n, bound in [
        (0, 50),
        (1, 100),
        (33, 50),
        (8192, 100),
        (8193, 0),
        (len(items), 1),
        (len(items), 50),
        (len(items), 99),
    ]:
        assert_equal(par.select(x[:n], lambda x: x < bound), items[:n][items[:n] < bound], dtype)  # noqa: B023


def test_select_through_iterators(on, rng):
    x = rng.integers(0, 9, (300, 200))
    kept = par.select((on(x).T, par.CountingIterator(0)), lambda t: t[0] == 3)
    assert_equal(kept, (x[x == 3], np.flatnonzero(x.T == 3)))
    assert_equal(par.select(par.SubarrayIterator(on(x)[:, :3]), lambda row: row[0] > row[2]), x[x[:, 0] > x[:, 2], :3])


def test_select_in_place_and_overlap(on, rng):
    items = rng.integers(0, 100, 600_000)
    x = on(items)
    assert_equal(par.select(x, lambda x: x % 3, out=x), items[items % 3 != 0])
    x = on(items)
    assert_equal(par.select(x[::2], lambda x: x % 3, out=x[::2]), items[::2][items[::2] % 3 != 0])
    for error, match, source, out in [
        (ValueError, "overlaps", x[1:], x[:-1]),
        (ValueError, "room for all", x, on([0])),
        (TypeError, "use select_into", x, par.DiscardIterator()),
    ]:
        with pytest.raises(error, match=match):
            par.select(source, lambda x: x > 0, out=out)


def test_partition(on, rng):
    x = rng.integers(0, 100, 100_001).astype(np.int32)
    assert_equal(par.partition(on(x), lambda x: x < 10), (x[x < 10], x[x >= 10]))
    parts = par.partition(on(x), lambda x: x < 10, lambda x: x % 2)
    assert_equal(parts, (x[x < 10], x[(x >= 10) & (x % 2 == 1)], x[(x >= 10) & (x % 2 == 0)]))
    low, counts = on.empty(len(x), np.int32), on([0, 0], np.int32)
    arguments = on(x), low, par.DiscardIterator(), counts
    on.run(par.partition_into(*arguments, lambda x: x < 10), *arguments, 5000)
    assert_equal(counts, [(x[:5000] < 10).sum(), (x[:5000] >= 10).sum()])


@pytest.mark.parametrize("mean_length", [1, 10, 20_000])
def test_runs(on, rng, mean_length):
    for n in (0, 1, 4096, on.scale(5_000_001) if mean_length == 10 else 300_001):
        keys = (np.cumsum(rng.random(n) < 1 / mean_length) % 5).astype(np.int32)
        offsets = np.append(np.flatnonzero(np.diff(keys, prepend=-1)), n)
        maps, starts = random_maps(rng, n), offsets[:-1]
        scanned, d_keys, x = scan_segments(maps, offsets), on(keys), on(maps)
        assert_equal(par.scan_by_key(d_keys, x, compose, dtype=np.uint32), scanned)
        assert_equal(par.reduce_by_key(d_keys, x, compose, dtype=np.uint32), (keys[starts], scanned[offsets[1:] - 1]))
        assert_equal(par.unique_by_key(d_keys, x), (keys[starts], maps[starts]))
        assert_equal(par.run_length_encode(d_keys), (keys[starts], np.diff(offsets)))
        assert_equal(par.reduce_by_key(d_keys, x, compose, out=(d_keys, x)), (keys[starts], scanned[offsets[1:] - 1]))


def test_keys_compare_as_numbers(on):
    values, counts = par.run_length_encode(on([-0.0, 0.0, np.nan, np.nan, 1, 1]))
    assert_equal((values, counts), ([0, np.nan, np.nan, 1], [2, 1, 1, 2]))
    assert np.signbit(host(values)[0])
    (first, second), sums = par.reduce_by_key((on([1, 1, 1]), on([5, 5, 6], np.int8)), on([1, 2, 3]), np.add, 10)
    assert_equal((first, second, sums), ([1, 1], [5, 6], [13, 13]))
    assert_equal(par.scan_by_key(on([1, 1, 2]), par.ConstantIterator(1), np.add, 5, exclusive=True), [5, 6, 5])


def test_two_phase(on):
    keys, x, keys_out, out, count = on([7, 7, 2, 2]), on([1, 2, 3, 4]), on([0] * 4), on([0] * 4), on([0], np.int32)
    on.run(par.reduce_by_key_into(keys, x, keys_out, out, count, max), keys, x, keys_out, out, count, 3)
    assert_equal((keys_out, out, count), ([7, 2, 0, 0], [2, 3, 0, 0], [2]))
    on.run(par.run_length_encode_into(keys, keys_out, out, count), keys, keys_out, out, count, 0)
    assert_equal(count, [0])
    on.run(par.scan_by_key_into(keys, x, x, np.add), keys, x, x, None)
    assert_equal(x, [1, 3, 3, 7])
    with pytest.raises(ValueError, match="overlaps keys"):
        par.unique_by_key(keys, x, out=(out, keys))
    with pytest.raises(ValueError, match="overlaps keys"):
        par.scan_by_key(keys, x, np.add, out=keys)
    with pytest.raises(ValueError, match=r"keys has shape \(4,\), but x has shape \(3,\)"):
        par.reduce_by_key(keys, x[:3], np.add)


def test_large_keys_and_values(on, rng):
    keys = np.repeat(rng.integers(0, 2, (1500, 1, 1)), 64, 1).reshape(-1, 8, 8).astype(float)
    x, starts = rng.integers(0, 9, (1500, 8, 8)), np.flatnonzero(np.diff(keys[:, 0, 0], prepend=-1))
    result = par.reduce_by_key(par.SubarrayIterator(on(keys[:, 0]), 1), par.SubarrayIterator(on(x[:, :2]), 2), np.add)
    assert_equal(result, (keys[starts, 0], np.add.reduceat(x[:, :2], starts)))
    assert_equal(par.select(par.SubarrayIterator(on(x), 2), lambda m: m[0, 0] > 4), x[x[:, 0, 0] > 4])


def test_equal_says_what_a_run_is(on, rng):
    keys, x = np.sort(rng.integers(0, 5000, 300_000)), rng.integers(0, 9, 300_000)
    tens = lambda a, b: a // 10 == b // 10
    heads = np.flatnonzero(np.diff(keys // 10, prepend=-1))
    assert_equal(par.reduce_by_key(on(keys), on(x), np.add, equal=tens), (keys[heads], np.add.reduceat(x, heads)))
    assert_equal(par.unique_by_key(on(keys), on(x), equal=tens), (keys[heads], x[heads]))
    assert_equal(par.run_length_encode(on(keys), equal=tens)[1], np.diff(heads, append=len(x)))
    assert_equal(par.scan_by_key(on(keys), on(x), np.add, equal=tens), par.scan_by_key(keys // 10, x, np.add))
    assert_equal(par.run_length_encode(on([1, 2, 3, 2, 3]), equal=lambda before, key: key == before + 1)[1], [3, 2])
    with pytest.raises(TypeError, match="equal returns"):
        par.run_length_encode(on(keys), equal=lambda a, b: (a, b))


def test_select_by_mask(on, rng):
    x = rng.integers(0, 99, (3000, 5, 2))
    for mask in (x < 30, x[:, 0, 0] < 30, x[..., 0] < 30):
        assert_equal(par.select(on(x), on(mask)), x[mask])
    flat, mask = on(x.ravel()), x.ravel() % 3 == 0
    assert_equal(par.select(par.CountingIterator(), on(mask)), np.flatnonzero(mask))
    assert_equal(par.select(flat, lambda v: v > 50, where=on(mask)), x[(x > 50) & (x % 3 == 0)])
    out, count = on.empty(x.size, int), on.empty(1, int)
    on.run(par.select_into(flat, out, count, ~mask), flat, out, count, where=on(mask))
    assert_equal(out[: int(count[0])], x.ravel()[mask])
    on.run(par.select_into(flat, out, count, where=mask), flat, out, count, where=on(~mask))
    assert_equal(out[: int(count[0])], x.ravel()[~mask])
    assert_equal(par.select(flat, on(mask), out=flat), x.ravel()[mask])
    with pytest.raises(TypeError, match="expected bools"):
        par.select(flat, flat)
    with pytest.raises(ValueError, match="has shape"):
        par.select(flat, on(mask[1:]))


def test_select_by_segment(on, rng):
    offsets = np.cumsum(np.append(3, rng.poisson(4, 70_000)))
    x = rng.integers(0, 99, offsets[-1] + 2)
    inside = (x < 40) & (np.arange(len(x)) >= 3) & (np.arange(len(x)) < offsets[-1])
    shorter = np.append(0, np.cumsum(inside))[offsets]
    assert_equal(par.select(on(x), lambda v: v < 40, offsets=on(offsets)), (x[inside], shorter))
    rows = np.stack([x, -x], 1)
    assert_equal(par.select(on(rows), on(x < 40), offsets=on(offsets)), (rows[inside], shorter))
    found = par.select(on([1, 50, 2, 3, 60, 4]), lambda v: v < 40, offsets=(on([3, 0]), on([6, 2])))
    assert_equal(found, ([3, 4, 1], [0, 2, 3]))
    with pytest.raises(ValueError, match="offsets must not fall"):
        par.select(on(x), lambda v: v < 40, offsets=on([0, 9, 4]))
