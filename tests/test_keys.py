"""unique of long inputs, isin and join."""

import pickle

import numpy as np
import pytest
from conftest import assert_equal

import cuda.parallel as par

KEYS = {
    "all equal": lambda rng, n: np.full(n, -5),
    "few": lambda rng, n: rng.integers(-(2**63), 2**63, 1000)[rng.integers(0, 1000, n)],
    "many": lambda rng, n: rng.integers(0, 30_000, n) * 977,
    "zipf": lambda rng, n: rng.zipf(1.6, n),
    "high bits": lambda rng, n: rng.integers(0, 4000, n) << 50,
    "all differ": lambda rng, n: rng.permutation(n) * 7,
    "random": lambda rng, n: rng.integers(-(2**63), 2**63, n),
}


def joined(left, right, how="inner"):
    order = np.argsort(right, kind="stable")
    low, high = (np.searchsorted(right[order], left, side) for side in ("left", "right"))
    matches = np.where(left == left, high - low, 0)
    counts = np.maximum(matches, how == "left")
    lefts = np.repeat(np.arange(len(left)), counts)
    places = low[lefts] + np.arange(len(lefts)) - np.repeat(np.cumsum(counts) - counts, counts)
    return lefts, np.where(matches[lefts] > 0, np.append(order, -1)[places], -1)


@pytest.mark.parametrize("wanted", [(False, False, True), (True, True, False)])
def test_unique_of_any_spread(on, rng, wanted):
    for keys in KEYS.values():
        x = keys(rng, 600_001)
        assert_equal(par.unique(on(x), *wanted), np.unique(x, *wanted))


def test_the_inverse_of_many_distinct_keys(on, rng):
    x = rng.permutation(5_000_000)
    assert_equal(par.unique(on(x // 2), return_inverse=True), (np.arange(2_500_000), x // 2))


def test_unique_of_long_floats_tuples_and_in_place(on, rng):
    floats = rng.choice([-0.0, 0.0, np.nan, -np.nan, 1.5, -np.inf], 300_000)
    floats[0] = -0.0
    values, firsts = par.unique(on(floats), True)
    assert_equal((values, firsts), np.unique(floats, True))
    assert np.signbit(float(values[1]))
    a, b = rng.integers(0, 30, (2, 300_000))
    (first, second), inverse = par.unique((on(a), on(b)), return_inverse=True)
    assert_equal((first * 30 + second, inverse), np.unique(a * 30 + b, return_inverse=True))
    assert_equal(par.unique(on(4), True, True), ([4], [0], 0))
    for items in (a, rng.permutation(300_000)):
        x = on(items)
        assert_equal(par.unique(x, out=x), np.unique(items))


def test_isin(on, rng):
    for keys in KEYS.values():
        x = keys(rng, 100_000)
        for values in (x[:0], x[:1], np.append(x[::3], x[::5] + 1)):
            assert_equal(par.isin(on(x.reshape(100, -1)), on(values)), np.isin(x, values).reshape(100, -1), bool)
    assert_equal(par.isin(on([np.nan, -0.0, 2.5, 3]), [np.nan, 0, 3], invert=True), [True, False, True, False])
    assert_equal(par.isin(on([2**64 - 1, 5], np.uint64), on([-1, 5], np.int8)), [False, True])
    assert_equal(par.isin((on([1, 1, 2]), on([5, 6, 5])), {(1, 5), (2, 6)}), [True, False, False])
    assert_equal(par.isin((on([2**60 + 1, 2**60]), on([0.5, 0.5])), [(2**60 + 1, 0.5)]), [True, False])
    assert_equal(par.isin(on([2**63 + 1, 2**63, 5], np.uint64), (2**63 + 1, 5)), [True, False, True])
    assert_equal(par.isin((on([1]), on([2])), set()), [False])
    assert_equal(par.isin(on([1.0, 2]), on(np.full(300_000, np.nan))), [False, False])


@pytest.mark.parametrize("how", ["inner", "left"])
def test_join(on, rng, how):
    for name, keys in KEYS.items():
        x = keys(rng, 300 if name in ("all equal", "zipf") else 30_000)
        for left, right in [(x[100:], x[:-100]), (x, np.unique(x[::2])), (x[:0], x), (x, x[:0])]:
            assert_equal(par.join(on(left), on(right), how), joined(left, right, how), np.int64)


def test_join_of_tuples_and_nan(on):
    left, right = (on([1, 1, 2, 2]), on([0.0, np.nan, 4, 5])), (on([2, 1, 1, 2]), on([4, np.nan, -0.0, 4]))
    assert_equal(par.join(left, right, "left"), ([0, 1, 2, 2, 3], [2, -1, 0, 3, -1]))


def test_a_join_that_cannot_be_held(on):
    keys = on(np.zeros(2_000_000, int))
    with pytest.raises(MemoryError, match="4000000000000 pairs"):
        par.join(keys, keys)
    with pytest.raises(ValueError, match="how is 'outer'"):
        par.join(keys, keys, "outer")


def test_a_join_as_a_plan(on):
    left, room, count = on([3, 1, 3, 8]), on(np.full((2, 8), 99)), on.empty(1, int)
    plan = pickle.loads(pickle.dumps(par.join_into(left, left, room[0], room[1], count)))
    on.run(plan, left, left, room[0, :6], room[1, :6], count)
    assert_equal((count, room), ([6], [[0, 0, 1, 2, 2, 3, 99, 99], [0, 2, 1, 0, 2, 3, 99, 99]]))
    on.run(
        par.join_into(left, left, room[0], par.DiscardIterator(), count),
        left,
        left,
        room[0],
        par.DiscardIterator(),
        count,
    )
    with pytest.raises(OverflowError, match="does not fit"):
        par.join(left, left[:1], "left", out=tuple(on.empty(4, np.uint32) for _ in range(2)))
        par.synchronize()
    for right, needed in [(left, 6), (left[:2], 3)]:
        room[:] = 99
        with pytest.raises(ValueError, match="too short"):
            on.run(plan, left, right, room[0, :2], room[1, :2], count)
            par.synchronize()
        assert_equal((count, room[:, 2:]), ([needed], np.full((2, 6), 99)))


def test_keys_that_count_themselves(on):
    calls = on([0])

    def counted(key):
        par.atomic_add(calls, 0, 1)
        return key

    keys = par.TransformIterator(on(np.arange(300_000) % 3), counted)
    assert_equal((par.unique(keys), calls), ([0, 1, 2], [300_000]))
    assert_equal((par.argmax(on(np.arange(3)), labels=keys[:3], num_segments=3), calls), ([0, 1, 2], [300_003]))
    for call in (lambda: par.join(keys, on([1, 1])), lambda: par.group(keys)):
        with pytest.raises(TypeError, match="exactly once"):
            call()
