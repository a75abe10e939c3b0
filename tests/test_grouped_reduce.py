import itertools

import numpy as np
import pytest
from conftest import assert_close, assert_equal, host
from reference import DISTRIBUTIONS, compose, compose_all, random_maps, random_offsets, scan_segments

import cuda.parallel as par


def segment_sums(x, starts, ends):
    running = np.concatenate([[0], np.cumsum(x, dtype=np.int64)])
    return running[ends] - running[starts]


def test_empty_segments(on):
    assert_equal(par.reduce(on([4, 5]), np.add, 10, offsets=on([0, 0, 2, 2])), [10, 19, 10])
    assert_equal(par.reduce(on([4, 5], np.int8), np.maximum, offsets=on([0, 0, 2])), [-128, 5], np.int8)
    assert_equal(par.reduce(on([4.0, 5]), np.minimum, offsets=on([2, 2])), [np.inf])
    assert_equal(par.reduce(on([4, 5]), np.add, offsets=on([1])), np.empty(0))
    assert_equal(par.reduce(on([4, 5])[:0], np.add, 10, offsets=on(np.zeros(2_000_001, int))), np.full(2_000_000, 10))
    with pytest.raises(ValueError, match="a segment is empty"):
        par.reduce(on([4, 5]), lambda a, b: a, offsets=on([0, 0, 2]))
        par.synchronize()


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_order_is_kept_in_segments(on, rng, name):
    offsets = random_offsets(rng, name, on.scale(1_500_000))
    maps = random_maps(rng, offsets[-1] + 7)
    identity = np.uint32(1 << 16)
    expected = np.where(np.diff(offsets) > 0, scan_segments(maps, offsets)[offsets[1:] - 1], identity)
    assert_equal(par.reduce(on(maps), compose, identity, offsets=on(offsets)), expected)
    assert_equal(par.reduce(on(maps), compose, identity, offsets=(on(offsets[:-1]), on(offsets[1:]))), expected)
    assert_equal(par.reduce(on(np.append(identity, maps))[1:], compose, identity, offsets=on(offsets)), expected)


@pytest.mark.parametrize(("dtype", "offset_type"), [("int8", "uint32"), ("float64", "int32"), ("int16", "uint64")])
def test_types_and_strides(on, rng, dtype, offset_type):
    for name in ("poisson", "bimodal"):
        offsets = random_offsets(rng, name, 100_000)
        x = rng.integers(-9, 9, offsets[-1]).astype(dtype)
        expected = segment_sums(x, offsets[:-1], offsets[1:])
        for view in (on(x), on(x[::-1])[::-1], on(np.repeat(x, 2))[::2]):
            assert_equal(par.reduce(view, np.add, offsets=on(offsets, offset_type)), expected)


def test_small_inputs(on, rng):
    for n in [*range(1, 20), 511, 512, 513, 2047, 4100]:
        x, offsets = (
            rng.integers(0, 99, n).astype(np.int32),
            np.sort(rng.integers(0, n + 1, rng.integers(1, 2 * n + 2))),
        )
        assert_equal(par.reduce(on(x), np.add, offsets=on(offsets)), segment_sums(x, offsets[:-1], offsets[1:]))


def test_items_outside_the_segments_are_never_seen(on):
    def checked(x):
        if x < 0:
            raise ValueError("outside")
        return x

    x = on([-1] * 3 + [1] * 3000 + [-1] * 50)
    assert_equal(par.reduce(x, np.add, map=checked, offsets=on([3, 5, 3003])), [2, 2998])
    par.synchronize()


def test_overlapping_ranges_and_gaps(on, rng):
    x = rng.integers(0, 9, 200_000)
    for count, longest in ((3, 200_000), (5000, 100)):
        starts = rng.integers(0, len(x), count)
        ends = np.minimum(starts + rng.integers(0, longest, count), len(x))
        assert_equal(par.reduce(on(x), np.add, offsets=(on(starts), on(ends))), segment_sums(x, starts, ends))


def test_offsets_as_an_iterator_and_an_init_for_each(on):
    x, steps = on(np.arange(12)), par.CountingIterator(0, 4)
    assert_equal(par.reduce(x, np.add, on([100, 200, 300]), offsets=steps, num_segments=3), [106, 222, 338])
    assert_equal(par.reduce(x, np.add, offsets=steps, out=on([0, 0])), [6, 22])
    with pytest.raises(ValueError, match="num_segments is needed"):
        par.reduce(x, np.add, offsets=steps)


def test_one_segment_past_32_bits(on):
    n = on.scale(2**32) + 5
    assert_equal(par.reduce(par.ConstantIterator(1), np.add, offsets=on([0, 2, n + 2]), num_items=n + 2), [2, n])


def test_compound_values_in_segments(on, rng):
    offsets = random_offsets(rng, "bimodal", 6000)
    matrices = np.linalg.qr(rng.normal(size=(offsets[-1], 4, 4)))[0]
    expected = [np.linalg.multi_dot([np.eye(4), np.eye(4)]) for _ in offsets[1:]]
    for i, (begin, end) in enumerate(itertools.pairwise(offsets)):
        for matrix in matrices[begin:end]:
            expected[i] = expected[i] @ matrix
    items = par.SubarrayIterator(on(matrices), 2)
    assert_close(par.reduce(items, lambda a, b: a @ b, np.eye(4), offsets=on(offsets)), expected, 0, 1e-9)


def test_bits_repeat(on, rng):
    offsets = on(random_offsets(rng, "zipf", on.scale(3_000_000)))
    x = on(rng.random(host(offsets)[-1], np.float32))
    assert len({host(par.reduce(x, np.add, offsets=offsets)).tobytes() for _ in range(5)}) == 1


def bad_offsets(rng, n):
    good = np.arange(0, n + 1, 5)
    for place, value in itertools.product((0, 1, len(good) // 2, -1), (-1, n + 1, 2**62, -(2**63))):
        offsets = good.copy()
        offsets[place] = value
        yield offsets
    for place in rng.integers(1, len(good) - 1, 5):
        offsets = good.copy()
        offsets[place] = offsets[place + 1] + 1
        yield offsets
    yield from (good[::-1].copy(), rng.permutation(good))


@pytest.mark.parametrize("n", [50, 100_000])
def test_bad_offsets_are_reported(on, rng, n):
    x, guarded, scanned = on(np.ones(n, np.int32)), on(np.full(n // 5 + 2, -7)), on(np.full(n + 2, -7))
    for offsets in map(on, bad_offsets(rng, n)):
        for call in (
            lambda: par.reduce(x, np.add, offsets=offsets, out=guarded[1:-1]),  # noqa: B023
            lambda: par.reduce(x, np.add, offsets=(offsets[:-1], offsets[1:]), out=guarded[1:-1]),  # noqa: B023
            lambda: par.inclusive_scan(x, np.add, offsets=offsets, out=scanned[1:-1]),  # noqa: B023
        ):
            with pytest.raises(ValueError, match="the offsets must not fall"):
                call()
                par.synchronize()
    assert_equal((guarded[:: len(guarded) - 1], scanned[:: n + 1]), ([-7, -7], [-7, -7]))


@pytest.mark.parametrize(
    "shape", [(2, 70_001), (70_001, 2), (301, 517), (5, 7, 9), (3, 9001, 3), (700, 17, 33), (20_000, 70), (1, 40, 1)]
)
def test_every_axis(on, rng, shape):
    maps = random_maps(rng, shape)
    for view, expected in ((on(maps), maps), (on(maps.T.copy()).T, maps), (on(maps)[::-1, ::2], maps[::-1, ::2])):
        for axis in range(len(shape)):
            assert_equal(par.reduce(view, compose, axis=axis, dtype=np.uint32), compose_all(expected, axis))
            assert_equal(par.reduce(view, np.add, axis=axis), expected.sum(axis))


@pytest.mark.parametrize("axis", [(0, 2), (2, 1), (0, 1), (0, 1, 2), (), -1])
def test_several_axes_and_keepdims(on, rng, axis):
    maps = random_maps(rng, (11, 23, 37))
    along = sorted(np.atleast_1d(np.array(axis, int)) % 3)
    merged = np.moveaxis(maps, along, range(len(along))).reshape(-1, *np.delete(maps.shape, along))
    assert_equal(par.reduce(on(maps), compose, axis=axis, dtype=np.uint32), compose_all(merged, 0))
    assert_equal(par.reduce(on(maps).T, np.maximum, axis=axis, keepdims=True), maps.T.max(axis, keepdims=True))


def test_axis_with_iterators_and_an_init_for_each(on, rng):
    x, weights, init = rng.integers(0, 9, (4, 50, 6)), rng.integers(0, 9, (50, 1)), rng.integers(0, 9, (4, 6))
    for keepdims in (False, True):
        result = par.reduce(
            (on(x), on(weights)), np.add, on(init), map=lambda t: t[0] * t[1], axis=1, keepdims=keepdims
        )
        assert_equal(result, ((x * weights).sum(1) + init).reshape((4, 1, 6) if keepdims else (4, 6)))
    assert_equal(par.reduce(par.SubarrayIterator(on(x)), np.add, axis=0), x.sum(0))
    assert_equal(par.reduce(on(x).T, np.add, on(init).T, axis=1), (x.sum(1) + init).T)


def test_empty_axes(on):
    x = on(np.ones((0, 3)))
    assert_equal(par.reduce(x, np.add, axis=0), [0, 0, 0])
    assert_equal(par.reduce(x, np.maximum, axis=1), np.empty(0))
    for call in (lambda: par.reduce(x, np.maximum, axis=0), lambda: par.argmin(x, axis=0), lambda: par.argmax(x)):
        with pytest.raises(ValueError, match="x is empty"):
            call()


def test_two_phase(on, rng):
    x, out = rng.integers(0, 9, (900, 400)), on(np.zeros(900, int))
    sample = np.empty(0, int)
    plan = par.reduce_into(sample, sample, np.add, 1, axis=1)
    temp = on.scratch(plan(None, on(x), out, None, 1))
    for view in (on(x), on(x.T.copy()).T, on(x)[:, :7]):
        plan(temp, view, out, None, 1)
        assert_equal(out, host(view).sum(1) + 1)
    plan = par.argmax_into(sample, sample, offsets=sample, absolute=True)
    on.run(plan, on([5, 1, 2, 9]), out, None, offsets=on([0, 2, 4]))
    assert_equal(out[:3], [0, 3, x[2, :7].sum() + 1])


def test_refusals(on):
    x = on(np.ones((2, 3)))
    for error, match, keywords in [
        (np.exceptions.AxisError, "axis 2", {"axis": 2}),
        (ValueError, "repeated axis", {"axis": (0, 0)}),
        (TypeError, "axis is 0.5", {"axis": 0.5}),
        (TypeError, "axis is", {"axis": (0, 1), "offsets": on([0])}),
        (ValueError, "num_items is 3", {"axis": 0, "num_items": 3}),
        (TypeError, "offsets is float64", {"offsets": on([0.0])}),
        (ValueError, "offsets has shape", {"offsets": on([0])[:0]}),
        (ValueError, "offsets has shape", {"offsets": (on([0]), on([1, 2]))}),
        (ValueError, "out has shape", {"axis": 0, "out": on([0.0, 0])}),
        (ValueError, "init has shape", {"axis": 0, "init": on([0.0, 0])}),
        (ValueError, "overlaps", {"axis": 0, "out": x[1]}),
    ]:
        with pytest.raises(error, match=match):
            par.reduce(x, np.add, **keywords)


@pytest.mark.parametrize("dtype", ["float32", "int8", "complex64", "bool"])
@pytest.mark.parametrize("name", ["argmin", "argmax"])
def test_arg_reductions_follow_numpy(on, rng, name, dtype):
    x = rng.integers(0, 50, (310, 290)).astype(dtype)
    if x.dtype.kind in "fc":
        x[rng.integers(100, 310, 60), rng.integers(0, 290, 60)] = np.nan
    for axis in (None, 0, 1):
        assert_equal(getattr(par, name)(on(x), axis=axis), getattr(np, name)(x, axis), np.int64)
    if dtype == "float32":
        assert_equal(getattr(par, name)(on(x).T, keepdims=True), getattr(np, name)(x.T, keepdims=True))


@pytest.mark.parametrize("name", ["poisson", "zipf"])
def test_argmin_by_segment(on, rng, name):
    offsets = random_offsets(rng, name, 60_000)
    x = rng.integers(0, 9, offsets[-1]).astype(np.float32)
    expected = np.array([x[a:b].argmin() if a < b else -1 for a, b in itertools.pairwise(offsets)])
    assert_equal(par.argmin(on(x), offsets=on(offsets)), expected)
    absolute = par.argmin(on(x), offsets=(on(offsets[:-1]), on(offsets[1:])), absolute=True)
    assert_equal(absolute, np.where(expected < 0, -1, expected + offsets[:-1]))


def test_keepdims_of_one_axis_and_a_narrow_identity(on):
    x = on(np.arange(1, 7))
    assert_equal((par.reduce(x, np.add, keepdims=True), par.argmax(x, axis=0, keepdims=True)), ([21], [5]))
    assert_equal(par.reduce(x, np.minimum, offsets=on([0, 0, 2]), out=on([0, 0], np.int16)), [32767, 1])
    with pytest.raises(TypeError, match="a plan allocates nothing"):
        par.reduce_into(x, None, np.add)
