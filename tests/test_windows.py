"""window=, and SegmentIterator."""

import numpy as np
import pytest
from conftest import assert_close, assert_equal
from reference import compose, random_maps, random_offsets

import cuda.parallel as par

IDENTITY = np.uint32(1 << 16)


def rolling(maps, window, places=None):
    """`places` says how many items of its group precede each."""
    places = np.arange(len(maps)) if places is None else places
    sizes, result, block, done = np.minimum(places + 1, window), np.full_like(maps, IDENTITY), maps.copy(), 0
    for bit in 2 ** np.arange(int(sizes.max(initial=0)).bit_length()):
        rows = np.flatnonzero(sizes & bit)
        result[rows] = compose(block[(np.arange(len(maps)) - done)[rows]], result[rows])
        block[bit:], done = compose(block[:-bit], block[bit:]), done + (sizes & bit)
    return result


def places_in(offsets, n):
    places = np.zeros(n, int)
    places[offsets[0] : offsets[-1]] = np.arange(offsets[0], offsets[-1]) - np.repeat(offsets[:-1], np.diff(offsets))
    return places


WINDOWS = 1, 2, 5, 17, 33, 1000, 2049, 2050, 2500, 4097, 4098, 8193, 9000, 70_001, 2**62


def test_any_width(on, rng):
    for n in (0, 1, 700, 4352, 300_007):
        maps = random_maps(rng, n)
        for window in WINDOWS:
            assert_equal(par.reduce(on(maps), compose, window=window, dtype=np.uint32), rolling(maps, window))


@pytest.mark.parametrize("name", ["poisson", "one giant"])
def test_within_segments(on, rng, name):
    offsets = random_offsets(rng, name, 50_000)
    maps = random_maps(rng, offsets[-1] + 4)
    for window in (3, 100, 5000):
        expected = rolling(maps, window, places_in(offsets, len(maps)))
        for bounds in (on(offsets), (on(offsets[-2::-1]), on(offsets[:0:-1]))):
            assert_equal(par.reduce(on(maps), compose, window=window, offsets=bounds, dtype=np.uint32), expected)


@pytest.mark.parametrize(("shape", "axis"), [((3000, 5), None), ((5, 3000), 1), ((2, 1500, 3), -2)])
def test_along_an_axis(on, rng, shape, axis):
    maps = random_maps(rng, shape)
    first, offsets = np.moveaxis(maps, axis or 0, 0), np.array([2, 40, 1400])
    for window, cuts in [(4, None), (2200, None), (50, offsets)]:
        expected = rolling(first, window, None if cuts is None else places_in(cuts, len(first)))
        found = par.reduce(
            on(maps), compose, window=window, axis=axis, offsets=None if cuts is None else on(cuts), dtype="u4"
        )
        assert_equal(found, np.moveaxis(expected, 0, axis or 0))


@pytest.mark.parametrize("fields", [3, 9, 40])
def test_large_values(on, rng, fields):
    x = rng.integers(0, 99, (3000, fields)).astype(np.int32)
    for window in (7, 1100):
        running = np.cumsum(np.vstack([np.zeros((window, fields), int), x]), 0)
        found = par.reduce(par.SubarrayIterator(on(x)), np.add, window=window, dtype=np.int32)
        assert_equal(found, running[window:] - running[:-window])


def test_means_indices_and_accuracy(on):
    x, mask = on([4.0, 1, 7, 1, 9]), on([True, True, False, False, True])
    mean = par.reduce(x, np.add, window=2, map=lambda v: (v, 1), finish=lambda t: t[0] / t[1])
    assert_equal(mean, [4, 2.5, 4, 4, 5])
    assert_equal(par.reduce(x, np.add, 10, window=2, where=mask), [14, 15, 11, 10, 19])
    assert_equal(par.argmin(x, window=3), [0, 1, 1, 1, 3])
    assert_equal(par.argmax(x, window=2, where=mask), [0, 0, 1, -1, 4])
    for window in (1000, 300_000):
        sums = par.reduce(on(np.full(400_000, 1.7, np.float32)), np.add, window=window)
        assert_close(sums, np.minimum(np.arange(1, 400_001), window) * float(np.float32(1.7)), 1e-6)


def test_a_plan_and_bad_windows(on):
    x, out = on(np.arange(5000)), on.empty(5000, int)
    plan = par.reduce_into(x, out, max, window=4000)
    temp = on.scratch(plan(None, x, out))
    for n in (10, 5000):
        plan(temp, x[::-1], out, n)
        assert_equal(out[:n], 4999 - np.maximum(np.arange(n) - 3999, 0))
    with pytest.raises(ValueError, match="window is 0"):
        par.reduce(x, np.add, window=0)
    with pytest.raises(TypeError, match="expected an integer"):
        par.reduce(x, np.add, window=2.5)
    with pytest.raises(ValueError, match="overlaps"):
        par.reduce(x, np.add, window=2, out=x)


def test_segment_iterator(on, rng):
    offsets = random_offsets(rng, "mostly empty", 30_000)
    segments = np.concatenate([[-1] * 3, np.repeat(np.arange(len(offsets) - 1), np.diff(offsets)), [-1]])
    expected = segments, np.where(segments < 0, -1, places_in(offsets, len(segments)))
    places = par.SegmentIterator(on(offsets))
    assert_equal(par.transform(lambda place: place, places, num_items=len(segments)), expected)
    assert_equal(par.transform(lambda place, x: place[0] + x, places[5:], on(segments[5:])), 2 * segments[5:])
    with pytest.raises(TypeError, match="expected integers"):
        par.reduce(par.SegmentIterator(on([0.5])), np.add, num_items=1)
