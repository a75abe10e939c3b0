import pickle

import numpy as np
import pytest
from conftest import assert_close, assert_equal, host

import cuda.parallel as par


def items(on, iterator, n, dtype=np.int64):
    return par.transform(lambda x: x, iterator, out=on.empty(n, dtype))


def test_counting_and_constant(on):
    assert_equal(items(on, par.CountingIterator(5, -2), 5000), 5 - 2 * np.arange(5000))
    assert_close(items(on, par.CountingIterator(0.5, 0.1), 9, np.float64), 0.5 + 0.1 * np.arange(9))
    assert_equal(
        par.transform(lambda _, i: i, on([[0, 0], [0, 0]]), par.CountingIterator(np.int8(1))), [[1, 2], [3, 4]], np.int8
    )
    out = on.empty((), np.int64)
    assert_equal(par.reduce(par.ConstantIterator(1), np.add, num_items=2**32 + 5, out=out), 2**32 + 5)
    assert_equal(
        par.transform(lambda x, c: x * c[0] + c[1], on([2], np.float32), par.ConstantIterator((0.5, 1))),
        [2],
        np.float32,
    )


def test_no_array_at_all():
    assert_equal(par.reduce(par.CountingIterator(1), np.add, num_items=100), 5050)
    with pytest.raises(ValueError, match="x is endless, so num_items is needed"):
        par.reduce(par.CountingIterator(1), np.add)


def test_state_inside_an_iterator(on):
    w = on([2, 3, 5])
    assert_equal(par.reduce(par.TransformIterator(par.CountingIterator(0), lambda i: w[i]), np.add, num_items=3), 10)


def test_zip_without_a_common_alignment(on, rng):
    x, small = rng.integers(0, 9, 100_003).astype(np.float32), rng.integers(0, 9, 100_003).astype(np.uint8)
    d_x, d_small = on(x), on(small)
    zipped = par.ZipIterator(d_x[1:], d_x[:-1], d_small[:0:-1])
    assert_equal(par.reduce(zipped, np.add, map=lambda t: t[0] * t[1] + t[2]), (x[1:] * x[:-1] + small[:0:-1]).sum())


def test_zip_broadcasts(on):
    assert_equal(par.reduce((on([[1], [2]]), on([1, 10, 100])), np.add, map=lambda t: t[0] * t[1]), 333)
    with pytest.raises(ValueError, match=r"do not broadcast: \(2,\), \(3,\)"):
        par.reduce((on([1, 2]), on([1, 2, 3])), np.add)


def test_permutation_and_reverse_in_and_out(on, rng):
    x, order = rng.integers(0, 1000, 10_001), rng.permutation(10_001).astype(np.uint16)
    assert_equal(items(on, par.PermutationIterator(on(x), on(order)), len(x)), x[order])
    nested = par.ReverseIterator(par.PermutationIterator(par.ReverseIterator(on(x)), on(order)))
    assert_equal(items(on, nested, len(x)), x[::-1][order][::-1])
    out = on.empty(len(x), np.int64)
    par.transform(lambda x: x, on(x), out=par.PermutationIterator(out, on(order)))
    assert_equal(host(out)[order], x)
    par.transform(lambda x: x, on(x), out=par.ReverseIterator(out))
    assert_equal(out, x[::-1])
    numbered = par.ReverseIterator((on(x), par.CountingIterator(0)))
    assert_equal(par.transform(lambda t: t, numbered), (x[::-1], np.arange(len(x))[::-1]))
    rows = par.PermutationIterator(par.SubarrayIterator(on([[1, 2], [3, 4]])), on([1, 1, 0]))
    assert_equal(par.reduce(rows, np.add), [7, 10])


@pytest.mark.parametrize("index", [-1, 3])
def test_permutation_outside_the_array(on, index):
    guarded = on([1, 2, 3, 4, 5])
    permuted = par.PermutationIterator(guarded[1:4], on([index]))
    for call in (lambda: par.reduce(permuted, np.add), lambda: par.transform(abs, on([0]), out=permuted)):
        with pytest.raises(IndexError, match="outside the permuted array"):
            call()
            par.synchronize()
    assert_equal(guarded, [1, 2, 3, 4, 5])


def test_shuffle(on):
    for n in (0, 1, 2, 5, 1000, 4097):
        assert_equal(np.sort(host(items(on, par.ShuffleIterator(n, 3), n))), np.arange(n))
    first, second = (host(items(on, par.ShuffleIterator(5000, seed), 5000)) for seed in (1, 2))
    assert_equal(first, par.transform(lambda i: i, par.ShuffleIterator(5000, 1), out=np.empty(5000, int)))
    assert np.abs(np.corrcoef([first, second, np.arange(5000), np.roll(first, 1)]) - np.eye(4)).max() < 0.06


@pytest.mark.parametrize("modifier", ["stream", "global", "readonly", "volatile"])
def test_cache_hints(on, modifier):
    assert_equal(par.reduce(par.CacheModifiedInputIterator(on(np.arange(9001)), modifier), np.add), 9000 * 9001 // 2)


def test_output_iterators(on):
    x, root, low = on([9.0, 16.0]), on.empty(1, np.float32), on.empty(1, np.float64)
    par.reduce((x, x, x), np.add, out=(par.TransformOutputIterator(root, np.sqrt), par.DiscardIterator(), low))
    assert_equal((root, low), ([5], [25]))
    assert_equal(par.reduce(x, np.add, finish=lambda s: (s / 2, s > 0)), (12.5, True))
    with pytest.raises(TypeError, match="cannot be read"):
        par.reduce(par.TransformOutputIterator(x, abs), np.add)
    with pytest.raises(TypeError, match="cannot be written"):
        par.reduce(x, np.add, out=par.TransformIterator(low, abs))


def test_nesting(on):
    iterator = on([1, 2])
    for _ in range(32):
        iterator = par.TransformIterator(iterator, lambda x: x + 1)
    assert_equal(par.reduce(iterator, np.add), 67)
    with pytest.raises(ValueError, match="nest at most 32"):
        par.ReverseIterator(iterator)


def test_repr_and_length(on):
    x = on(np.zeros((4, 3), np.float32))
    iterator = par.TransformIterator(par.ZipIterator(par.SubarrayIterator(x), par.CountingIterator(0)), np.sum)
    assert (
        repr(iterator)
        == "TransformIterator(ZipIterator(SubarrayIterator(float32[4, 3], 1), CountingIterator(0, 1)), sum)"
    )
    assert (len(iterator), iterator.shape, par.ReverseIterator(x).shape) == (4, (4,), (4, 3))
    with pytest.raises(TypeError, match="no length"):
        len(par.CountingIterator(0))


def square(x):
    return np.abs(x) * x


def test_plans_and_iterators_pickle(on):
    squares, out = par.TransformIterator(on([1, 2, 3]), square), on.empty(1, np.int64)
    plan, squares = pickle.loads(pickle.dumps((par.reduce_into(squares, out, np.add, 0), squares)))
    on.run(plan, squares, out, None, 1)
    assert_equal(out, [15])


def test_constant_iterator_of_an_array(on):
    assert_equal(par.transform(np.add, on([1, 2]), par.ConstantIterator(on(5))), [6, 7])
    with pytest.raises(TypeError, match="must be a number"):
        par.reduce(par.ConstantIterator(on([1, 2, 3])), np.add, num_items=2)


def test_slices_follow_lists(on, rng):
    items, order = rng.integers(0, 99, 40), rng.permutation(40)
    x = on(items)
    cases = [
        (
            par.TransformIterator((x, par.CountingIterator(), on([100])), lambda t: t[0] * t[2] + t[1]),
            items * 100 + np.arange(40),
        ),
        (par.ReverseIterator(x[::2])[3:], items[::2][::-1][3:]),
        (par.PermutationIterator(x, on(order)), items[order]),
        (par.ReverseIterator(par.CountingIterator(5, 2)[2:30]), np.arange(9, 65, 2)[::-1]),
    ]
    for iterator, expected in cases:
        for part in (slice(3, 11), slice(7, None), slice(None, -4), slice(-5, 99), slice(9, 2), slice(4, 5)):
            out = on.empty(len(expected[part]), int)
            assert iterator[part].shape == out.shape
            assert_equal(par.transform(abs, iterator[part], out=out), expected[part])
    assert_equal(par.transform(np.add, par.ReverseIterator(x)[4:5], x[:3]), items[-5] + items[:3])
    assert_equal(par.transform(np.add, par.CountingIterator(1, 3)[10:][2:], x[:3]), np.add(items[:3], [37, 40, 43]))
    out = on(np.zeros(6, int))
    par.inclusive_scan(x[:3], np.add, out=par.ReverseIterator(out)[1:4])
    assert_equal(out, [0, 0, *items[:3].cumsum()[::-1], 0])


def test_slices_that_are_refused(on):
    for index in (3, slice(0, 9, 2), slice(0.5, 2)):
        with pytest.raises(TypeError, match="slice"):
            par.CountingIterator()[index]
    with pytest.raises(ValueError, match="expected bounds from 0"):
        par.reduce(par.CountingIterator()[:-1], np.add)
    with pytest.raises(ValueError, match="expected one axis"):
        par.reduce(par.ReverseIterator(on(np.ones((2, 2))))[1:], np.add)
