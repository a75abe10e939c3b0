"""How accurate sums and products of floats are, and that running sums can be searched."""

import operator

import numpy as np
import pytest
from conftest import assert_equal, host

import cuda.parallel as par

N = 50_000_000
OPERATORS = {"built-in": np.add, "Python": lambda a, b: a + b}


def items_of(xp, kind, n):
    """Equal items all round the same way, and the small ones after a giant are each too small to change it."""
    if kind == "uniform":
        return xp.random.default_rng(1).random(n, np.float32)
    x = xp.full(n, 1 if kind == "giant first" else kind, np.float32)
    x[:1] *= 2**25 if kind == "giant first" else 1
    return x


def assert_accurate(result, exact):
    assert result.dtype == np.float32 and result.shape == exact.shape
    assert float(abs(result / exact - 1).max()) < 1e-6


@pytest.mark.parametrize("kind", [1.7, "uniform", "giant first"])
@pytest.mark.parametrize("op", OPERATORS.values(), ids=OPERATORS)
def test_every_form_is_accurate(on, op, kind):
    xp = getattr(on, "cupy", np)
    x = items_of(xp, kind, N)
    running = x.cumsum(dtype=np.float64)
    assert_accurate(par.reduce(x, op), running[-1])
    assert_accurate(par.inclusive_scan(x, op), running)
    assert_accurate(par.inclusive_scan(x, op, offsets=on([0, N])), running)
    keys = xp.zeros(N, np.int8)
    assert_accurate(par.scan_by_key(keys, x, op), running)
    assert_accurate(par.reduce_by_key(keys, x, op)[1], running[-1:])
    assert_accurate(par.reduce(x, op, offsets=on([0, N])), running[-1:])
    ends = on([N, 1_000_003, 4097, 777, 63, *range(1, 41)] + [1] * 20_000)
    assert_accurate(par.reduce(x, op, offsets=(ends * 0, ends)), running[ends - 1])
    for columns in (2, 50, 10_000, 400_000):
        grid = x.reshape(-1, columns)
        running = grid.cumsum(0, dtype=np.float64) if columns > 50 else grid.T.astype(float, order="C").cumsum(1).T
        assert_accurate(par.inclusive_scan(grid, op, axis=0), running)
        assert_accurate(par.reduce(grid, op, axis=0), running[-1])
        assert_accurate(par.reduce(grid, op, axis=1), grid.sum(1, dtype=np.float64))


@pytest.mark.parametrize("width", [3, 20])
def test_sums_of_rows_are_accurate(on, width):
    x = items_of(getattr(on, "cupy", np), 1.7, 6_000_000).reshape(-1, width)
    running = x.cumsum(0, dtype=np.float64)
    assert_accurate(par.reduce(par.SubarrayIterator(x), np.add), running[-1])
    assert_accurate(par.inclusive_scan(par.SubarrayIterator(x), np.add), running)


def weights(rng, shape, dtype=np.float32):
    """Most are too small to move the sum by more than its last bit, and zeros come singly and in long stretches."""
    x = np.exp(rng.normal(size=shape) * 4) * (rng.random(shape) < 0.6)
    for start in rng.integers(0, len(x), 12):
        x[start : start + int(len(x) ** rng.random()) // 8] = 0
    return x.astype(dtype)


def assert_searchable(running, x, restarts=()):
    """Along the first axis."""
    steps, continues = np.diff(running, axis=0), np.ones(len(x), bool)
    continues[np.array(restarts, int)] = False
    assert (steps[continues[1:]] >= 0).all()
    assert not steps[continues[1:]][x[1:][continues[1:]] == 0].any()


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16"])
def test_a_running_sum_never_falls(on, rng, dtype):
    for n in (700, 128_256, 20_000_003 if on.name == "gpu" else 1_000_003):
        x = weights(rng, n).clip(0, 6e4).astype(dtype)
        inclusive = host(par.inclusive_scan(on(x), np.add, 0.1))
        np.testing.assert_allclose(inclusive, x.cumsum(dtype=float) + 0.1, 1e-6)
        assert_searchable(inclusive, x)
        assert_equal(par.exclusive_scan(on(x), np.add, 0.1)[1:], inclusive[:-1])
        assert_searchable(host(par.inclusive_scan(on(x), np.add, reverse=True))[::-1], x[::-1])


@pytest.mark.parametrize("groups", [3, 300, 100_000])
def test_a_running_sum_in_groups_never_falls(on, rng, groups):
    x = weights(rng, 9_000_001 if on.name == "gpu" else 600_001)
    starts = np.unique(np.append(0, rng.integers(0, len(x), groups)))
    offsets, keys = np.append(starts, len(x)), np.cumsum(np.isin(np.arange(len(x)), starts), dtype=np.int32)
    exact = np.concatenate([part.cumsum(dtype=float) for part in np.split(x, starts[1:])])
    by_offsets = host(par.inclusive_scan(on(x), np.add, offsets=on(offsets)))
    for running in (by_offsets, host(par.scan_by_key(on(keys), on(x), np.add))):
        np.testing.assert_allclose(running, exact, 1e-6)
        assert_searchable(running, x, starts)
    expected = np.roll(by_offsets, 1)
    expected[starts] = 0
    assert_equal(par.exclusive_scan(on(x), np.add, offsets=on(offsets)), expected)


@pytest.mark.parametrize("shape", [(300_001, 3), (20_011, 37), (1000, 300), (61, 5000), (130, 2**18)])
def test_a_running_sum_along_an_axis_never_falls(on, rng, shape):
    x = weights(rng, (shape[0], min(shape[1], 5000)))
    x = np.resize(x.T, shape[::-1]).T.copy() if on.name == "gpu" else x
    by_columns = host(par.inclusive_scan(on(x), np.add, axis=0))
    for running in (by_columns, host(par.inclusive_scan(on(x.T.copy()), np.add, axis=1)).T):
        np.testing.assert_allclose(running, x.cumsum(0, dtype=float), 1e-6)
        assert_searchable(running, x)
    assert_equal(par.exclusive_scan(on(x), np.add, axis=0), np.vstack([x[:1] * 0, by_columns[:-1]]))


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
def test_no_part_of_a_product_overflows(on, dtype):
    x = on([0] + [30] * 4999, dtype)
    assert_equal(par.reduce(x, np.multiply), 0, dtype)
    assert_equal(par.inclusive_scan(x, np.multiply), [0] * 5000, dtype)
    powers = np.repeat([40, -40, 3], [150_000, 150_000, 2])
    x, offsets = on(2.0**powers, dtype), on([0, 0, 300_001, 300_002])
    assert_equal(par.reduce(x, operator.mul, 3, offsets=offsets), [3, 24, 24], dtype)
    assert_equal(par.reduce(x.reshape(-1, 2), np.multiply, axis=0), [8, 8], dtype)
    assert_equal(par.reduce_by_key(on(powers * 0), x, np.multiply)[1], [64], dtype)
    assert_equal(par.exclusive_scan(x, np.multiply)[[0, 1, 299_999, 300_001]], [1, 2.0**40, 2.0**40, 8], dtype)


@pytest.mark.filterwarnings("ignore:.* encountered in")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_product_of_two_has_numpys_bits(on, rng, dtype):
    limits = np.finfo(dtype)
    special = [0, -0.0, np.inf, -np.inf, np.nan, 1, -3, limits.max, limits.tiny, limits.smallest_subnormal]
    x = dtype([*special, *np.ldexp(rng.integers(1, 256, 90), rng.integers(limits.minexp - 20, limits.maxexp - 8, 90))])
    pairs = np.stack(np.broadcast_arrays(x[:, None], x), -1)
    result = host(par.reduce(on(pairs), np.multiply, axis=-1))
    assert_equal((result, np.signbit(result[result == 0])), (x[:, None] * x, np.signbit((x[:, None] * x)[result == 0])))
