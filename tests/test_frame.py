"""What every algorithm gets from its declaration: any length without new checks, a plan, and a shape query."""

import pickle

import numpy as np
import pytest
from conftest import assert_equal, host

import cuda.parallel as par
from cuda.parallel._core.extents import Trace, apply
from cuda.parallel._runtime.declaration import ALGORITHMS, Algorithm


def is_even(item):
    return item % 2 == 0


FLAT = {
    "transform": lambda x: par.transform(np.add, x, x),
    "select": lambda x: par.select(x, is_even),
    "partition": lambda x: par.partition(x, is_even),
    "scan_by_key": lambda x: par.scan_by_key(x, x, np.add),
    "reduce_by_key": lambda x: par.reduce_by_key(x, x, np.add),
    "unique_by_key": lambda x: par.unique_by_key(x, x),
    "run_length_encode": par.run_length_encode,
    "unique": lambda x: par.unique(x, True, True, True),
    "histogram": lambda x: par.histogram(x, 4, (0, 9)),
    "isin": lambda x: par.isin(x, x),
    "group": lambda x: par.group(x, 7),
}
GROUPED = {
    "reduce": lambda x, **groups: par.reduce(x, np.add, **groups),
    "argmin": par.argmin,
    "inclusive_scan": lambda x, **groups: par.inclusive_scan(x, np.add, reverse=True, **groups),
    "exclusive_scan": lambda x, **groups: par.exclusive_scan(x, np.add, **groups),
    "sort": lambda x, **groups: par.sort(x, descending=True, **groups),
    "argsort": par.argsort,
    "sort_by_key": lambda x, **groups: par.sort_by_key(x, x, **groups),
    "top_k": lambda x, **groups: par.top_k(x, 2, **groups),
}
FORMS = [(name, "flat") for name in FLAT | GROUPED]
FORMS += [(name, form) for name in GROUPED for form in ("strided", "axis 0", "axis 1", "offsets", "rows", "ranges")]
GROUPED["median"] = par.median
FORMS += [("reduce", "labels"), ("reduce", "window"), ("inclusive_scan", "labels"), ("median", "axis 1")]


def arguments_of(form, make, n):
    """`make` turns a NumPy array into the kind that is wanted."""
    items, offsets = np.arange(n * n).reshape(n, n) % 7, np.arange(0, n, 3)
    if form.startswith("axis"):
        return make(items[:, 2:]), {"axis": int(form[-1])}
    if form == "strided":
        return make(items, (slice(None), 3)), {}
    groups = {"flat": {}, "ranges": {"offsets": (make(offsets[:-1]), make(offsets[1:] - 1))}}
    groups |= {"labels": {"labels": make(items[:, 1]), "num_segments": n}, "window": {"window": n // 2}}
    return make(items if form == "rows" else items[:, 0]), groups.get(form, {"offsets": make(offsets)})


def leaves(result):
    return [leaf for part in result for leaf in leaves(part)] if isinstance(result, tuple) else [result]


@pytest.mark.parametrize(("name", "form"), FORMS)
def test_a_new_length_is_not_checked_again_and_specs_tell_the_results(on, monkeypatch, name, form):
    def call(make, n):
        x, groups = arguments_of(form, make, n)
        return leaves((FLAT | GROUPED)[name](x, **groups))

    def real(items, part=...):
        return on(items)[part]

    prepare, prepared = Algorithm.prepare, []
    call(real, 33)
    monkeypatch.setattr(Algorithm, "prepare", lambda *parts: prepared.append(parts[0]) or prepare(*parts))
    warm = [call(real, n) for n in range(34, 45)]
    assert not prepared
    ALGORITHMS[name].dispatcher.forget()
    assert_equal(tuple(warm[-1]), tuple(map(host, call(real, 44))))
    specs = call(lambda items, part=...: par.ArraySpec(items[part].shape, items.dtype), 44)
    for spec, result in zip(specs, warm[-1], strict=True):
        assert spec.dtype == result.dtype and spec.shape in (result.shape, (None,))
    assert any(None in spec.shape for spec in specs) == (
        name in FLAT and name not in ("transform", "scan_by_key", "histogram", "isin", "group")
    )


def test_a_new_shape_of_the_initial_value_is_not_checked_again(on, monkeypatch):
    par.reduce(on(np.ones((3, 5))), np.add, on(np.arange(5)), axis=0)
    monkeypatch.delattr(Algorithm, "prepare")
    assert_equal(par.reduce(on(np.ones((3, 6))), np.add, on(np.arange(6)), axis=0), np.arange(3, 9))


def test_a_trace_answers_as_its_function_would_or_not_at_all(rng):
    def sizes(shape, count):
        rows, columns = shape
        if count is not None and not 0 <= count <= rows * columns:
            return "refused"
        tiles = -(-rows // 4) if rows > columns else len(range(columns))
        return tiles, max(rows - 3, 0) * abs(2 - columns) % 5, apply(min, rows, 7 * columns), bool(count)

    cases = [(tuple(map(int, rng.integers(0, 9, 2))), [None, *range(-1, 30)][rng.integers(32)]) for _ in range(150)]
    answered = 0
    for case in cases:
        trace = Trace(case)
        fit = trace.function(sizes(*trace.lengths))
        assert fit(case) == sizes(*case)
        for other in (other for other in cases if (other[1] is None) == (case[1] is None)):
            assert fit(other) in (None, sizes(*other))
            answered += fit(other) is not None
    assert answered > 4 * len(cases)


def test_a_spec_is_checked_as_an_array_is():
    x = par.ArraySpec((2**40, 3), "float32")
    assert par.reduce(x, np.add, axis=0, map=lambda v: (v, 1)) == (par.ArraySpec(3, "f4"), par.ArraySpec(3, "i8"))
    assert par.histogram(x, 7) == par.histogram(x, np.arange(8)) == par.ArraySpec(7, int)
    with pytest.raises(ValueError, match="do not broadcast"):
        par.transform(np.add, x, np.ones(4))
    with pytest.raises(ValueError, match="no array has that shape"):
        par.ArraySpec((-1,), int)
    with pytest.raises(TypeError, match="unknown length"):
        par.sort(par.unique(x))
    assert par.sort(par.ArraySpec(5, [("a", "i4")])).dtype.names == ("a",)
    plan = par.reduce_into(x, x, np.add)
    with pytest.raises(TypeError, match="needs real arrays"):
        plan(None, x, par.ArraySpec(1, "f4"))


@pytest.mark.parametrize("dtype", ["int8", "int64", "float16", "float64", "complex64"])
@pytest.mark.parametrize("shape", [(0,), (1,), (40, 50), (300_000,)])
def test_unique_follows_numpy(on, rng, dtype, shape):
    items = rng.integers(-60, 60, shape).astype(dtype)
    if items.dtype.kind == "f":
        items.ravel()[::17] = np.nan
    wide = items.astype(np.promote_types(dtype, np.int16))  # NumPy's own sort of float16 may go wrong
    assert_equal(par.unique(on(items)), np.unique(wide), dtype)
    assert_equal(par.unique(on(items), return_counts=True), np.unique(wide, return_counts=True))
    assert_equal(par.unique(on(items), True, True, True), np.unique(wide, True, True, True))


def test_unique_of_tuples_in_place_and_of_an_iterator(on):
    (a, b), inverse = par.unique((on([2, 1, 2, 1]), on([0.5, 3, 0.5, 2])), return_inverse=True)
    assert_equal((a, b, inverse), ([1, 1, 2], [2, 3, 0.5], [2, 1, 2, 0]))
    x = on([4, 1, 4, 3])
    assert_equal(par.unique(x, out=x), [1, 3, 4])
    squares = par.TransformIterator(par.CountingIterator(-2), lambda v: v * v)
    assert_equal(par.unique(squares, num_items=6), [0, 1, 4, 9])
    with pytest.raises(ValueError, match="has shape"):
        par.unique(x, return_inverse=True, out=(x.copy(), x[:3].copy()))


def test_a_pipeline_as_a_plan(on, rng):
    items = rng.integers(0, 999, 50_000)
    x, out, count = on(items), tuple(on.empty(50_000, int) for _ in range(3)), on.empty(1, int)
    plan = pickle.loads(pickle.dumps(par.unique_into(x, out, count, return_inverse=True, return_counts=True)))
    temp = on.scratch(plan(None, x, out, count))
    for n in (50_000, 3000, 1):
        plan(temp, x, out, count, n)
        values, inverse, counts = np.unique(items[:n], return_inverse=True, return_counts=True)
        assert_equal(
            (count, out[0][: len(values)], out[1][:n], out[2][: len(values)]), ([len(values)], values, inverse, counts)
        )


def test_a_graph_follows_the_data_from_method_to_method(gpu, rng):
    n = 600_000
    x, keys, count, pairs = gpu.empty(n, int), gpu.empty(n, int), gpu.empty(2, int), gpu.empty((2, 2 * n), int)
    calls = [
        (par.unique_into(x, keys, count), (x, keys, count[:1])),
        (par.join_into(x, x, x, x, count), (x, x[:2], pairs[0], pairs[1], count[1:])),
    ]
    temp = gpu.scratch(max(plan(None, *arrays) for plan, arrays in calls))
    gpu.cupy.cuda.Device().synchronize()
    with gpu.cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        for plan, arrays in calls:
            plan(temp, *arrays)
        graph = stream.end_capture()
        for most in (10**9, 1, 30_000, 10**9, 50):
            x.set(items := rng.integers(0, most, n))
            graph.launch(stream)
            found = keys[: count[0].item()], pairs[:, : count[1].item()]
            assert_equal(found, (np.unique(items), np.array(np.nonzero(items[:, None] == items[:2]))))


def test_pipelines_in_a_graph(gpu, rng):
    n, cupy = 200_000, gpu.cupy
    x, out, count = gpu.empty(n, int), (gpu.empty(n, int), gpu.empty(n, int)), gpu.empty(1, int)
    bounds, scanned, sums = (gpu([90_000, 5]), gpu([n, 70_000])), gpu.empty(n, int), gpu.empty(2, int)
    calls = [
        (par.unique_into(x, out, count, return_inverse=True), (x, out, count), {}),
        (par.inclusive_scan_into(x, x, np.add, offsets=bounds), (x, scanned), {"offsets": bounds}),
        (par.reduce_into(x, x, np.add, offsets=bounds), (x, sums), {"offsets": bounds}),
    ]
    temp = gpu.scratch(max(plan(None, *arrays, **keywords) for plan, arrays, keywords in calls))
    for plan, arrays, keywords in calls:
        plan(temp, *arrays, **keywords)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        for plan, arrays, keywords in calls:
            plan(temp, *arrays, **keywords)
        graph = stream.end_capture()
        for most in (10, 5000, 10**9):
            x.set(items := rng.integers(0, most, n))
            graph.launch(stream)
            assert_equal((out[0][: count.item()], out[1]), np.unique(items, return_inverse=True))
            assert_equal(
                (scanned[90_000:], sums), (items[90_000:].cumsum(), [items[90_000:].sum(), items[5:70_000].sum()])
            )
