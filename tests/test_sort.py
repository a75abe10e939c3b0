import itertools
from functools import partial

import numpy as np
import pytest
from conftest import assert_equal, host
from reference import random_offsets

import cuda.parallel as par


def awkward_floats(rng, shape, dtype="float32"):
    x = np.round(rng.normal(size=shape) * 50, 1)
    return np.where(
        rng.random(shape) < 0.1, rng.choice([0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf], shape), x
    ).astype(dtype)


def descending_order(x, axis=-1):
    """Stable, with NaN first."""
    return x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, kind="stable"), axis)


def order_in_segments(x, offsets):
    order, inside = np.arange(len(x)), slice(offsets[0], offsets[-1])
    order[inside] = offsets[0] + np.lexsort((x[inside], np.repeat(offsets[:-1], np.diff(offsets))))
    return order


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "complex64", "int8", "int32", "uint64", "bool"])
def test_every_type(on, rng, dtype):
    for n in (0, 1, 40, 1000, 50_003):
        if np.dtype(dtype).kind in "fc":
            x = awkward_floats(rng, (n, 2)).view(dtype)[:, 0] if dtype == "complex64" else awkward_floats(rng, n, dtype)
        else:
            x = rng.integers(-(2**62), 2**62, n).astype(dtype) if dtype != "bool" else rng.random(n) < 0.5
        # Without out=, NumPy itself sorts what it can.
        order, result = np.argsort(x, kind="stable"), host(par.sort(on(x), out=on.empty(n, dtype)))
        assert_equal((result, par.sort(on(x))), (x[order], x[order]), dtype)
        assert_equal(np.signbit(result.real[result == 0] * 1.0), np.signbit(x[order].real[result == 0] * 1.0))
        assert_equal(par.argsort(on(x)), order)


def test_large_and_in_place(on, rng):
    x = awkward_floats(rng, on.scale(3_000_001))
    order, values = descending_order(x), np.arange(len(x), dtype=np.int32)
    assert_equal(par.sort_by_key(on(x), on(values), descending=True), (x[order], order))
    keys = on(x)
    assert_equal(par.sort(keys, descending=True, out=keys), x[order])
    assert_equal(par.sort(on(x)[::-2]), np.sort(x[::-2]))
    integers = rng.integers(-(2**63), 2**63, len(x))
    assert_equal(par.sort(on(integers), out=on.empty(len(x), np.int64)), np.sort(integers))
    assert_equal(par.sort(on(np.full(20_000, 7)), descending=True), np.full(20_000, 7))


def test_more_than_one_portion(gpu):
    n = 2**28 + 12_345
    x = par.transform(lambda i: i, par.ShuffleIterator(n, 1), out=gpu.cupy.empty(n, np.int32))
    assert bool((par.sort(x) == gpu.cupy.arange(n, dtype=np.int32)).all())


@pytest.mark.parametrize("n", [700, 30_001])
def test_keys_and_comparisons(on, rng, n):
    x, table = rng.integers(0, 1000, n).astype(np.int32), rng.random(1000).astype(np.float32)
    weights = on(table)
    assert_equal(par.sort(on(x), key=lambda i: weights[i]), x[np.argsort(table[x], kind="stable")])
    order = np.lexsort((-table[x].astype(float), x % 3))
    assert_equal(par.argsort(on(x), key=lambda i: (np.int8(i % 3), -np.float64(weights[i]))), order)
    order = np.argsort(x % 10, kind="stable")
    assert_equal(par.sort_by_key(on(x), par.CountingIterator(0), less=lambda a, b: a % 10 < b % 10), (x[order], order))
    assert_equal(par.sort(on(x), less=lambda a, b: a % 10 < b % 10, descending=True), x[descending_order(x % 10)])
    points = rng.integers(0, 5, (n, 3))
    assert_equal(par.sort(par.SubarrayIterator(on(points))), points[np.lexsort(points.T[::-1])])
    par.synchronize()


def is_reported(call):
    try:
        call()
        par.synchronize()
    except ValueError as error:
        assert "less contradicts itself" in str(error)
        return True
    return False


def in_a_circle(a, b):
    return (a * 31 + b) % 3 == 0


@pytest.mark.parametrize(("n", "nans"), [(100, 14), (40_001, 5000), (40_001, 1), (4608, 1), (20_000, 3)])
def test_a_comparison_that_is_no_order_loses_nothing(on, rng, n, nans):
    """The items differ, so that one taken twice shows, and the outputs begin with none of them."""
    x, offsets = rng.permutation(n).astype(np.float32), np.array([0, n // 9, n // 2, n])
    x[rng.choice(n, nans)] = np.nan
    x[:: max(n // nans, 2304)] = np.nan  # first in a tile it stays put, so that only a merge meets it
    for less in (lambda a, b: a < b, lambda a, b: a <= b, in_a_circle):
        guarded, out, keys = on(np.full(n + 2, -7)), on.empty(n, np.float32), on(x)
        is_reported(partial(par.argsort, on(x), less=less, offsets=on(offsets), absolute=True, out=guarded[1:-1]))
        assert_equal(guarded[:: n + 1], [-7, -7])
        for begin, end in itertools.pairwise(offsets):
            assert_equal(np.sort(host(guarded)[1 + begin : 1 + end]), np.arange(begin, end))
        for target in (out, keys):
            is_reported(partial(par.sort, keys, less=less, out=target))
        assert_equal(np.sort(host(out)), np.sort(x))
        assert_equal(keys, host(out))


def test_a_gpu_reports_a_comparison_that_is_no_order(gpu, rng):
    x = gpu(rng.permutation(40_001))
    assert is_reported(partial(par.sort, x, less=in_a_circle))
    assert not is_reported(partial(par.sort, x, less=lambda a, b: a < b))


@pytest.mark.parametrize("shape", [(3000, 7), (5, 9001), (30, 33, 2), (0, 3)])
def test_axes(on, rng, shape):
    x = awkward_floats(rng, shape)
    for axis in (*range(len(shape)), None):
        assert_equal(par.sort(on(x), axis=axis), np.sort(x, axis))
        assert_equal(par.argsort(on(x), axis=axis), np.argsort(x, axis, kind="stable"))


@pytest.mark.parametrize(
    ("name", "n"), [("poisson", 50_000), ("zipf", 50_000), ("mostly empty", 50_000), ("bimodal", 600), ("all 4", 40)]
)
def test_segments(on, rng, name, n):
    offsets = random_offsets(rng, name, n)
    x = awkward_floats(rng, offsets[-1] + 5)
    order, inside = order_in_segments(x, offsets), slice(offsets[0], offsets[-1])
    starts = np.repeat(offsets[:-1], np.diff(offsets))
    assert_equal(par.sort(on(x), offsets=on(offsets)), x[order])
    assert_equal(par.argsort(on(x), offsets=on(offsets), absolute=True), order)
    by_less = par.argsort(on(x), less=lambda a, b: a < b or (b != b and a == a), offsets=on(offsets))
    assert_equal(by_less, [-1] * 3 + list(order[inside] - starts) + [-1] * 5)

    values, indices = np.zeros((len(offsets) - 1, 3), x.dtype), np.full((len(offsets) - 1, 3), -1)
    for i, (begin, end) in enumerate(itertools.pairwise(offsets)):
        best = order[begin:end][:3]
        values[i, : len(best)], indices[i, : len(best)] = x[best], best - begin
    assert_equal(par.top_k(on(x), 3, largest=False, offsets=on(offsets)), (values, indices))


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_segments_around_every_size_where_the_method_changes(on, rng, dtype):
    """A GPU counts up to 32 items, sorts tiles of 256 times an odd number, and merges what is longer."""
    edges = [size + step for size in (1, 32, 1280, 1792, 2272, 2304, 4608) for step in (-1, 0, 1)]
    for choices in [range(33), range(34), edges, [*edges, *[3] * 500, 20_000], [0] * 99 + [1]] * 3:
        lengths = rng.choice(choices, int(60_000 / max(np.mean(choices), 0.1)))
        offsets = np.cumsum([rng.choice([0, 5000]), *lengths])
        x = rng.integers(0, rng.choice([3, 2**31]), offsets[-1] + rng.choice([0, 5000])).astype(dtype)
        order, keys = order_in_segments(x, offsets), on(x)
        assert_equal(par.sort_by_key(keys, on(np.arange(len(x), dtype=dtype)), offsets=on(offsets)), (x[order], order))
        assert_equal(par.sort(keys, offsets=on(offsets), out=keys), x[order])


@pytest.mark.parametrize("length", [1, 32, 33, 1152, 1153, 2304, 2305, 12_000])
def test_rows_in_place(on, rng, length):
    x = awkward_floats(rng, (50_000 // length, length))
    keys = on(x)
    assert_equal(host(par.sort(keys, out=keys)).view(np.int32), np.sort(x, kind="stable").view(np.int32))


@pytest.mark.parametrize("k", [1, 40, 256, 257, 3000, 30_000])
def test_top_k_of_long_segments(on, rng, k):
    offsets = np.cumsum([7, 50_000, 0, 2400, 35, 23_041])
    x = rng.integers(0, 9999, offsets[-1]).astype(np.int32)
    order, expected = order_in_segments(x, offsets), np.full((5, k), -1)
    for row, (begin, end) in zip(expected, itertools.pairwise(offsets), strict=True):
        row[: end - begin] = order[begin:end][:k]
    assert_equal(par.top_k(on(x), k, largest=False, offsets=on(offsets), absolute=True)[1], expected)


def test_bad_offsets_and_refusals(on):
    x = on(np.ones(9000))
    for offsets in ([0, 5, 3, 9000], [-1, 4], [0, 9001]):
        with pytest.raises(ValueError, match="the offsets must not fall"):
            par.sort(x, offsets=on(offsets))
            par.synchronize()
    for error, match, call in [
        (TypeError, "both", lambda: par.sort(x, abs, max)),
        (ValueError, "the limit is 32", lambda: par.sort(x, key=lambda x: (x, x, x, x, x))),
        (ValueError, "limit is 128", lambda: par.sort(par.SubarrayIterator(x.reshape(-1, 20)), key=sum)),
        (ValueError, "k is 9001", lambda: par.top_k(x, 9001)),
        (ValueError, "overlaps", lambda: par.sort(x[1:], out=x[:-1])),
        (np.exceptions.AxisError, "axis 1", lambda: par.argsort(x, axis=1)),
    ]:
        with pytest.raises(error, match=match):
            call()


@pytest.mark.parametrize("kind", ["random", "rising", "equal"])
def test_top_k(on, rng, kind):
    n = on.scale(5_000_001)
    x = {"random": awkward_floats(rng, n), "rising": np.arange(n, dtype=np.float32), "equal": np.ones(n, np.float32)}[
        kind
    ]
    order = descending_order(x)
    for k in (0, 1, 100, 2304, 3000):
        assert_equal(par.top_k(on(x), k), (x[order[:k]], order[:k]))


@pytest.mark.parametrize("shape", [(7, 70_001), (600, 4100), (90, 700), (500, 20)])
def test_top_k_of_rows(on, rng, shape):
    x = rng.integers(-999, 999, shape)
    order = np.argsort(np.abs(x), kind="stable")[:, :17]
    expected = np.take_along_axis(x, order, 1), order
    assert_equal(par.top_k(on(x), 17, key=abs, largest=False), expected)
    assert_equal(par.top_k(on(x).T, 17, key=abs, largest=False, axis=0), (expected[0].T, order.T))


def test_two_phase(on, rng):
    x = rng.integers(0, 99, 30_000).astype(np.int32)
    keys, out, indices = on(x), on.empty(30_000, np.int32), on.empty(30_000, np.int32)
    for n in (30_000, 5000, 10):
        on.run(par.sort_into(keys, out), keys, out, n)
        on.run(par.argsort_into(keys, indices), keys, indices, n)
        assert_equal((out[:n], indices[:n]), (np.sort(x[:n]), np.argsort(x[:n], kind="stable")))
        on.run(par.top_k_into(keys, out, indices, 4), keys, out, indices, n)
        assert_equal(indices[:4], descending_order(x[:n])[:4])


def test_a_few_long_rows(on, rng):
    x = rng.integers(0, 2**20, (2, 2**20 + 77)).astype(np.int32)
    order, keys = np.argsort(x, kind="stable"), on(x)
    expected = np.take_along_axis(x, order, 1)
    assert_equal(par.sort_by_key(keys, on(-x)), (expected, -expected))
    assert_equal(par.argsort(keys.T, axis=0), order.T)
    assert_equal(par.top_k(keys, 5000, largest=False), (expected[:, :5000], order[:, :5000]))
    assert_equal(par.sort(keys, out=keys), expected)


@pytest.mark.parametrize("item", [(), (3,), (9,)])
def test_scratch_holds_for_shorter_rows(on, rng, item):
    def arguments(rows, length):
        x = rng.integers(0, 999, (rows, length, *item)).astype(np.int32)
        wrap = par.SubarrayIterator if item else lambda array: array
        first = np.argsort(x.reshape(rows, length, -1)[..., 0], kind="stable")[:, :3]
        return first, wrap(on(x)), wrap(on(x)), wrap(on(x[:, :3])), on(first * 0)

    _, x, out, values, indices = arguments(2, 2**20 + 1)
    key = (lambda v: v[0]) if item else None
    sort, top_k = par.sort_into(x, out, key), par.top_k_into(x, values, indices, 3, key, largest=False)
    temps = on.scratch(sort(None, x, out)), on.scratch(top_k(None, x, values, indices))
    for length in (2**20, 2305, 2304, 769, 768, 257, 256):
        first, x, out, values, indices = arguments(2, length)
        assert sort(temps[0], x, out) <= len(temps[0])
        top_k(temps[1], x, values, indices)
        assert_equal(indices, first)


def test_indices_of_rows_past_four_billion_items(gpu):
    rows, length = 2**22 + 3, 1025
    x = gpu.cupy.broadcast_to(gpu(np.arange(length) == 1000, np.uint8), (rows, length))
    assert bool((par.top_k(x, 2)[1] == gpu([1000, 0])).all())


def test_nans_keep_their_bits(on):
    x = np.array([np.nan, 1, -np.nan])
    assert_equal(host(par.sort(on(x))).view(np.int64), x[[1, 0, 2]].view(np.int64))


def test_many_float16(on, rng):
    items = rng.integers(1, 120, 300_000) - 60.5
    assert_equal(par.sort(on(items, np.float16)), np.sort(items))


def wide_keys(rng, n):
    """Some for each way through a radix sort that passes over only the digits that it needs."""
    random = rng.integers(-(2**63), 2**63, n)
    yield from (random, random & 0xFF00FF00, random & 0xFFFFFF, random * 0, random >> 8)
    yield random[rng.integers(0, 30_000, n)] ^ (rng.random(n) < 1e-4)  # long groups of equals, with a few others
    yield random[rng.integers(0, 3000, n)] ^ random >> 40  # a sample shows that the high digits are not enough
    for length in (40, 1500, 9000):  # it does not
        few = random.copy()
        few[rng.choice(n, length, replace=False)] = random[:length] & 0xFFF
        yield few


def test_wide_keys(on, rng):
    n = on.scale(2**21 + 77)
    for keys in wide_keys(rng, n):
        order = np.argsort(keys, kind="stable")
        assert_equal(par.sort(on(keys), descending=True), keys[order[::-1]])
        assert_equal(par.argsort(on(keys)), order)
        pair = on(keys), on(np.arange(n, dtype=np.int32))
        assert_equal(par.sort_by_key(*pair, out=pair), (keys[order], order))
    first, second = rng.integers(-99, 99, n, np.int8), rng.normal(size=n)
    assert_equal(par.argsort((on(first), on(second))), np.lexsort((second, first)))
    second = rng.integers(-(2**63), 2**63, n)
    second[:9000] &= 0xFF
    assert_equal(par.argsort((on(second), on(first))), np.lexsort((first, second)))
