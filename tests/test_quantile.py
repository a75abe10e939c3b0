"""quantile and median, against NumPy's."""

import itertools

import numpy as np
import pytest
from conftest import assert_close, assert_equal

import cuda.parallel as par
from cuda.parallel.algorithms._sorts.quantile import METHODS

Q = [0, 0.1, 0.25, 0.5, 0.999, 1]


@pytest.mark.parametrize("method", METHODS)
def test_every_method(on, rng, method):
    for n in (1, 2, 10, 101):
        x = rng.integers(-99, 99, n)
        expected = np.quantile(x, Q, method=method)
        assert_close(found := par.quantile(on(x), Q, method), expected, 1e-12)
        assert found.dtype == expected.dtype


@pytest.mark.parametrize("dtype", ["int8", "uint64", "float32", "float64"])
def test_any_shape(on, rng, dtype):
    for shape, axis in [((300_001,), None), ((2, 70_000), 1), ((40, 9000), 1), ((3, 257), 1), ((50, 7), 1)]:
        for spread in (0, 3, 100):
            x = (rng.normal(0, spread, shape) + 500 * (dtype == "uint64")).astype(dtype)
            assert_close(par.quantile(on(x), Q, axis=axis), np.quantile(x.astype(float), Q, axis), 1e-6)


def test_axes_and_types(on, rng):
    x = rng.normal(size=(20, 30, 40)).astype(np.float32)
    for axis in (0, (0, 2), ()):
        assert_close(par.median(on(x), axis=axis, keepdims=True), np.median(x, axis, keepdims=True), 1e-6)
    assert_close(par.quantile(on(x), on([[0.1], [0.7]]), axis=1), np.quantile(x, [[0.1], [0.7]], 1), 1e-6)
    assert_close(par.quantile(on(x), np.linspace(0, 1, 101)), np.quantile(x, np.linspace(0, 1, 101)), 1e-6)
    assert_equal(par.median(on([1, 2], np.float16)), 1.5, np.float16)
    assert_equal(par.quantile(on([-np.inf, 1, np.inf, np.inf]), [0.1, 0.9]), [-np.inf, np.inf])
    assert_equal(par.median(on(np.zeros(0, int))), np.nan)


def test_nan_and_where(on, rng):
    for n in (9, 3000, 100_000):
        x = rng.normal(size=(3, n))
        x[0, n // 2], x[2] = np.nan, np.nan
        assert_close(par.median(on(x), axis=1), np.median(x, 1), 1e-12)
        expected = [*np.nanmedian(x[:2], 1), np.nan]
        assert_close(par.median(on(x), axis=1, where=on(x == x)), expected, 1e-12)


def test_groups(on, rng):
    x, labels, offsets = rng.normal(size=(5000, 2)), rng.integers(-1, 6, 5000), [3, 3, 4, 50, 4900]
    empty = np.full((len(Q), 2), np.nan)

    def expected(parts):
        return np.stack([np.quantile(part, Q, 0) if len(part) else empty for part in parts], 1)

    found = par.quantile(on(x), Q, labels=on(labels), num_segments=7)
    assert_close(found, expected(x[labels == label] for label in range(7)), 1e-12)
    assert_close(par.quantile(on(x), Q, offsets=on(offsets)), expected(x[a:b] for a, b in itertools.pairwise(offsets)))
    starts, ends = [0, 10, 7, 4000], [5000, 13, 7, 4500]
    found = par.quantile(on(x), Q, offsets=(on(starts), on(ends)))
    assert_close(found, expected(x[a:b] for a, b in zip(starts, ends, strict=True)))


def test_scratch_holds_for_fewer_and_shorter_lines(on, rng):
    items = rng.random((40, 70_000))
    for largest in (70_000, 300):
        x, out = on(items[:, :largest]), on.empty(40, float)
        plan = par.median_into(x, out, axis=1)
        temp = on.scratch(plan(None, x, out))
        for lines, length in [(3, largest), (40, 255), (40, 31)]:
            plan(temp, x[:lines, :length], out)
            assert_close(out[:lines], np.median(items[:lines, :length], 1), 1e-12)


def test_a_plan_and_bad_arguments(on):
    x, out = on(np.arange(100_000.0)), on.empty(1, float)
    plan = par.quantile_into(x, out, 0.5)
    temp = on.scratch(plan(None, x, out, q=0.5))
    for n in (100_000, 1001, 5):
        plan(temp, x, out, n, q=0.25)
        assert_equal(out, [(n - 1) / 4])
    for error, message, arguments in [
        (ValueError, "from 0 to 1", (x[:9], 50)),
        (ValueError, "from 0 to 1", (x[:9], on([np.nan]))),
        (ValueError, "method is 'middle'", (x, 0.5, "middle")),
        (TypeError, "real numbers", ((x, x), 0.5)),
    ]:
        with pytest.raises(error, match=message):
            par.quantile(*arguments)
            par.synchronize()
    with pytest.raises(ValueError, match="offsets must not fall"):
        par.median(x, offsets=(on([5]), on([100_001])))
        par.synchronize()
