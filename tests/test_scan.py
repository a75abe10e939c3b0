import numpy as np
import pytest
from conftest import assert_close, assert_equal, host
from reference import DISTRIBUTIONS, compose, random_maps, random_offsets, scan_axis, scan_segments

import cuda.parallel as par

IDENTITY = np.uint32(1 << 16)


def test_order_is_kept_at_every_length(on, rng):
    longest = on.scale(9_000_017)
    maps = random_maps(rng, longest + 1)
    x, expected = on(maps), scan_axis(maps)
    for n in (0, 1, 2, 5, 127, 129, 1024, 8191, 8192, 8193, 65_536, 262_144, 270_001, longest):
        assert_equal(par.inclusive_scan(x[:n], compose, dtype=np.uint32), expected[:n])
        assert_equal(par.inclusive_scan(x[1 : n + 1], compose, maps[0]), expected[1 : n + 1])
        assert_equal(par.exclusive_scan(x[1 : n + 1], compose, maps[0]), expected[:n])


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "int32", "float32", "float64", "complex128"])
def test_types_follow_numpy(on, rng, dtype):
    x = rng.integers(0, 100, (7, 10_001)).astype(dtype)
    assert_equal(par.inclusive_scan(on(x), np.add), np.cumsum(x), np.cumsum(x).dtype)
    assert_equal(
        par.inclusive_scan(on(x), np.maximum, reverse=True), np.maximum.accumulate(x.ravel()[::-1])[::-1], dtype
    )


def test_narrow_items_and_strided_outputs(on):
    buffer = on(np.full(6, -1))
    par.inclusive_scan(on([200, 100, 50], np.uint8), np.add, out=buffer[::2])
    assert_equal(buffer, [200, -1, 300, -1, 350, -1])
    assert_equal(par.exclusive_scan(on([2, 3, 4]), np.multiply), [1, 2, 6])
    assert_equal(par.inclusive_scan(on([60000, 60000, -60000], np.float16), np.add), [60000, 120000, 60000], np.float32)
    with pytest.raises(TypeError, match="needs an initial value"):
        par.exclusive_scan(buffer, lambda a, b: a)


def test_bits_repeat(on, rng):
    items = rng.random(on.scale(2**24), np.float32)
    x = on(items)
    assert len({host(par.inclusive_scan(x, np.add)).tobytes() for _ in range(10)}) == 1
    assert_close(par.inclusive_scan(x, np.add), np.cumsum(items, dtype=float), 1e-4)


def test_in_place_reversed_and_partial(on, rng):
    maps = random_maps(rng, 100_003)
    x = on(maps)
    par.exclusive_scan(x[1:], compose, IDENTITY, out=x[1:])
    assert_equal(x[2:], scan_axis(maps[1:-1]))
    x = on(maps)
    on.run(par.inclusive_scan_into(x, x, compose, None, reverse=True), x, x, 70_000, None)
    assert_equal(x, np.concatenate([scan_axis(maps[:70_000][::-1])[::-1], maps[70_000:]]))
    with pytest.raises(ValueError, match="overlaps"):
        par.inclusive_scan(x[:-1], compose, out=x[1:])


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_segments(on, rng, name):
    offsets = random_offsets(rng, name, on.scale(600_000))
    maps = random_maps(rng, offsets[-1] + 7)
    x, d_offsets, expected = on(maps), on(offsets), scan_segments(maps, offsets)
    assert_equal(par.inclusive_scan(x, compose, offsets=d_offsets, dtype=np.uint32), expected)
    backwards = scan_segments(maps[::-1], len(maps) - offsets[::-1])[::-1]
    assert_equal(par.inclusive_scan(x, compose, reverse=True, offsets=d_offsets, dtype=np.uint32), backwards)

    init, lengths, inside = random_maps(rng, len(offsets) - 1), np.diff(offsets), slice(offsets[0], offsets[-1])
    shifted = np.roll(expected, 1)
    shifted[offsets[:-1][lengths > 0]] = IDENTITY
    expected[inside] = compose(np.repeat(init, lengths), shifted[inside])
    assert_equal(par.exclusive_scan(x, compose, on(init), offsets=d_offsets), expected)


def test_reversed_segments_with_an_init_for_each(on):
    result = par.inclusive_scan(on([9, 1, 2, 3, 9]), np.add, on([10, 20, 30]), True, offsets=on([1, 3, 3, 4]))
    assert_equal(result, [9, 13, 12, 33, 9])


@pytest.mark.parametrize(
    "shape", [(2, 30_001), (150_001, 2), (301, 517), (5, 7, 9), (3, 9001, 3), (40, 70, 5), (9000, 40), (9, 1)]
)
def test_every_axis(on, rng, shape):
    maps = random_maps(rng, shape)
    for axis in range(len(shape)):
        expected, init = scan_axis(maps, axis), random_maps(rng, np.delete(shape, axis))
        assert_equal(par.inclusive_scan(on(maps), compose, axis=axis, dtype=np.uint32), expected)
        assert_equal(
            par.inclusive_scan(on(maps.T.copy()).T, compose, on(init), axis=axis),
            compose(np.expand_dims(init, axis), expected),
        )
        x = on(maps)
        par.exclusive_scan(x, compose, on(init), reverse=True, axis=axis, out=x)
        padded = np.concatenate([np.expand_dims(init, axis), np.delete(np.flip(maps, axis), -1, axis)], axis)
        assert_equal(x, np.flip(scan_axis(padded, axis), axis))


def test_empty_axis(on):
    for axis in (0, 1):
        assert_equal(par.inclusive_scan(on(np.ones((0, 3))), np.add, axis=axis), np.ones((0, 3)))


def test_operator_sees_only_real_items(on):
    def checked(a, b):
        if not (5 <= a <= 7 and 5 <= b <= 7):
            raise ValueError("padding")
        return max(a, b)

    for shape, keywords in [
        ((20_003,), {}),
        ((300, 71), {"axis": 0}),
        ((300, 71), {"axis": 1}),
        ((9000,), {"offsets": on([2, 5, 8500])}),
    ]:
        x, out = on(np.full(shape, 6, np.int8)), on.empty(shape, np.int8)
        plan = par.inclusive_scan_into(x, out, checked, None, **keywords)
        on.run(plan, x, out, None, None, offsets=keywords.get("offsets"))
        par.synchronize()
        assert_equal(out, np.full(shape, 6))


def test_compound_values(on, rng):
    matrices = np.linalg.qr(rng.normal(size=(300, 3, 4, 4)))[0]
    expected = matrices.copy()
    for row in range(1, 300):
        expected[row] = expected[row - 1] @ matrices[row]
    assert_close(
        par.inclusive_scan(par.SubarrayIterator(on(matrices), 2), lambda a, b: a @ b, axis=0), expected, 0, 1e-9
    )
    first = par.SubarrayIterator(on(matrices[:, 0]), 2)
    assert_close(par.inclusive_scan(first, lambda a, b: a @ b), expected[:, 0], 0, 1e-9)
    x = rng.integers(0, 9, 20_000)
    assert_equal(par.inclusive_scan((on(x, np.int8), on(x, np.float32)), np.add), (x.cumsum(), x.cumsum()))


def test_past_32_bits(gpu):
    n = 2**32 + 5
    last = gpu([0, 0])
    slots = par.PermutationIterator(last, par.TransformIterator(par.CountingIterator(0), lambda i: int(i == n - 1)))
    par.inclusive_scan(par.ConstantIterator(1), np.add, num_items=n, out=slots)
    assert host(last)[1] == n
    kept = gpu.cupy.empty(1, np.int64)
    plan = par.select_into(par.CountingIterator(0), par.DiscardIterator(), kept, lambda i: i != 7)
    gpu.run(plan, par.CountingIterator(0), par.DiscardIterator(), kept, n)
    assert_equal(kept, [n - 1])


def test_cuda_graphs(gpu):
    x, out, count = gpu(np.ones((2000, 500), np.int64)), gpu.empty((2000, 500), np.int64), gpu([0])
    flat, keys = out.reshape(-1), gpu.empty(10**6, np.int64)
    for plan, arguments, result, expected in [
        (par.inclusive_scan_into(x, out, np.add), (x, out), out[-1, -1], lambda k: k * 10**6),
        (par.inclusive_scan_into(x, out, np.add, axis=0), (x, out), out[-1, -1], lambda k: k * 2000),
        (par.select_into(x, flat, count, lambda x: x == 3), (x, flat, count), count[0], lambda k: (k == 3) * 10**6),
        (
            par.reduce_by_key_into(x, x, keys, flat, count, np.add),
            (x, x, keys, flat, count),
            flat[0],
            lambda k: k * 10**6,
        ),
    ]:
        temp = gpu.scratch(plan(None, *arguments))
        gpu.cupy.cuda.Device().synchronize()
        with gpu.cupy.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            plan(temp, *arguments)
            graph = stream.end_capture()
            for k in (2, 3, 4):
                x.fill(k)
                graph.launch(stream)
                assert host(result) == expected(k)


def test_items_outside_the_segments_keep_their_bits(on):
    x = on([2**60 + 1, 1, 2, 2**60 + 1])
    par.inclusive_scan(x, np.add, offsets=on([1, 3]), dtype=np.int32, finish=lambda total: -total, out=x)
    assert_equal(x, [2**60 + 1, -1, -3, 2**60 + 1])


def test_an_iterator_of_initial_values(on):
    assert_equal(
        par.inclusive_scan(on([[1, 2], [3, 4]]), np.add, par.CountingIterator(100, 100), axis=1),
        [[101, 103], [203, 207]],
    )
