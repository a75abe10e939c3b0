import numpy as np
import pytest
from conftest import assert_equal

import cuda.parallel as par


@pytest.mark.parametrize(("source", "result"), [("uint8", "float64"), ("float64", "int8"), ("int16", "int16")])
def test_lengths_and_alignments(on, rng, source, result):
    items = rng.integers(0, 100, 400_010).astype(source)
    x = on(items)
    for n in (0, 1, 5, 1024, 4096, 4097, 400_001):
        for skip_in, skip_out in ((0, 0), (1, 0), (0, 1), (3, 2)):
            out, expected = on(np.full(n + 8, 111, result)), np.full(n + 8, 111, result)
            par.transform(lambda x: int(x) + 1, x[skip_in : skip_in + n], out=out[skip_out : skip_out + n])
            expected[skip_out : skip_out + n] = items[skip_in : skip_in + n] + 1
            assert_equal(out, expected)


def test_broadcasting(on, rng):
    a, b, c = rng.integers(0, 9, (30, 1, 50)), rng.integers(0, 9, (40, 1)), rng.integers(0, 9, (50, 40, 30))
    assert_equal(par.transform(lambda a, b, c, k: a * b + c * k, on(a), on(b), on(c).T, 2), a * b + c.T * 2)
    assert_equal(par.transform(np.negative, on([1, 2]), out=on.empty((3, 2), np.int64)), [[-1, -2]] * 3)
    assert_equal(par.transform(abs, on(-3)), 3)


def test_strided_outputs_leave_the_gaps(on):
    buffer = on(np.zeros((3000, 3), np.int32))
    par.transform(lambda x: (x, -x), on(np.arange(3000)), out=(buffer[:, 0], buffer[:, 2]))
    assert_equal(buffer, np.arange(3000)[:, None] * [1, 0, -1])
    par.transform(lambda x: (x, x, x), on(np.arange(3000)), out=buffer)
    assert_equal(buffer, np.arange(3000)[:, None] * [1, 1, 1])


def test_in_place_and_overlap(on):
    items = np.arange(100_000).reshape(-1, 2)
    x = on(items)
    assert par.transform(lambda a, b: a + b, x, x, out=x) is x
    par.transform(lambda a: a + 1, x[:, 0], out=x[:, 1])
    expected = items[:, :1] * 2 + [0, 1]
    assert_equal(x, expected)
    xp = getattr(on, "cupy", np)
    for source, out in [
        (x[1:], x[:-1]),
        (x[::-1], x),
        (x[0], x),
        (par.ReverseIterator(x), x),
        (par.PermutationIterator(x[:, 0], on(np.arange(50_000))), x[:, 0]),
        (x[:2], xp.lib.stride_tricks.as_strided(on([0, 0]), (2, 2), (0, 8))),
    ]:
        with pytest.raises(ValueError, match="overlap"):
            par.transform(abs, source, out=out)
    with pytest.raises(ValueError, match="out overlaps the captured `x`"):
        par.transform(lambda a: a + x[0, 0], x, out=x)
    assert_equal(x, expected)


def test_two_phase(on):
    x, y, out = on([1, 2, 3]), on([10, 20, 30], np.int8), on([0, 0, 0, 0])
    on.run(par.transform_into(x, y, out, lambda a, b: a + b), x, y, out, 2)
    assert_equal(out, [11, 22, 0, 0])
    assert_equal(par.transform(abs, x, num_items=2), [1, 2])


def test_refusals(on):
    with pytest.raises(ValueError, match=r"out has shape \(2,\)"):
        par.transform(abs, on([1, 2, 3]), out=on([0, 0]))
    with pytest.raises(TypeError, match="cannot hold float64"):
        par.transform(lambda x: x / 2, on([1]), out=on([0]))
    with pytest.raises(TypeError, match="at least one input"):
        par.transform(abs)


def test_repeated_calls_on_other_lengths(on):
    x = on(np.arange(100))
    for n in (10, 50, 3):
        assert_equal(par.transform(np.add, x[:n], x[50 : 50 + n]), 2 * np.arange(n) + 50)
    assert_equal(par.transform(np.add, x[:3], x[5:6]), [5, 6, 7])
    par.transform(abs, x[:10], out=x[20:30])
    with pytest.raises(ValueError, match="overlaps"):
        par.transform(abs, x[:21], out=x[20:41])
    with pytest.raises(ValueError, match="out has shape"):
        par.transform(abs, x[:10], out=x[20:29])
