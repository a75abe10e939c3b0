"""Dask arrays give lazy results, equal in values and types to those of the whole array."""

import collections
import os
import pickle
import signal
import time

import numpy as np
import pytest
from conftest import assert_equal, host

import cuda.parallel as par

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")

UNEVEN = (0, 5, 1, 0, 0, 9, 2, 3, 1, 1, 4, 0)
GRID = ((2, 0, 3, 1), (1, 4, 0, 2))
Affine = collections.namedtuple("Affine", "scale shift")


def then(f, g):
    """It does not commute, and is exact on integers."""
    return f[0] * g[0], f[1] * g[0] + g[1]


def lift(v):
    return 2 * v + 1, v


def lazy(array, chunks):
    return da.from_array(array, chunks, asarray=False, name=False)


def where(x, keep):
    """Chunks of unknown size. Dask's own boolean indexing would declare CuPy chunks to be NumPy's."""
    return x.map_blocks(lambda block: block[keep(block)], chunks=((np.nan,) * x.numblocks[0],), meta=x._meta)


def assert_same(result, expected):
    """`result` is lazy, and knows its types before it is computed."""
    if isinstance(expected, tuple):
        assert getattr(result, "_fields", None) == getattr(expected, "_fields", None)
        for part, expected_part in zip(result, expected, strict=True):
            assert_same(part, expected_part)
        return
    assert isinstance(result, da.Array) and result.dtype == expected.dtype
    assert result.shape == expected.shape or np.isnan(result.size)
    assert result.ndim == 0 or type(result._meta) is type(expected)
    assert_equal(result.compute(), host(expected), expected.dtype)


def compare(algorithm, x, chunks, *arguments, **keywords):
    assert_same(algorithm(lazy(x, chunks), *arguments, **keywords), algorithm(x, *arguments, **keywords))


@pytest.fixture
def line(on, rng):
    return on(rng.integers(1, 100, sum(UNEVEN)))


@pytest.fixture
def grid(on, rng):
    return on(rng.integers(1, 100, (6, 7)))


def test_reduce_keeps_order_and_applies_init_once(line):
    compare(par.reduce, line, (UNEVEN,), np.add, 1000)
    compare(par.reduce, line, (UNEVEN,), then, map=lift)
    compare(par.reduce, line, (UNEVEN,), then, (3, 4), map=lift, finish=lambda f: f[1] % 1000 / 2)


@pytest.mark.parametrize("axis", [None, 0, -1, (0, 1)])
def test_reduce_by_axis(grid, axis):
    compare(par.reduce, grid, GRID, then, (3, 4), map=lift, axis=axis)
    compare(par.reduce, grid, GRID, np.maximum, axis=axis, keepdims=True, commutative=True)


def test_an_init_for_each_group(on, grid):
    for axis, init in [(0, on(np.arange(7))), (1, on(np.arange(6)))]:
        for algorithm in (par.reduce, par.exclusive_scan):
            expected = algorithm(grid, np.add, init, axis=axis)
            for given in (init, lazy(init, 4)):
                assert_same(algorithm(lazy(grid, GRID), np.add, given, axis=axis), expected)
    with pytest.raises(ValueError, match="one for each group"):
        par.reduce(lazy(grid, GRID), np.add, on(np.arange(5)), axis=0)


@pytest.mark.parametrize(
    ("dtype", "op", "keywords"),
    [
        ("uint8", np.add, {}),
        ("uint8", np.add, {"init": np.uint8(1)}),
        ("int8", lambda a, b: a + b, {"init": 0.5}),
        ("int8", np.logical_xor, {}),
        ("float16", np.add, {"dtype": np.float16}),
    ],
)
def test_types(on, rng, dtype, op, keywords):
    x = on(rng.integers(0, 127, 100), dtype)
    compare(par.reduce, x, 40, op, **keywords)
    compare(par.inclusive_scan, x, 40, op, **keywords)


def test_tuple_items(line):
    x, y = lazy(line, (UNEVEN,)), lazy(line, 7)
    assert_same(par.reduce(Affine(x, y), then), par.reduce(Affine(line, line), then))
    assert_same(par.inclusive_scan((3, y), then), par.inclusive_scan((3, line), then))


def test_records():
    x = np.array([(2 * i + 1, i) for i in range(9)], [("scale", "i8"), ("shift", "i8")])
    compare(par.reduce, x, 2, then)
    compare(par.inclusive_scan, x, 2, then)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("scan", [par.inclusive_scan, par.exclusive_scan])
def test_scans(line, grid, scan, reverse):
    compare(scan, line, (UNEVEN,), np.add, reverse=reverse)
    for axis in (None, 0, 1):
        compare(scan, grid, GRID, then, (3, 4), reverse, axis=axis, map=lift, finish=lambda f: f[1])


def test_chunks_of_unknown_size(on):
    x = on([1, 2, 3, 70, 4, 80, 5, 6, 7, 90, 60, 99, 1])
    some = where(lazy(x, 3), lambda x: x > 50)
    assert_same(par.reduce(some, then, map=lift), par.reduce(x[x > 50], then, map=lift))
    for reverse in (False, True):
        expected = par.inclusive_scan(x[x > 50], then, reverse=reverse, map=lift)
        assert_same(par.inclusive_scan(some, then, reverse=reverse, map=lift), expected)
    assert host(par.reduce(lazy(x, 3)[lazy(x, 3) < 75], np.maximum, 0).compute()) == 70
    none = where(lazy(x, 3), lambda x: x < 0)
    assert host(par.reduce(none, np.maximum, 7).compute()) == 7
    with pytest.raises(ValueError, match="empty"):
        par.reduce(none, np.maximum).compute()


def test_no_items(on):
    x = on(np.empty((0, 3)))
    compare(par.reduce, x, 2, np.add, axis=0)
    compare(par.inclusive_scan, x, 2, np.add, axis=0)
    with pytest.raises(ValueError, match="empty"):
        par.reduce(lazy(x, 2), np.maximum)


def test_transform(on, grid):
    def f(a, b, c):
        return a * b, b * c

    row = on(np.arange(7), np.float32)
    assert_same(par.transform(f, lazy(grid, GRID), row, 0.5), par.transform(f, grid, row, 0.5))
    total = par.reduce(lazy(row, 3), np.add)
    assert_same(par.transform(f, lazy(row, 2), total, 2), par.transform(f, row, par.reduce(row, np.add), 2))
    assert_same(par.transform(abs, total), par.reduce(row, np.add))
    with pytest.raises(ValueError, match="do not broadcast"):
        par.transform(f, lazy(grid, GRID), row[:5], 0.5)


def test_captured_values_are_those_at_the_call():
    x, results = da.arange(4, chunks=2), []
    for step in range(3):
        results.append(par.transform(lambda v: v + step, x))  # noqa: B023
    assert [result[0] for result in dask.compute(*results)] == [0, 1, 2]


def test_a_fault_fails_the_computation(on):
    table = on([1, 2, 3])
    result = par.transform(lambda i: table[i], lazy(on([0, 1, 2, 7]), 2))
    with pytest.raises(IndexError):
        result.compute()


def test_histogram(on, grid):
    edges = on([0.0, 10, 50, 99])
    compare(par.histogram, grid, GRID, 5, (10, 90))
    compare(par.histogram, grid, GRID, 5)
    compare(par.histogram, grid, GRID, edges)
    compare(par.histogram, grid, GRID, [0, 10, 99])
    assert_same(par.histogram(lazy(grid, GRID), lazy(edges, 3)), par.histogram(grid, edges))


@pytest.mark.parametrize("largest", [False, True])
def test_top_k(line, grid, largest):
    compare(par.top_k, line % 4, (UNEVEN,), 11, largest=largest)
    for axis in (0, 1):
        compare(par.top_k, grid, GRID, 3, lambda v: v % 3, largest, axis=axis)
    compare(par.top_k, grid, GRID, 5, largest=largest, axis=None)
    compare(par.top_k, grid, GRID, 0)
    with pytest.raises(ValueError, match="k is 8"):
        par.top_k(lazy(grid, GRID), 8)
    with pytest.raises(ValueError, match="k is -1: expected 0 or more"):
        par.top_k(lazy(grid, GRID), -1)
    assert_same(par.top_k(lazy(line, 2)[3], 1), par.top_k(line[3:4], 1))
    some = where(lazy(line, 2), lambda x: x > 50)
    assert_same(par.top_k(some, 4, largest=largest), par.top_k(line[line > 50], 4, largest=largest))


def test_nothing_is_computed_and_refusals_say_why():
    def fail(block):
        raise AssertionError("computed")

    x, plain = da.ones(6, chunks=2).map_blocks(fail, meta=np.empty(0)), np.ones(6)
    assert par.reduce(par.inclusive_scan(par.transform(abs, x), np.add), np.add).shape == ()
    for keyword, value in {"out": np.empty(1), "offsets": np.arange(2), "num_items": 0, "stream": 0}.items():
        with pytest.raises(TypeError, match=f"reduce does not support {keyword}= on Dask"):
            par.reduce(x, np.add, **{keyword: value})
    for call, message in [
        (lambda: par.argmax(x), "argmax does not take Dask arrays"),
        (lambda: par.select(x, lambda v: v > 0), "does not take Dask arrays"),
        (lambda: par.reduce(par.ReverseIterator(x), np.add), "x holds a ReverseIterator"),
        (lambda: par.reduce_into(x, plain, np.add, None), "d_in is a Dask array"),
        (lambda: par.transform(lambda v: x[0], plain), "`x` is a Dask array"),
        (lambda: par.transform(abs, plain, out=x), "out="),
        (lambda: par.reduce(dask.delayed(fail)(0), np.add), "x "),
    ]:
        with pytest.raises(TypeError, match=message):
            call()


@pytest.mark.parametrize("module", ["pickle", "cloudpickle"])
def test_plans_and_iterators_pickle(on, module):
    dumps, factor = pytest.importorskip(module).dumps, 3
    f = lift if module == "pickle" else lambda v: (factor, v)
    x = on(np.arange(5))
    items = par.TransformIterator(par.PermutationIterator(par.ReverseIterator(x), par.ShuffleIterator(5)), f)
    out = on.empty(1, np.int64), on.empty(1, np.int64)
    plan, copy = pickle.loads(dumps((par.reduce_into(items, out, then, None), items)))
    on.run(plan, copy, out, None, None)
    assert_equal(tuple(part[0] for part in out), host(par.reduce(items, then)))


@pytest.fixture
def client():
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "processes": True, "threads_per_worker": 1}
    # Even without a dashboard the scheduler serves HTTP, on every interface unless it is told otherwise.
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, **options) as cluster, distributed.Client(cluster) as client:
        yield client


def test_cluster_survives_a_killed_worker(on, client, tmp_path):
    import distributed

    # Lambdas and local functions travel by value, so the workers need not import this file.
    op, map_ = (lambda f, g: (f[0] * g[0], f[1] * g[0] + g[1])), (lambda v: (2 * v + 1, v))
    waiting, killed = tmp_path / "waiting", tmp_path / "killed"

    def hold_the_middle(block, block_id=None):
        if block_id == (8,) and not killed.exists():
            (draft := tmp_path / "draft").write_text(str(os.getpid()))
            draft.rename(waiting)
            time.sleep(120)
        return block

    x = on(np.arange(16_000))
    chunks = lazy(x, 1000)
    chunks = chunks.map_blocks(hold_the_middle, meta=chunks._meta)
    futures = client.compute([par.reduce(chunks, op, map=map_)[1], par.inclusive_scan(chunks, op, map=map_)[1]])
    while not waiting.exists():
        with pytest.raises(TimeoutError):
            distributed.wait(futures, timeout=0.2, return_when="FIRST_COMPLETED")
    victim = int(waiting.read_text())
    assert victim in [worker.pid for worker in client.cluster.workers.values()]
    killed.touch()
    os.kill(victim, signal.SIGKILL)
    expected = host(par.inclusive_scan(x, op, map=map_)[1])
    assert_equal(futures[0].result(200), expected[-1])
    assert_equal(futures[1].result(200), expected)


@pytest.mark.parametrize("reverse", [False, True])
def test_a_running_sum_never_falls_between_chunks(on, rng, reverse):
    x = np.float32(np.exp(rng.normal(size=(3000, 2)) * 4) * (rng.random((3000, 2)) < 0.3))
    chunks, forward = ((0, *[100] * 13, 0, *[50] * 34), 2), slice(None, None, -1 if reverse else 1)
    inclusive, exclusive = (
        host(scan(lazy(on(x), chunks), np.add, 0.1, reverse, axis=0).compute())[forward]
        for scan in (par.inclusive_scan, par.exclusive_scan)
    )
    np.testing.assert_allclose(inclusive, x[forward].cumsum(0, dtype=float) + 0.1, 1e-6)
    steps = np.diff(inclusive, axis=0)
    assert (steps >= 0).all() and not steps[x[forward][1:] == 0].any()
    assert_equal(exclusive[1:], inclusive[:-1], np.float32)


@pytest.mark.parametrize("op", [np.add, np.multiply])
def test_float_builtins_take_every_keyword(on, rng, op):
    x, starts = on(2.0 ** rng.integers(-2, 3, (6, 7))), on(np.arange(1.0, 8))
    for algorithm in (par.reduce, par.inclusive_scan, par.exclusive_scan):
        compare(algorithm, x, GRID, op, dtype=np.float32, map=lambda v: v * 2)
        compare(algorithm, x, GRID, op, starts, axis=0, finish=lambda total: (total, -total))
        compare(algorithm, x, GRID, op, (2, 0.5), axis=1, map=lambda v: Affine(v > 1, v))


def test_no_part_of_a_product_overflows(on):
    x = lazy(on([0] + [30] * 4999, np.float32), 1000)
    assert_equal((par.reduce(x, np.multiply).compute(), par.inclusive_scan(x, np.multiply).compute()), (0, [0] * 5000))


def test_labels(on, line, rng):
    labels, mask = on(rng.integers(-1, 5, len(line))), line % 3 > 0
    x, own = lazy(line, (UNEVEN,)), lazy(labels, 7)
    assert_same(par.reduce(x, np.add, labels=own), par.reduce(line, np.add, labels=labels))
    options = {"map": lift, "num_segments": 7, "init": (1, on(np.arange(7)))}
    expected = par.reduce(line, then, labels=labels, where=mask, **options)
    assert_same(par.reduce(x, then, labels=own, where=x % 3 > 0, **options), expected)
    halves = on(np.float32([2**100, 2**100, 3, 2.0**-100, 2.0**-100]))
    compare(par.reduce, halves, 2, np.multiply, labels=on([0, 0, 1, 0, 0]))
    for axis, rows in enumerate(([1, 0, 1, -1, 3, 0], [2, 2, 0, 0, 2, 1, 1])):
        compare(par.reduce, on(rng.integers(0, 99, (6, 7))), GRID, max, labels=on(rows), axis=axis)
    with pytest.raises(ValueError, match="one for each"):
        par.reduce(x, np.add, labels=own[1:], num_segments=5)


def test_unique_and_isin(on, line, rng):
    floats = on(np.where(host(line) % 7, host(line) % 5, np.nan))
    grid = on(rng.integers(0, 9, (6, 7)))
    for x, chunks in [(floats, (UNEVEN,)), (grid, GRID)]:
        found, expected = par.unique(lazy(x, chunks), True, True, True), par.unique(x, True, True, True)
        assert_equal(da.compute(*found), tuple(map(host, expected)))
    pairs = par.unique((lazy(line % 2, 4), lazy(line % 3, 9)))
    assert_equal(da.compute(*pairs), tuple(map(host, par.unique((line % 2, line % 3)))))
    plain = line % 2, line % 3
    keys = tuple(lazy(part, (UNEVEN,)) for part in plain)
    assert_same(par.unique(keys, return_inverse=True)[1], par.unique(plain, return_inverse=True)[1])
    assert_same(par.isin(keys, tuple(part[:7] for part in keys)), par.isin(plain, tuple(part[:7] for part in plain)))
    complexes = on([1, complex(np.nan, 0), complex(np.nan, 1), 2])
    assert_same(par.unique(lazy(complexes, 2), return_inverse=True)[1], on([0, 2, 2, 1]))
    compare(par.isin, grid, GRID, [1, 4])
    assert_same(par.isin(lazy(grid, GRID), lazy(line, (UNEVEN,)), invert=True), par.isin(grid, line, invert=True))


def test_a_histogram_of_records():
    compare(par.histogram, np.array([(0, 1), (1, 0), (1, 0)], "f8, i4"), 2, 2)


def test_histograms_with_weights_and_axes(on, line):
    x, edges = lazy(line, (UNEVEN,)), on([0, 2, 7])
    assert_same(
        par.histogram(x, 4, weights=x / 2, where=x > 9), par.histogram(line, 4, weights=line / 2, where=line > 9)
    )
    assert_same(par.histogram((x, x % 7), (3, lazy(edges, 2))), par.histogram((line, line % 7), (3, edges)))
