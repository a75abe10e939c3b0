"""Integers against Python's own, and float32 staying float32."""

import math
import operator
import random
import re

import ml_dtypes
import numpy as np
import pytest
from conftest import assert_close, assert_equal, host

import cuda.parallel as par

INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
LITERALS = [0, 1, 2, 3, 7, 255, -1, -2, -300, 2**31, 2**32 - 1, -(2**40), 2**62, 2**63, 2**64 - 1, 6364136223846793005]
FORMS = [
    *(f"({{}} {symbol} {{}})" for symbol in "+ - * + - * // % & | ^ < <= == != >".split()),
    *("({} << ({} & 15))", "({} >> ({} & 63))", "({} ** 2)", "({} ** ({} & 3))", "(-{})", "(~({} + 0))", "abs({})"),
    *("int({})", "min({}, {})", "max({}, {})", "({} if {} > {} else {})", "np.clip({}, -5, 300)", "({} % 2**64)"),
]
K, BIG = 3, 2**63 + 11


def random_expression(choose, leaves, forms, depth):
    """Returns its source, and that of all its steps."""
    if depth == 0 or choose.random() < 0.15:
        return choose.choice(leaves), []
    form = choose.choice(forms)
    parts = [random_expression(choose, leaves, forms, depth - 1) for _ in range(form.count("{}"))]
    source = form.format(*(part for part, _ in parts))
    return source, [source, *(step for _, steps in parts for step in steps)]


def compile_all(parameters, sources):
    return eval(f"lambda {parameters}: ({', '.join(sources)},)", {"np": np, "math": math, "K": K, "BIG": BIG})


class Exact:
    clip = staticmethod(lambda x, low, high: min(max(x, low), high))


def python_value(source, row):
    try:
        return int(eval(source, {"np": Exact, "K": K, "BIG": BIG}, dict(zip("abc", row, strict=True))))
    except ZeroDivisionError:
        return None


def evaluate(steps, arrays, may_wrap):
    """Leaves out those that are refused for a good reason."""
    try:
        results = par.transform(compile_all("a, b, c", steps), *arrays)
        par.synchronize()
        return dict(zip(steps, host(results), strict=True))
    except (OverflowError, par.CompileError) as error:
        if len(steps) > 1:
            half = len(steps) // 2
            return evaluate(steps[:half], arrays, may_wrap) | evaluate(steps[half:], arrays, may_wrap)
        assert "does not fit in 64 bits" in str(error) or ("meets a uint64" in str(error) and may_wrap(steps[0]))
        return {}


@pytest.mark.parametrize("seed", range(8))
def test_integer_expressions_are_exact_while_their_steps_fit(on, seed):
    choose = random.Random(seed)
    dtypes = [INTEGERS[seed % 8], *choose.choices(INTEGERS + INTEGERS[-3:], k=2)]
    leaves = [*"abcabcabcabc", "K", "BIG", *(f"({literal})" for literal in choose.sample(LITERALS, 4))]
    steps = [*dict.fromkeys(step for _ in range(30) for step in random_expression(choose, leaves, FORMS, 3)[1][::-1])][
        :60
    ]
    columns = []
    for limits in map(np.iinfo, dtypes):
        pool = [limits.min, limits.max, limits.max // 2 + 1, *range(max(limits.min, -9), 10)]
        columns.append([choose.choice([*pool, choose.randint(limits.min, limits.max) >> 7]) for _ in range(100)])

    def may_wrap(step):
        return any(
            re.search(rf"\b{name}\b", step) for name, dtype in zip("abc", dtypes, strict=True) if dtype == "uint64"
        )

    def fits(step, value):
        is_unsigned = step in results and results[step].dtype == np.uint64
        return value is not None and (0 if is_unsigned and may_wrap(step) else -(2**63)) <= value < 2 ** (
            63 + is_unsigned
        )

    results, checked = evaluate(steps, [*map(on, columns, dtypes)], may_wrap), 0
    for i, row in enumerate(zip(*columns, strict=True)):
        values = {step: python_value(step, row) for step in steps}
        unfit = [step for step in steps if not fits(step, values[step])]
        for step in results:
            if not any(part in step for part in unfit):
                assert int(results[step][i]) == values[step], (step, row, dtypes)
                checked += 1
    assert checked > 2000


@pytest.mark.parametrize("seed", range(3))
def test_uint64_wraps_as_in_numpy(on, rng, seed):
    forms = [*(f"({{}} {symbol} {{}})" for symbol in "+-*^|&"), "({} * 6364136223846793005)", "({} * BIG + K)", "(~{})"]
    forms += ["({} << 13)", "({} >> 31)", "({} % 1000003)", "({} // K)", "({} ** 3)", "(-{})", "(1 << ({} & 63))"]
    choose = random.Random(seed)
    f = compile_all("a, b", [random_expression(choose, "ab", forms, 4)[0] for _ in range(12)])
    a, b = rng.integers(0, 2**64, (2, 300), np.uint64)
    assert_equal(par.transform(f, on(a), on(b)), f(a, b), np.uint64)


@pytest.mark.parametrize("seed", range(3))
def test_no_integer_or_python_number_widens_float32(on, rng, seed):
    choose = random.Random(seed)
    plain = ["({} + {})", "({} * {})", "({} / (1 + {}))", "max({}, {})", "np.minimum({}, {})", "math.sqrt({})"]
    plain += [
        "({} if d else {})",
        "np.where(d, {}, {})",
        "math.log1p({})",
        "math.hypot({}, {})",
        "({} ** 2)",
        "abs({})",
    ]
    others = [
        "n",
        "u",
        "(1 - d)",
        "d * 1",
        "0.99",
        "K",
        "float(n)",
        "math.pi",
        "float('0.5')",
        "round(v)",
        "len((v, v))",
    ]
    sources = []
    for form in choose.choices([form for form in plain if form.count("{}") == 2], k=20):
        parts = [random_expression(choose, ["v"], plain, 1)[0], random_expression(choose, others, plain, 2)[0]]
        sources.append(form.format(*choose.sample(parts, 2)))
    f = compile_all("v, n, u, d", sources)
    columns = (
        np.float32(rng.random(50) * 3),
        rng.integers(0, 9, 50),
        np.uint64(rng.integers(0, 9, 50)),
        rng.random(50) < 0.5,
    )
    expected = np.array([f(*row) for row in zip(*(column.tolist() for column in columns), strict=True)]).T
    for source, result, exact in zip(sources, par.transform(f, *map(on, columns)), expected, strict=True):
        assert result.dtype == np.float32, source
        assert_close(result, exact)


MOST, MODULUS, MINUS_ONE = 2**64 - 1, 2**64, -1


def below_three(n):
    total = 0
    for i in range(n):
        total += i - 3
    return total


def rest_if_any(a, b):
    kept = None
    if a:
        kept = a
    return kept % b


def xorshift(x):
    state = 88172645463325252
    for _ in range(3):
        state = (state * 0x100000001B3 ^ state << 13) + x
    return state


def set_bits(x):
    for i in range(62, 64):
        x |= 1 << i
    return x


@pytest.mark.parametrize(
    ("f", "items", "expected"),
    [
        (lambda x: x * -1, [np.uint32(5)], np.int64(-5)),
        (lambda a, b: (2 * a - b) / 2, [np.uint32(1), np.uint32(5)], np.float64(-1.5)),
        (lambda x: x / -2, [np.uint64(1)], np.float64(-0.5)),
        (operator.mod, [np.uint64(MOST), np.int64(10)], np.int64(5)),
        (np.mod, [np.uint64(MOST), np.int64(-10)], np.int64(-5)),
        (np.less, [np.int64(2**62), np.uint64(2**62 + 1)], np.True_),
        (operator.rshift, [np.uint64(MOST), np.int64(60)], np.uint64(15)),
        (lambda x: np.clip(x, -5, 300), [np.uint64(MOST)], np.uint64(300)),
        (lambda x: max(x, MINUS_ONE), [np.uint64(MOST)], np.uint64(MOST)),
        (lambda a, b: abs(int(a) - int(b)), [np.uint64(12), np.uint64(200)], np.uint64(188)),
        (lambda a, b: np.float32(int(a) - b), [np.uint64(MOST), np.int8(1)], np.float32(2**64)),
        (lambda x: (x * 6364136223846793005 + 1) % 2**64, [np.uint64(1)], np.uint64(6364136223846793006)),
        (lambda x: (x - 6) % MODULUS, [np.int8(5)], np.uint64(MOST)),
        (lambda x: x % 2**63, [np.int64(5)], np.uint64(5)),
        (lambda x: x < 2**64, [np.uint64(MOST)], np.True_),
        (lambda x: x + MINUS_ONE, [np.uint64(MOST)], np.uint64(MOST - 1)),
        (lambda x: (x, 0) < (2**62 + 1, 0), [np.uint64(2**62)], np.True_),
        (lambda x: round(x, -1), [np.int64(2**62 + 1)], np.int64(round(2**62 + 1, -1))),
        (lambda h, b: h * 31 + (b & 255) ^ b >> 1, [np.uint64(2**59), np.uint32(2)], np.uint64(31 * 2**59 + 2 ^ 1)),
        (lambda x: x & MODULUS - 1, [np.int8(-1)], np.uint64(MOST)),
        (lambda x: x < 10**40, [np.float64(1e39)], np.True_),
        (lambda x: x / 2**100, [np.float32(2**99)], np.float32(0.5)),
        (lambda x: x < 2**70, [np.int64(5)], np.True_),
        (lambda a, b: ((a + b,) + (b,))[0].real / 1, [np.uint64(2**63), np.int64(1)], np.float64(2**63)),  # noqa: RUF005
        (below_three, [np.uint8(4)], np.int64(-6)),
        (rest_if_any, [np.uint64(MOST), np.int64(10)], np.int64(5)),
        (xorshift, [np.uint64(1)], np.uint64(xorshift(1) % 2**64)),
        (set_bits, [np.uint64(1)], np.uint64(2**63 + 2**62 + 1)),
        (lambda x: np.uint32(x * x), [np.uint32(2**32 - 1)], np.uint32(1)),
        (lambda x: np.uint64(x), [np.float64(1e19)], np.uint64(10**19)),
        (lambda v, d: 0.99 * (1 - d) * v, [np.float32(2), np.False_], np.float32(1.98)),
        (lambda v, d: v if d else float("-inf"), [np.float32(2), np.False_], np.float32(-np.inf)),
        (lambda v, n: n > v, [np.float32(2**24), np.int64(2**24 + 1)], np.True_),
    ],
)
def test_cases(on, f, items, expected):
    assert_equal(par.transform(f, *(on([item]) for item in items)), [expected], expected.dtype)


def test_a_mean_of_float32_is_float32(on):
    mean = par.reduce(on([1, 2], np.float32), np.add, map=lambda x: (x, 1), finish=lambda total: total[0] / total[1])
    assert_equal(mean, 1.5, np.float32)


@pytest.mark.parametrize("f", [round, int, math.floor, math.ceil, math.trunc, lambda x: np.int32(x)])
def test_where_no_integer_exists(on, f):
    for item, error in ((np.nan, ValueError), (1e20, OverflowError), (-np.inf, OverflowError)):
        with pytest.raises(error, match="become an integer"):
            par.transform(f, on([1, item]))
            par.synchronize()


@pytest.mark.parametrize("f", [lambda x: x * MINUS_ONE, lambda x: x // MINUS_ONE, lambda x: x if x > 9 else MINUS_ONE])
def test_a_negative_python_integer_never_becomes_uint64(on, f):
    with pytest.raises(OverflowError, match="negative Python integer meets a uint64"):
        par.transform(f, on([5], np.uint64))
        par.synchronize()


def test_a_literal_past_64_bits_makes_no_float_of_an_integer(on):
    with pytest.raises(par.CompileError, match="does not fit in 64 bits"):
        par.transform(lambda x: x + 2**64, on([1]))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_a_python_number_is_rounded_to_meet_a_16_bit_item(on, dtype):
    tenths = (np.arange(-20, 21) / 10).astype(dtype)
    x = on(tenths)
    for k in (0.1, 0.3, 0.7):
        limit = np.float32(dtype(k))
        compared = par.transform(lambda v, i, k=k: (v >= k, k == v, abs(v) <= k, x[i] > k), x, on(np.arange(41)))
        wide = tenths.astype(np.float32)
        assert_equal(compared, (wide >= limit, wide == limit, abs(wide) <= limit, wide > limit))
        assert host(par.select(x, lambda v, k=k: v >= k))[0] == dtype(k)
        assert host(par.select(x, lambda v, k=k: np.clip(v, 0, 1) >= k))[0] == dtype(k)
        assert host(par.sort(x, key=lambda v, k=k: v != k))[0] == dtype(k)
