import functools
import operator

import numba
import numpy as np
import pytest
from conftest import assert_close, assert_equal, host
from reference import compose, compose_all, random_maps

import cuda.parallel as par

DTYPES = "bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float32 float64 complex64 complex128".split()
# Around the lengths of a vector, a warp's tile, a block's tile, a CPU chunk and a full grid.
LENGTHS = [1, 2, 3, 15, 17, 63, 64, 65, 511, 513, 2047, 2049, 8191, 8193, 32769, 65536, 100_003, 2_500_001, 9_000_017]


def smaller(a, b):
    return a if a < b else b


def test_main_job(on):
    d_in, d_out, h_init = on([8, 6, 7, 5, 3, 0, 9], np.int32), on.empty(1, np.int32), np.array([42], np.int32)
    reducer = par.reduce_into(d_in=d_in, d_out=d_out, op=smaller, h_init=h_init)
    nbytes = reducer(None, d_in, d_out, 5, h_init)
    assert nbytes >= 1
    assert (
        reducer(temp_storage=on.scratch(nbytes), d_in=d_in, d_out=d_out, num_items=5, h_init=h_init, stream=None)
        == nbytes
    )
    assert_equal(d_out, [3])
    on.run(reducer, d_in, d_out, None, -1)
    assert_equal(d_out, [-1])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("op", [np.add, np.maximum])
def test_every_type_matches_numpy(on, rng, dtype, op):
    x = rng.integers(0, 100, 70_001).astype(dtype)
    x = x - 1j * x[::-1] if x.dtype.kind == "c" else x
    expected = op.reduce(x)
    for skip in (0, 1, 3):
        assert_equal(par.reduce(on(np.concatenate([x[:skip], x]))[skip:], op), expected, expected.dtype)


@pytest.mark.parametrize(
    ("op", "ufunc", "dtype"),
    [
        *((op, op, "float32") for op in (np.multiply, np.minimum, np.fmin, np.fmax, np.logaddexp, np.logical_and)),
        *((op, op, "uint8") for op in (np.logical_or, np.logical_xor, np.bitwise_and, np.bitwise_or, np.bitwise_xor)),
        (operator.add, np.add, "int8"),
        (operator.mul, np.multiply, "int16"),
        (operator.xor, np.bitwise_xor, "bool"),
        (min, np.minimum, "int8"),
        (max, np.maximum, "float32"),
    ],
)
def test_builtins(on, rng, op, ufunc, dtype):
    for n in (1, 9):
        x = rng.integers(1, 4, n).astype(dtype)
        result, expected = host(par.reduce(on(x), op)), ufunc.reduce(x)
        assert result.dtype == expected.dtype
        np.testing.assert_allclose(result, expected, 1e-6)
    if ufunc.identity is not None:
        assert_equal(par.reduce(on(x[:0]), op), ufunc.reduce(x[:0]))


def test_order_is_kept_at_every_length(on, rng):
    maps = random_maps(rng, max(LENGTHS) + 1)
    x = on(maps)
    for n in [*LENGTHS, *rng.integers(1, 300_000, 20)]:
        for skip in (0, 1):
            assert_equal(par.reduce(x[skip : skip + n], compose, dtype=np.uint32), compose_all(maps[skip : skip + n]))


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "float64"])
def test_first_and_last(on, rng, dtype):
    items = rng.integers(0, 100, 1_000_003).astype(dtype)
    x = on(items)
    for n in (1, 70, 1025, 40_000, 1_000_000):
        assert_equal(par.reduce(x[3 : 3 + n], lambda a, b: b), items[n + 2], dtype)
        assert_equal(par.reduce(x[:n], lambda a, b: a), items[0], dtype)


@pytest.mark.parametrize("commutative", [False, True])
def test_float_sums_see_every_item_once(on, rng, commutative):
    items = rng.integers(-50, 50, max(LENGTHS)).astype(np.float32)
    x = on(items)
    for n in LENGTHS:
        assert_equal(par.reduce(x[:n], lambda a, b: a + b, commutative=commutative), items[:n].sum(dtype=np.float64))


@pytest.mark.parametrize("op", [np.add, lambda a, b: a + b])
def test_float_sums_are_accurate_and_repeat(on, op):
    x = on(np.full(20_000_000, 0.1, np.float32))
    results = {host(par.reduce(x, op)).item() for _ in range(10)}
    assert len(results) == 1
    assert results.pop() == pytest.approx(2e6, rel=3e-6)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.ravel()[::2],
        lambda x: x.ravel()[::-1],
        lambda x: x.ravel()[-2::-1],
        lambda x: x.T,
        lambda x: x[1:, ::-3, 2:5],
        lambda x: x[:, 3],
        lambda x: x[2, 3, 4, ...],
    ],
)
def test_strides(on, rng, view):
    maps = random_maps(rng, (37, 41, 43))
    x = view(on(maps))
    assert_equal(par.reduce(x, compose, dtype=np.uint32), compose_all(view(maps)))
    assert_equal(par.reduce(x, np.add), view(maps).sum())


def test_many_axes(on, rng):
    maps = random_maps(rng, (2,) * 12)
    assert_equal(par.reduce(on(maps).T, compose, dtype=np.uint32), compose_all(maps.T))


def test_broadcast(on):
    xp = getattr(on, "cupy", np)
    assert_equal(par.reduce(xp.broadcast_to(on([1]), (5,)), np.add), 5)


def test_past_32_bits(on):
    ones = getattr(on, "cupy", np).broadcast_to(on([1], np.int8), (2**32 + 5,))
    assert_equal(par.reduce(ones, np.add), 2**32 + 5)


def test_past_32_bits_in_memory(gpu):
    x = gpu.cupy.ones(2**32 + 5, np.int8)
    x[-1] = 7
    assert_equal(par.reduce(x, np.add), 2**32 + 11)
    assert_equal(par.reduce(x[1:], lambda a, b: b), 7)


@pytest.mark.parametrize("dtype", ["int16", "float32", "complex128"])
def test_unaligned(on, rng, dtype):
    x = rng.integers(0, 9, 20_001).astype(dtype)
    assert_equal(par.reduce(on.unaligned(x), np.add), x.sum())
    out = on.unaligned(np.zeros(1, dtype))
    par.reduce(on(x[:9]), np.add, out=out)
    assert_equal(out, [x[:9].sum()])


@pytest.mark.parametrize("dtype", [">i2", ">f4", ">c16"])
def test_other_byte_order_and_read_only(dtype):
    x = np.arange(100).astype(dtype)
    x.flags.writeable = False
    assert_equal(par.reduce(x, np.add, np.array([5], dtype), out=np.zeros((), dtype)), 4955)


def test_nan(on, rng):
    x = rng.random(100_000).astype(np.float32)
    for position in (0, 777, 99_999):
        with_nan = x.copy()
        with_nan[position] = np.nan
        for op in (np.maximum, np.minimum, max):
            assert np.isnan(host(par.reduce(on(with_nan), op)))
        assert_equal(par.reduce(on(with_nan), np.fmax), np.nanmax(with_nan))


def test_output_of_another_type(on):
    x = on([1, 2, 3], np.int32)
    assert_equal(par.reduce(x, np.add, out=on.empty(1, np.float32)), [6.0])
    guarded = on([9, 9, 9, 9, 9], np.int8)
    par.reduce(x, np.add, out=guarded[:1])
    assert_equal(guarded, [6, 9, 9, 9, 9])
    assert_equal(par.reduce(on([100, 100, 100], np.int32), np.add, out=on.empty((), np.int8)), 44)


@pytest.mark.parametrize(
    ("items", "op", "keywords", "expected"),
    [
        (np.float32([0.5] * 4), np.add, {"init": np.array([0], np.int32)}, np.float64(2)),
        (np.float32([0.5] * 4), np.add, {"init": 1}, np.float32(3)),
        (np.uint8([200, 100, 50]), lambda a, b: a + b, {}, np.int64(350)),
        (np.uint8([200, 100, 50]), np.add, {"init": 1000}, np.uint64(1350)),
        (np.uint8([200, 100, 50]), np.add, {"init": np.zeros(1, np.uint8)}, np.uint64(350)),
        (np.uint8([200, 100, 50]), lambda a, b: a + b, {"init": np.uint8(0)}, np.uint8(94)),
        (np.uint64([2**63 + 1, 5]), max, {"init": np.int64(0)}, np.uint64(2**63 + 1)),
        (np.uint64([2**63 + 1, 5]), smaller, {"init": np.int64(9)}, np.uint64(5)),
        (np.uint8([200, 100, 50]), np.add, {"dtype": np.int16}, np.int16(350)),
        (np.uint8([200, 100, 50]), smaller, {"init": 255}, np.uint8(50)),
        (np.uint8([200, 100, 50]), np.add, {"init": 0.5}, np.float64(350.5)),
        (np.uint64([2**62 + 1, 2]), np.add, {"init": np.int64(-1)}, np.int64(2**62 + 2)),
        (np.uint64([5]), np.maximum, {"init": 2**64 - 1}, np.uint64(2**64 - 1)),
        (np.array([True, True, False]), np.add, {}, np.int64(2)),
        (np.array([False, True, False]), max, {}, np.True_),
        (np.int32([3, 4]), lambda a, b: (a * a + b * b) ** 0.5, {}, np.float64(5)),
        (np.float32([1, 2]), np.add, {"init": 1j}, np.complex64(3 + 1j)),
        (np.int32([]), smaller, {"init": 10}, np.int32(10)),
    ],
)
def test_accumulator(on, items, op, keywords, expected):
    assert_equal(par.reduce(on(items), op, **keywords), expected, expected.dtype)


def test_narrow_initial_value_does_not_truncate(on):
    out = on.empty(1, np.float32)
    x, init = on([0.5] * 4, np.float32), np.array([0], np.int32)
    on.run(par.reduce_into(x, out, np.add, init), x, out, 4, init)
    assert_equal(out, [2.0])


def test_initial_value_is_applied_once_on_the_left(on, rng):
    maps = random_maps(rng, 300_001)
    assert_equal(par.reduce(on(maps[1:]), compose, maps[0]), compose_all(maps))
    assert_equal(par.reduce(on(maps[1:]), compose, on(maps[:1])), compose_all(maps))
    assert_equal(par.reduce(on(maps[1:]), compose, on(maps[0])), compose_all(maps))


def test_output_inside_the_input(on):
    x = on(np.ones(300_000, np.int64))
    assert_equal(par.reduce(x, np.add, out=x[5:6]), [300_000])


def test_numba_decorated_operators(on):
    from cuda.parallel._targets.cuda import compiler  # noqa: F401 (loads numba.cuda with any NumPy)

    for decorate in (numba.njit, functools.partial(numba.cuda.jit, device=True)):
        assert_equal(par.reduce(on([4, 2, 9]), decorate(smaller)), 2)


def test_operator_sees_only_real_items(on):
    def checked(a, b):
        if not (5 <= a <= 7 and 5 <= b <= 7):
            raise ValueError("padding")
        return max(a, b)

    out = on.empty(1, np.int8)
    plan = par.reduce_into(out, out, checked, None)
    for n in LENGTHS[:-1]:
        on.run(plan, on(np.resize(np.int8([5, 6, 7]), n)), out, n, None)
        par.synchronize()
        assert_equal(out, [min(4 + n, 7)])


def test_plan_from_empty_host_samples_runs_anywhere(on):
    plan = par.reduce_into(np.empty(0, np.float32), np.empty(0, np.float32), np.add, 0.0)
    x, out = on(np.ones((2000, 2000), np.float32)), on.empty(1, np.float32)
    temp = on.scratch(plan(None, x, out, None, 0.0))
    assert temp.size < 2**20
    for view, n in ((x, None), (x, 77), (x[:, ::2], None), (x[:0], None), (x[::-1, 5], 1000)):
        plan(temp, view, out, n, 2.5)
        assert_close(out, [(view.size if n is None else n) + 2.5])


def test_scratch_holds_for_other_strides(on):
    x, out = on(np.ones(100_000, np.uint8)), on([0])
    plan = par.reduce_into(x, out, np.add, 0)
    plan(on.scratch(plan(None, x, out, None, 0)), x[::2], out, None, 0)
    assert_equal(out, [50_000])


def test_refusals_write_nothing(on):
    x, out = on(np.arange(1_000_000, dtype=np.int32)), on([7], np.int32)
    plan = par.reduce_into(x, out, np.add, np.int32(0))
    temp = on.scratch(plan(None, x, out, None, 0))
    for error, match, call in [
        (TypeError, "d_in is float32.*int32", lambda: plan(temp, on([1], np.float32), out, 1, 0)),
        (TypeError, "d_out is int64.*int32", lambda: plan(temp, x, on([1]), 1, 0)),
        (TypeError, "h_init", lambda: plan(temp, x, out, 1, 0.5)),
        (TypeError, "h_init", lambda: plan(temp, x, out, 1, np.float32(1))),
        (TypeError, "h_init is None", lambda: plan(temp, x, out, 1, None)),
        (OverflowError, "does not fit", lambda: plan(temp, x, out, 1, 2**40)),
        (ValueError, "num_items is 50, but d_in has 10", lambda: plan(temp, x[:10], out, 50, 0)),
        (ValueError, "num_items is -1", lambda: plan(temp, x, out, -1, 0)),
        (TypeError, "num_items is 1.5", lambda: plan(temp, x, out, 1.5, 0)),
        (ValueError, "temp_storage has", lambda: plan(temp[:-1], x, out, None, 0)),
        (ValueError, "temp_storage has 0", lambda: plan(temp[:0], x, out, 1, 0)),
        (ValueError, "temp_storage overlaps d_in", lambda: plan(x, x, out, None, 0)),
        (ValueError, "contiguous", lambda: plan(on.scratch(2**17)[::2], x, out, None, 0)),
        (TypeError, "temp_storage", lambda: plan(5, x, out, None, 0)),
        (ValueError, "d_out has shape", lambda: plan(temp, x, out[:0], None, 0)),
        (TypeError, "cannot hold float64", lambda: par.reduce(on([0.5]), np.add, out=out)),
        (TypeError, "cannot hold complex", lambda: par.reduce(on([1j]), np.add, out=on([0.5]))),
        (TypeError, "dtype is int32", lambda: par.reduce(on([0.5]), np.add, dtype=np.int32)),
        (ValueError, "x is empty", lambda: par.reduce(x[:0], smaller, out=out)),
        (ValueError, "x is empty", lambda: par.reduce(x[:0], np.maximum, out=out)),
        (ValueError, "init has shape", lambda: par.reduce(x, np.add, on([1, 2]), out=out)),
        (OverflowError, "does not fit", lambda: par.reduce(on([1], np.uint8), np.maximum, -1)),
        (TypeError, "x is a list", lambda: par.reduce([1, 2], np.add)),
        (TypeError, "x must be an array", lambda: par.reduce(5, np.add)),
        (TypeError, "x must be an array", lambda: par.reduce(None, np.add)),
        (TypeError, "op must be a function", lambda: par.reduce(x, "add")),
        (TypeError, "out cannot be written", lambda: par.reduce(x, np.add, out=5)),
        (TypeError, "not supported", lambda: par.reduce(on([0.5]), np.bitwise_or)),
        (TypeError, "stream is 'fast'", lambda: par.reduce(x, np.add, out=out, stream="fast")),
    ]:
        with pytest.raises(error, match=match):
            call()
    assert_equal(out, [7])


def test_refused_host_arrays():
    frozen = np.zeros(1)
    frozen.flags.writeable = False
    with pytest.raises(TypeError, match="out is read-only"):
        par.reduce(np.ones(3), np.add, out=frozen)
    with pytest.raises(TypeError, match="x is a masked array"):
        par.reduce(np.ma.array([1, 2], mask=[0, 1]), np.add)
    for dtype in (object, "U3", "datetime64[s]", np.longdouble):
        with pytest.raises(TypeError, match=r"x: dtype .* is not supported"):
            par.reduce(np.zeros(2, dtype), np.add)


def test_mixed_devices(gpu):
    with pytest.raises(TypeError, match="x is on GPU 0, but out is on the host"):
        par.reduce(gpu([1]), np.add, out=np.zeros(1, int))
    plan = par.reduce_into(gpu([1]), gpu([1]), np.add, None)
    with pytest.raises(TypeError, match="temp_storage is on the host"):
        plan(np.zeros(9), gpu([1]), gpu([1]), 1, None)


def test_repeated_calls_still_check_everything(on):
    """A repeated call takes a shortcut, which must notice any change in its arguments."""
    items = np.arange(300_000, dtype=np.int64)
    x, out, init = on(items), on([0]), np.array([1])
    plan = par.reduce_into(x, out, np.add, init)
    temp = on.scratch(plan(None, x, out, None, init))

    def total(x, n=None, temp=temp, init=init):
        plan(temp, x, out, n, init)
        return host(out).item()

    for n in (10, 10, 11, 2, 1, 0, 300_000, 70_000):
        assert total(x[:n]) == total(x, n) == host(par.reduce(x[:n], np.add, init)) == n * (n - 1) // 2 + 1
    for changed in (x[::2], x[::-1], x.reshape(-1, 4), on.unaligned(items)):
        assert total(x) == items.sum() + 1
        assert total(changed, init=np.array([5])) == host(changed).sum() + 5
    for error, call in [
        (ValueError, lambda: total(x[:10], 11)),
        (TypeError, lambda: total(x.view(np.float64))),
        (ValueError, lambda: (total(x[:10], temp=temp[:1]), total(x, temp=temp[:1]))),
        (ValueError, lambda: (total(x[:100_000], temp=x[150_000:]), total(x, temp=x[150_000:]))),
        (OverflowError, lambda: (total(x, init=1), total(x, init=-(2**70)))),
    ]:
        total(x[:10])
        with pytest.raises(error):
            call()
    assert [host(par.reduce(x[:9], np.add, dtype=dtype)).dtype for dtype in (None, np.dtype(float), None)] == [
        int,
        float,
        int,
    ]
