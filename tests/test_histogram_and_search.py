import numpy as np
import pytest
from conftest import assert_equal

import cuda.parallel as par


def test_bins_are_part_of_the_call(on):
    for bins in (8, 2048, 8):
        assert_equal(par.histogram(on(np.arange(4096)), bins, (0, 4096)), np.full(bins, 4096 // bins), np.int64)
    assert_equal(par.histogram(on([-5, 5], np.int8), 2, (-10, 10)), [1, 1])


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "uint8"])
def test_exact_at_every_edge(on, rng, dtype):
    for bins, low, high in [
        (1, 0, 1),
        (7, 0.1, 0.8),
        (256, 0, 255),
        (1000, -3.3, 77.7),
        (100_000, 1, 200),
        (1_000_003, -100, 100),
    ]:
        edges = np.linspace(low, high, bins + 1).astype(dtype if dtype[0] == "f" else float)
        x = np.concatenate(
            [edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf), rng.uniform(low - 1, high + 1, 50_000)]
        )
        x = np.append(x, [np.nan, np.inf, -np.inf]).astype(dtype) if dtype[0] == "f" else np.abs(x).astype(dtype)
        assert_equal(par.histogram(on(x), bins, (low, high)), np.histogram(x, bins, (low, high))[0])


@pytest.mark.parametrize("bins", [256, 65_536, 500_000])
def test_all_in_one_bin(on, bins):
    n = on.scale(30_000_001)
    assert_equal(par.histogram(on(np.full(n, 1.5, np.float32)), bins, (0, bins)), (np.arange(bins) == 1) * n)


def test_given_edges_and_found_range(on, rng):
    x, edges = rng.integers(-50, 50, (100, 300)), [-40, -3.5, 0, 0, 7, 49]
    for bins in (edges, on(edges)):
        assert_equal(par.histogram(on(x).T, bins), np.histogram(x, edges)[0])
    for items in (x, x[:0], x[:1, :1]):
        assert_equal(par.histogram(on(items), 13), np.histogram(items, 13)[0])
    assert_equal(par.histogram(on([np.nan, 1, 3]), 2), [1, 1])
    out = on([9, 9], np.int32)
    on.run(par.histogram_into(on(x), out, on(edges)), on(x), out, 5, bins=on([-50.0, 0, 50]))
    assert_equal(out, np.histogram(x[0, :5], [-50, 0, 50])[0])


def test_histogram_refusals(on):
    x = on([1.0], np.float32)
    for error, match, arguments in [
        (ValueError, "0 bins", (0, (0, 1))),
        (ValueError, "in order", (2, (1, 0))),
        (ValueError, "finite", (2, (0, np.inf))),
        (ValueError, "distinct bins", (1000, (1e9, 1e9 + 1))),
        (TypeError, "range is", (2, 5)),
        (ValueError, "at least 2 edges", ([1],)),
        (ValueError, "must not fall", ([0, 2, 1],)),
    ]:
        with pytest.raises(error, match=match):
            par.histogram(x, *arguments)
            par.synchronize()


@pytest.mark.parametrize("side", ["left", "right"])
def test_searchsorted(on, rng, side):
    ordered = np.sort(np.append(rng.integers(-99, 99, 3000), [np.nan, np.nan, -0.0, np.inf])).astype(np.float32)
    x = np.append(rng.integers(-120, 120, 9998), [np.nan, 0.0]).reshape(100, 100)
    assert_equal(par.searchsorted(on(ordered), on(x), side), np.searchsorted(ordered, x, side))
    assert_equal(par.searchsorted(on([1, 200], np.uint8), 300, side), 2)
    assert_equal(par.searchsorted(on(ordered)[:0], on([1.0]), side), [0])

    rows = np.sort(rng.integers(-99, 99, (100, 37)))
    expected = np.array([np.searchsorted(row, sought, side) for row, sought in zip(rows, x, strict=True)])
    assert_equal(par.searchsorted(on(rows), on(x), side), expected)
    assert_equal(par.searchsorted(on(rows).T, on(x).T, side, axis=0), expected.T)
    assert_equal(par.searchsorted(on(rows.ravel()), on(x), side, offsets=par.CountingIterator(0, 37)), expected)
    with pytest.raises(ValueError, match="the offsets must not fall"):
        par.searchsorted(on([1, 2]), on([1]), side, offsets=on([0, 3]))
        par.synchronize()


def test_uint64_beside_signed_integers(on):
    unsigned, signed = on([1, 2**53 + 1, 2**63, 2**64 - 1], np.uint64), on([-1, 2**53, 2**53 + 2])
    assert_equal(par.searchsorted(unsigned, signed), [0, 1, 2])
    assert_equal(par.searchsorted(signed, unsigned), [1, 2, 3, 3])
    assert_equal(par.searchsorted((unsigned, unsigned), (signed, signed)), [0, 1, 2])
    assert par.searchsorted(unsigned, 7) == 1
    assert_equal(par.histogram(unsigned, signed), [1, 1])
    assert_equal(par.histogram(signed, unsigned), [1, 1, 0])


@pytest.mark.parametrize("kind", [None, float, np.float32, np.float64])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_range_has_a_type(on, rng, dtype, kind):
    for bins in (2, 10, 1000):
        ends = np.sort(rng.normal(size=2).astype(np.float32)).astype(dtype)
        range_ = kind and tuple(map(kind, ends))
        edges = np.histogram_bin_edges(ends, bins, range_).astype(dtype)
        x = np.concatenate([edges, np.nextafter(edges[1:], -9), np.nextafter(edges[:-1], 9)])
        assert_equal(par.histogram(on(x), bins, range_), np.histogram(x, bins, range_)[0])


@pytest.mark.parametrize("x", [np.float32([0, 1e-39, 2.5e-39, 4e-39]), np.float32(1e6 + np.arange(17) / 16)])
def test_bins_near_the_resolution(on, x):
    assert_equal(par.histogram(on(x), 10), np.histogram(x, np.histogram_bin_edges(x, 10))[0])
    with pytest.raises(ValueError, match="distinct bins"):
        par.histogram(on([0.0]), 2, (0, 5e-324))


def test_scratch_holds_for_fewer_bins(on, rng):
    x, edges, out = rng.integers(0, 40_000, 200_000), on(np.arange(70_001)), on.empty(70_000, np.int64)
    plan = par.histogram_into(on(x), out, edges)
    temp = on.scratch(plan(None, on(x), out, bins=edges))
    plan(temp, on(x), out, bins=edges[:40_001])
    assert_equal(out[:40_000], np.bincount(x, minlength=40_000))


@pytest.mark.parametrize("side", ["left", "right"])
def test_search_by_a_comparison(on, rng, side):
    falling, x = np.sort(rng.integers(0, 99, 500))[::-1], rng.integers(-5, 105, 300)
    found = par.searchsorted(on(falling), on(x), side, less=lambda a, b: a > b)
    assert_equal(found, np.searchsorted(-falling, -x, side))


@pytest.mark.parametrize("bins", [7, 256, 300_000])
def test_weights(on, rng, bins):
    x, weights = rng.normal(size=(500, 400)).astype(np.float32), rng.integers(-9, 99, (500, 400)).astype(np.float32)
    expected = np.histogram(x, bins, (-2, 2), weights=weights)[0]
    assert_equal(par.histogram(on(x).T, bins, (-2, 2), weights=on(weights).T), expected, np.float32)


def test_where_leaves_items_out_of_the_range_too(on, rng):
    x, edges = rng.normal(size=9000), range(-1, 3)
    assert_equal(par.histogram(on(x), 9, where=on(x > -1)), np.histogram(x[x > -1], 9)[0])
    found = par.histogram(on(x), edges, weights=on(np.arange(9000)), where=on(x < 1))
    assert_equal(found, np.histogram(x[x < 1], edges, weights=np.arange(9000)[x < 1])[0], np.int64)


def test_several_axes(on, rng):
    x, y, z = (rng.integers(-110, 110, (3, 200_000)) / 100).astype(np.float32)
    weights, box = rng.integers(0, 9, len(x)) / 2, [(-1, 1), (-0.5, 0.7)]
    for bins in (20, (256, 256), (700, 600)):
        assert_equal(par.histogram((on(x), on(y)), bins, box), np.histogramdd((x, y), bins, box)[0], np.int64)
    bins = [5, [-1, 0, 0.3], 4]
    found = par.histogram(par.ZipIterator(on(x), on(y), on(z)), bins, [None, None, box[0]], weights=on(weights))
    assert_equal(found, np.histogramdd((x, y, z), bins, [None, None, box[0]], weights=weights)[0])
    out = on.empty((20, 3), float)
    plan = par.histogram_into((x, y), out, (20, 3), box, weights=weights)
    on.run(plan, (on(x), on(y)), out, weights=on(weights))
    assert_equal(out, np.histogramdd((x, y), (20, 3), box, weights=weights)[0])
    edges, out = on([-1.0, 0, 1]), on.empty((2, 3), int)
    on.run(par.histogram_into((x, y), out, (edges, 3), [None, (0, 1)]), (on(x), on(y)), out, bins=(edges, 3))
    assert_equal(out, np.histogramdd((x, y), ([-1, 0, 1], 3), [None, (0, 1)])[0])
    with pytest.raises(ValueError, match="one entry for each"):
        par.histogram((on(x), on(y)), (3, 3, 3), box)
