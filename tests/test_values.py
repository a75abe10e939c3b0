"""Compound items and 16-bit floats."""

import collections
import functools
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest
from conftest import assert_close, assert_equal, host

import cuda.parallel as par

Extent = collections.namedtuple("Extent", "low high")


def test_tuples(on, rng):
    x, y = rng.integers(0, 99, 100_001).astype(np.int8), rng.random(100_001)
    result = par.reduce((on(x), on(y)), lambda a, b: (a[0] + b[0], max(a[1], b[1])), (1, 0))
    assert_equal(result, (x.sum() + 1, y.max()))
    assert_equal(par.reduce(((on(x), on(y)), on(x)), np.minimum), ((x.min(), y.min()), x.min()))


def test_named_tuples(on):
    def widen(a, b):
        return Extent(min(a.low, b.low), high=max(a.high, b.high))

    result = par.reduce(on([3, 1, 4], np.float32), widen, Extent(2, 2), map=lambda x: (x, x))
    assert type(result) is Extent
    assert_equal(result, (1, 4), np.float32)


@pytest.mark.parametrize("align", [False, True])
@pytest.mark.parametrize("n", [1, 30_001])
def test_record_layout(on, align, n):
    dtype = np.dtype([("n", "i1"), ("w", "f8")], align=align)
    x = on([(1, 0.5), (2, 0.25)] * n, dtype)
    for op in (np.add, lambda a, b: (a.n + b["n"], a[1] + b.w)):
        assert host(par.reduce(x, op)).item() == (3 * n, 0.75 * n)
    out = on.empty(1, dtype)
    par.reduce(x[1:2], np.add, np.array([(1, 0.5)], dtype), out=out)
    assert host(out).item() == (3, 0.75)


def test_nested_records_with_subarrays_and_odd_names(on, rng):
    dtype = np.dtype([("a b\"'", "u2"), ("class", [("v", "f4", (2, 3)), ("flag", "?")])])
    x = np.zeros(5000, dtype)
    x["a b\"'"], x["class"]["v"], x["class"]["flag"][77] = 3, rng.integers(0, 9, (5000, 2, 3)), True

    def merge(a, b):
        p, q = a["class"], b["class"]
        return max(a["a b\"'"], b["a b\"'"]), (p.v + q.v, p.flag or q.flag)

    result = host(par.reduce(on(x), merge))
    assert result.dtype == dtype
    assert (result["a b\"'"], result["class"]["flag"]) == (3, True)
    assert_equal(result["class"]["v"], x["class"]["v"].sum(0))
    assert_equal(par.transform(lambda r: r["class"].v[1, 2], on(x)), x["class"]["v"][:, 1, 2])


def test_fields_outside_a_view_are_untouched(on):
    whole = on([(1, 2, 3)] * 3000, np.dtype([("a", "i4"), ("b", "i4"), ("c", "i4")]))
    outer = np.empty(3000, np.dtype({"names": ["a", "c"], "formats": ["i4", "i4"], "offsets": [0, 8], "itemsize": 12}))
    par.transform(lambda x: (x, x), on(np.full(3000, 9)), out=on.reinterpret(whole, outer))
    assert set(host(whole).tolist()) == {(9, 2, 9)}


def test_rows_of_a_plain_array(on, rng):
    points = rng.random((40_001, 3)).astype(np.float32)
    for x in (on(points), on(points.T.copy()).T, on(np.hstack([points, points]))[:, :3]):
        rows = par.SubarrayIterator(x)
        assert_equal(par.reduce(rows, np.maximum), points.max(0), np.float32)
        assert_equal(par.reduce(rows, np.minimum, 0, out=on.empty(3, np.float32)), [0, 0, 0])
        assert_close(
            par.transform(lambda p: p @ p + sum(p * 2) + p.max(), rows), (points**2 + 2 * points).sum(1) + points.max(1)
        )


@pytest.mark.parametrize(("size", "dtype", "n"), [(2, "int64", 70_001), (4, "float64", 5001)])
def test_product_of_matrices(on, rng, size, dtype, n):
    matrices = rng.integers(0, 9, (n, size, size)) * 2 + np.eye(size, dtype=int)
    if dtype == "float64":
        matrices = np.linalg.qr(rng.normal(size=(n, size, size)))[0]
    expected = functools.reduce(np.matmul, matrices[1:], matrices[0])
    items = par.SubarrayIterator(on(matrices[1:]), 2)
    assert_close(par.reduce(items, lambda a, b: a @ b, matrices[0]), expected, 0, 1e-9)


def test_matrices_returned_as_nested_tuples(on):
    def product(a, b):
        return (
            (a[0, 0] * b[0, 0] + a[0, 1] * b[1, 0], a[0, 0] * b[0, 1] + a[0, 1] * b[1, 1]),
            (a[1][0] * b[0][0] + a[1][1] * b[1][0], a[1][0] * b[0][1] + a[1][1] * b[1][1]),
        )

    assert_equal(par.reduce(par.SubarrayIterator(on([[[1, 1], [1, 0]]] * 10), 2), product), [[89, 55], [55, 34]])


def test_too_large_a_value_is_refused(on):
    with pytest.raises(ValueError, match="512 bytes"):
        par.reduce(par.SubarrayIterator(on(np.zeros((2, 9, 9))), 2), np.add)
    with pytest.raises(ValueError, match="the limit is 512"):
        par.reduce(par.SubarrayIterator(on(np.zeros((2, 200), np.uint8))), np.add)


def test_mismatched_structure_is_refused(on):
    x = on([1.0])
    with pytest.raises(TypeError, match="initial value"):
        par.reduce((x, x), np.add, (0, 0, 0))
    with pytest.raises(TypeError, match="does not match"):
        par.reduce((x, x), np.add, out=on([0.0]))
    with pytest.raises(TypeError, match="does not match"):
        par.reduce(on([(1, 2)], "i4,i4"), np.add, np.array([(0, 0)], [("f1", "i4"), ("f0", "i4")]))


def test_float16_sum_does_not_overflow(on):
    x = on([60000, 60000, -60000, -60000], np.float16)
    assert_equal(par.reduce(x, np.add), 0, np.float32)
    assert_equal(par.reduce(x, lambda a, b: a + b, dtype=np.float16), 0, np.float16)


@pytest.mark.filterwarnings("ignore:.*encountered in cast")
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_16_bit_floats_load_and_round(on, rng, dtype):
    every = np.arange(2**16, dtype=np.uint16).view(dtype)
    assert_equal(par.transform(lambda x: x, on(every)), every.astype(np.float32), np.float32)
    singles = rng.integers(0, 2**32, 50_000, dtype=np.uint32).view(np.float32)
    singles = np.concatenate([singles, (singles.view(np.uint32) & 0xFFFF8000).view(np.float32)])  # with ties
    result = host(par.transform(lambda x: x, on(singles), dtype=dtype))
    assert_equal(result.astype(np.float32), singles.astype(dtype).astype(np.float32))
    # Rounding through float32 first would land on the tie, and then go down.
    ulp = float(ml_dtypes.finfo(dtype).eps)
    assert float(host(par.transform(lambda x: x, on([1 + ulp / 2 + 1e-12]), dtype=dtype))[0]) == 1 + ulp


def test_slices_and_comparisons_of_subarrays(on, rng):
    x = rng.integers(0, 2, (50, 3, 3))
    items = par.SubarrayIterator(on(x), 2)
    assert_equal(par.transform(lambda m: (m[:, 0], m[:2, 1:], m.T[1]), items), (x[:, :, 0], x[:, :2, 1:], x[:, :, 1]))
    assert_equal(
        par.transform(lambda m: (m[0] == m[1]).all() or not any(m[2]), items),
        (x[:, 0] == x[:, 1]).all(1) | ~x[:, 2].any(1),
    )


def test_subarrays_meet_captured_arrays(on, rng):
    points, centre, rotation = rng.random((9, 3)), rng.random(3), rng.random((3, 3))
    c, r, rows = on(centre), on(rotation), par.SubarrayIterator(on(points))
    assert_close(par.transform(lambda p: r @ (p - c), rows), (points - centre) @ rotation.T)
    c = on([1.0, 2])
    with pytest.raises(ValueError, match=r"must have shape \(3,\)"):
        par.transform(lambda p: p - c, rows)
        par.synchronize()


def test_special_method_of_a_named_tuple_is_refused(on):
    class Ranked(NamedTuple):
        label: int
        rank: int

        def __lt__(self, other):
            return self.rank < other.rank

    x = on([1, 2]), on([9, 8])
    with pytest.raises(par.CompileError, match=r"Ranked\.__lt__ is not compiled"):
        par.transform(lambda a, b: Ranked(a, b) < Ranked(b, a), *x)
    assert_equal(par.transform(lambda a, b: Ranked(a, b).rank, *x), [9, 8])
