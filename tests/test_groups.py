"""`offsets=` means the same to every algorithm: it cuts one axis, as positions or as (starts, ends)."""

import itertools

import numpy as np
import pytest
from conftest import assert_close, assert_equal, host

import cuda.parallel as par

# The shape, the axis to cut, and the order of the axes in memory.
LAYOUTS = [
    ((700,), None, (0,)),
    ((700, 3), None, (0, 1)),
    ((300, 70), 0, (0, 1)),
    ((300, 5), 0, (1, 0)),
    ((4, 500), -1, (0, 1)),
    ((3, 200, 2, 4), 1, (2, 0, 1, 3)),
]


def then(a, b):
    """Composes affine maps, which does not commute."""
    return a[0] * b[0], a[1] * b[0] + b[1]


def laid_out(on, items, order):
    return on(items.transpose(order).copy()).transpose(*np.argsort(order))


def cut(rng, length, kind):
    """Starts and ends, with empty ranges, gaps at both ends, and a long range."""
    positions = np.sort(np.append(rng.integers(3, length // 3, 30), [length - 20, length - 2]))
    starts, ends = positions[:-1], positions[1:]
    if kind == "scattered":
        chosen = rng.permutation(len(starts))[:-6]
        return np.append(starts[chosen], length - 30), np.append(ends[chosen], length - 30)
    if kind == "overlapping":
        return starts, np.minimum(starts + rng.integers(0, length, len(starts)), length)
    return starts, ends


@pytest.fixture(params=LAYOUTS, ids=str)
def grouped(request, on, rng):
    """Gives the items, the same on the target, the keywords that cut them, and each range as an index."""
    shape, axis, order = request.param

    def make(kind):
        items, (starts, ends) = rng.integers(-50, 50, shape), cut(rng, shape[axis or 0], kind)
        offsets = on(np.append(starts, ends[-1])) if kind == "positions" else (on(starts), on(ends, np.int32))
        before = (slice(None),) * ((axis or 0) % len(shape))
        keywords = {"offsets": offsets} | ({} if axis is None else {"axis": axis})
        return (
            items,
            laid_out(on, items, order),
            keywords,
            [(*before, slice(a, b)) for a, b in zip(starts, ends, strict=True)],
        )

    return make


def by_range(function, items, ranges):
    axis = len(ranges[0]) - 1
    return np.stack(
        [
            np.apply_along_axis(function, axis, items[part]) if items[part].size else blank(function, items, axis)
            for part in ranges
        ],
        axis,
    )


def blank(function, items, axis):
    result = np.asarray(function(items.ravel()[:0]))
    shape = (*items.shape[:axis], *result.shape, *items.shape[axis + 1 :])
    return np.broadcast_to(result.reshape(result.shape + (1,) * (items.ndim - axis - 1)), shape)


def within_ranges(function, items, ranges, outside):
    expected = np.array(np.broadcast_to(outside, items.shape))
    for part in ranges:
        if items[part].size:
            expected[part] = np.apply_along_axis(function, len(part) - 1, items[part])
    return expected


def along(numbers, items, ranges):
    return np.reshape(numbers, (-1,) + (1,) * (items.ndim - len(ranges[0])))


@pytest.mark.parametrize("kind", ["positions", "scattered", "overlapping"])
def test_reductions(grouped, kind):
    items, x, keywords, ranges = grouped(kind)
    assert_equal(par.reduce(x, np.add, **keywords), by_range(np.sum, items, ranges))
    last_even = by_range(lambda line: [1, *line[line % 2 == 0]][-1], items, ranges)
    assert_equal(par.reduce(x, lambda a, b: a if b % 2 else b, 1, **keywords), last_even)
    found = by_range(lambda line: line.argmax() if len(line) else -1, items, ranges)
    assert_equal(par.argmax(x, **keywords), found)
    starts = along([part[-1].start for part in ranges], items, ranges)
    assert_equal(par.argmax(x, absolute=True, **keywords), np.where(found < 0, -1, found + starts))


@pytest.mark.parametrize("kind", ["positions", "adjacent", "scattered"])
def test_scans(on, grouped, kind):
    items, x, keywords, ranges = grouped(kind)
    assert_equal(par.inclusive_scan(x, np.add, **keywords), within_ranges(np.cumsum, items, ranges, items))
    axis = len(ranges[0]) - 1
    init = np.arange(by_range(np.sum, items, ranges).size).reshape(by_range(np.sum, items, ranges).shape)
    expected = within_ranges(lambda line: line[::-1].cumsum()[::-1] - line, items, ranges, items)
    for number, part in enumerate(ranges):
        expected[part] += np.take(init, [number], axis)
    assert par.exclusive_scan(x, np.add, on(init), reverse=True, out=x, **keywords) is x
    assert_equal(x, expected)


@pytest.mark.parametrize("kind", ["positions", "adjacent", "scattered"])
def test_sorts(on, grouped, kind):
    items, x, keywords, ranges = grouped(kind)
    ordered, order = (
        within_ranges(np.sort, items, ranges, items),
        within_ranges(lambda line: np.argsort(line, stable=True), items, ranges, -1),
    )
    assert_equal((par.sort(x, **keywords), par.argsort(x, **keywords)), (ordered, order))
    axis = len(ranges[0]) - 1
    rows = np.array(np.broadcast_to(along(np.arange(items.shape[axis]), items, ranges), items.shape))
    absolute = rows.copy()
    for part in ranges:
        absolute[part] = order[part] + part[-1].start
    assert_equal(par.argsort(x, less=lambda a, b: a < b, absolute=True, **keywords), absolute)
    pair = x, on(rows)
    par.sort_by_key(*pair, out=pair, **keywords)
    assert_equal(pair, (ordered, absolute))


@pytest.mark.parametrize("kind", ["positions", "scattered", "overlapping"])
def test_top_k_and_search(on, rng, grouped, kind):
    items, x, keywords, ranges = grouped(kind)
    indices = by_range(lambda line: np.append(np.argsort(-line, stable=True), [-1] * 6)[:6], items, ranges)
    values = by_range(lambda line: np.append(np.sort(line)[::-1], [0] * 6)[:6], items, ranges)
    assert_equal(par.top_k(x, 6, **keywords), (values, indices))
    ordered, sought = np.sort(items, len(ranges[0]) - 1), np.full(indices.shape, 7)
    expected = by_range(lambda line: [np.searchsorted(line, 7)] * 6, ordered, ranges)
    assert_equal(par.searchsorted(on(ordered), on(sought), **keywords), expected)


def test_sub_arrays_under_a_built_in_become_columns(on, rng, builds):
    items, offsets = rng.integers(0, 9, (40, 2, 61)).astype(np.int16), on([0, 7, 40])
    rows, out = par.SubarrayIterator(on(items), 2), on.empty((2, 2, 61), np.int16)
    on.run(par.reduce_into(rows, out, np.maximum, offsets=offsets), rows, out, offsets=offsets)
    assert_equal(out, [items[:7].max(0), items[7:].max(0)])
    assert_equal(par.inclusive_scan(rows, np.add, offsets=offsets)[7:], items[7:].cumsum(0))
    assert not any(kernel.value.fields for kernel in builds)
    pairs = par.SubarrayIterator(on(items[:, :, 0]))
    assert_equal(par.reduce(pairs, np.add, offsets=offsets, dtype=("f4", 2))[0], items[:7, :, 0].sum(0), np.float32)


def test_a_plans_scratch_and_output_serve_smaller_calls(on):
    x, out, offsets = on(np.ones((900, 4), int)), on(np.zeros((900, 4), int)), on([0, 2, 3])
    for planner, expected in ((par.reduce_into, [2, 1, 0]), (par.inclusive_scan_into, [1, 2, 1])):
        plan = planner(x, out, np.add, offsets=offsets)
        for rows, width in ((900, 4), (3, 4), (3, 1), (3, 0)):
            temp = on.scratch(plan(None, x[:rows], out, offsets=offsets))
            out[...] = 0
            plan(temp, x[:rows, :width], out[:, :width], offsets=offsets)
            assert_equal(out[:3, :width], np.outer(expected, [1] * width))


def test_rows_of_features(on):
    assert_equal(par.reduce(on(np.arange(12).reshape(4, 3)), np.add, offsets=on([0, 1, 4])), [[0, 1, 2], [18, 21, 24]])
    x = on([[3, 1], [2, 4], [1, 0]])
    assert_equal(par.sort(x, offsets=on([0, 3])), [[1, 0], [2, 1], [3, 4]])
    assert_equal(par.sort(x, offsets=on([0, 2]), axis=-1), [[1, 3], [2, 4], [0, 1]])
    assert_equal(par.sort(x, offsets=on([0, 3]), axis=None), [1, 2, 3, 4, 1, 0])


@pytest.mark.parametrize("width", [1, 3, 33, 128, 1000])
def test_long_and_short_segments_at_any_width(on, rng, width):
    lengths = np.minimum(rng.zipf(1.6, 300), 3000) - 1
    lengths[7] = on.scale(3_000_000) // width + 5000
    offsets = np.cumsum(np.append(2, lengths))
    slopes, steps = rng.choice([-1, 1], (2, offsets[-1] + 3, width)).astype(np.int32)
    signs = np.cumprod(slopes, 0)
    running = np.concatenate([np.zeros((1, width), int), np.cumsum(steps * signs, 0)])
    expected = signs[offsets[1:] - 1] * (running[offsets[1:]] - running[offsets[:-1]])
    for bounds in (on(offsets), (on(offsets[:-1]), on(offsets[1:]))):
        assert_equal(par.reduce((on(slopes), on(steps)), then, (1, 0), offsets=bounds)[1], expected)
    scanned = host(par.inclusive_scan((on(slopes), on(steps)), then, offsets=on(offsets))[1])
    assert_equal(scanned[offsets[1:] - 1][lengths > 0], expected[lengths > 0])

    weights = rng.random(slopes.shape, np.float32) * (slopes > 0)
    totals = np.concatenate([np.zeros((1, width)), np.cumsum(weights, 0, np.float64)])
    assert_close(par.reduce(on(weights), np.add, offsets=on(offsets)), np.diff(totals[offsets], axis=0), 1e-6, 1e-9)
    sums = host(par.inclusive_scan(on(weights), np.add, offsets=on(offsets)))[offsets[7] : offsets[8]]
    assert_close(sums, totals[offsets[7] + 1 : offsets[8] + 1] - totals[offsets[7]], 1e-6, 1e-9)
    assert (np.diff(sums, axis=0) >= 0).all() and not np.diff(sums, axis=0)[
        slopes[offsets[7] + 1 : offsets[8]] < 0
    ].any()


@pytest.mark.parametrize("row", [(3,), (128,), (10, 7)])
def test_a_gather_of_rows(on, rng, row):
    table, picks, weights = rng.integers(0, 9, (50, *row)), rng.integers(0, 50, 900), rng.integers(0, 3, 900)
    offsets, weights = np.sort(np.append(rng.integers(0, 900, 40), 0)), weights.reshape(-1, *[1] * len(row))
    rows = par.PermutationIterator(on(table), on(picks))
    assert rows.shape == (900, *row)
    ranges = [(slice(a, b),) for a, b in itertools.pairwise(offsets)]
    assert_equal(par.reduce(rows, np.add, offsets=on(offsets)), by_range(np.sum, table[picks], ranges))
    if table[0].nbytes <= 512:
        as_items = par.PermutationIterator(par.SubarrayIterator(on(table), len(row)), on(picks))
        assert_equal(par.reduce(as_items, np.add, 0, offsets=on(offsets)), by_range(np.sum, table[picks], ranges))
    weighted = par.reduce((rows, on(weights)), np.add, map=lambda pair: pair[0] * pair[1], offsets=on(offsets))
    assert_equal(weighted, by_range(np.sum, table[picks] * weights, ranges))
    assert_equal(par.reduce(rows, np.add, axis=-1), table[picks].sum(-1))
    scattered, order = on.empty(table.shape, int), rng.permutation(50)
    par.transform(abs, on(table), out=par.PermutationIterator(scattered, on(order)))
    assert_equal(host(scattered)[order], table)
    with pytest.raises(IndexError, match="outside the permuted array"):
        par.reduce(par.PermutationIterator(on(table), on(picks + 1)), np.add, offsets=on([0, 900]))
        par.synchronize()


def test_overlap_does_not_multiply_the_work(on, rng):
    n = 2**18
    starts, ends = rng.integers(0, n // 4, 500), rng.integers(n // 2, n, 500)
    totals = par.reduce(on(np.arange(n)), np.add, offsets=(on(starts), on(ends)))
    assert_equal(totals, (ends * (ends - 1) - starts * (starts - 1)) // 2)
    # Directly, these would be 2^36 items.
    many = on(np.zeros(2**16, int)), on(np.full(2**16, 2**20))
    assert_equal(
        par.reduce(par.ConstantIterator(1), lambda a, b: a + b, 0, offsets=many, num_items=2**20), [2**20] * 2**16
    )


def test_no_item_outside_the_ranges_reaches_the_operator(on):
    def checked(item):
        if item < 0:
            raise ValueError("outside")
        return item

    items = np.ones((30_000, 2), int)
    items[:5] = items[9000:20_000] = -1
    bounds = on([20_000, 5]), on([30_000, 9000])
    for x in (on(items), on(items[:, 0])):
        assert host(par.reduce(x, np.add, map=checked, offsets=bounds)).ravel()[-1] == 8995
        assert host(par.inclusive_scan(x, np.add, map=checked, offsets=bounds)).ravel()[-1] == 10_000
        assert_equal(par.sort(x, key=checked, offsets=bounds), host(x))
    par.synchronize()


@pytest.mark.parametrize("shape", [(0, 3), (5, 0), (0,), (5, 1)])
def test_empty_arrays_and_no_segments(on, shape):
    x, n = on(np.ones(shape)), shape[0]
    for offsets, count in ((on([0, n, n]), 2), (on([n]), 0), ((on([0]), on([n])), 1), ((on([0])[:0], on([0])[:0]), 0)):
        sums = np.broadcast_to(np.reshape([n, 0][:count], (-1, *[1] * len(shape[1:]))), (count, *shape[1:]))
        assert_equal(par.reduce(x, np.add, offsets=offsets), sums)
        assert_equal(par.inclusive_scan(x, max, offsets=offsets), np.ones(shape))
        assert_equal(par.inclusive_scan(x, max, reverse=True, offsets=offsets), np.ones(shape))
        assert_equal(par.sort(x, offsets=offsets), np.ones(shape))
        assert par.top_k(x, 2, offsets=offsets)[0].shape == (count, 2, *shape[1:])


CALLS = {
    "reduce": lambda x, offsets: par.reduce(x, np.add, offsets=offsets),
    "scan": lambda x, offsets: par.inclusive_scan(x, np.add, offsets=offsets),
    "sort": lambda x, offsets: par.sort(x, offsets=offsets),
    "top_k": lambda x, offsets: par.top_k(x, 2, offsets=offsets),
}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("shape", [(40,), (40, 3)])
def test_bad_offsets(on, name, shape):
    x = on(np.ones(shape, int))
    bad = [on([0, 9, 5, 40]), on([-1, 5]), on([0, 41]), on([0, 2**62, 7])]
    bad += [(on([0, 9]), on([5, 8])), (on([-3, 9]), on([5, 10])), (on([0, 30]), on([5, 41]))]
    for offsets in bad:
        with pytest.raises(ValueError, match="offsets must not"):
            CALLS[name](x, offsets)
            par.synchronize()
    for starts, ends in (
        (([0, 4], [5, 9]), ([0, 0], [40, 40]), ([20, 3, 10], [30, 5, 21])) if name in ("scan", "sort") else ()
    ):
        with pytest.raises(ValueError, match="ranges overlap"):
            CALLS[name](x, (on(starts), on(ends)))
            par.synchronize()
    assert_equal(par.reduce(x, np.add), x.size)
