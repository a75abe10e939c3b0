import collections
import dataclasses
import functools
import math
import sys
import types

import numpy as np
import pytest
from conftest import assert_close, assert_equal, host

import cuda.parallel as par

SCALE = 3
config = types.ModuleType("config")
Pair = collections.namedtuple("Pair", "low high")


def scaled(x):
    return x * SCALE


def twice(f, x):
    return f(f(x))


def total(x, f):
    return host(par.reduce(x, np.add, map=f)).item()


def test_values_are_never_stale(on, monkeypatch, builds):
    x, settings, table = on([1, 2]), types.SimpleNamespace(inner=types.SimpleNamespace(k=0)), {"k": 0}
    k = 0
    functions = [
        scaled,
        lambda x: scaled(x),
        lambda x: x * config.k,
        lambda x: x * settings.inner.k,
        lambda x: x * table["k"],
        lambda x: x * k,
        lambda x: (lambda y: y * k)(x),
    ]
    for k in (3, 5):
        monkeypatch.setattr(sys.modules[__name__], "SCALE", k)
        config.k = settings.inner.k = table["k"] = k
        builds.clear()
        fresh = [
            lambda x, k=k: x * k,
            functools.partial(lambda k, x: x * k, k),
            functools.partial(lambda x, *, k: x * k, k=k),
        ]
        assert [total(x, f) for f in functions + fresh] == [3 * k] * 10
    assert not builds


def test_plan_follows_a_changed_helper_and_type(on, monkeypatch):
    x, out = on([1, 2]), on.empty(1, np.float64)
    plan = par.reduce_into(x, out, np.add, None, map=lambda x: scaled(x))
    for name, value, expected in [("SCALE", 2, 6), ("SCALE", 0.5, 1.5), ("scaled", lambda x: -x, -3)]:
        monkeypatch.setattr(sys.modules[__name__], name, value)
        on.run(plan, x, out, None, None)
        assert_equal(out, [expected])


def test_equal_closures_compile_once(on, builds):
    def lookup(table, shift):
        return lambda i: table[i] + shift

    for n in range(3, 13):
        assert total(on([0, 1, 2]), lookup(on(np.arange(n) * n), n)) == 6 * n
    assert len(builds) <= 1


def test_constants_that_compare_equal_stay_apart(on):
    x = on([1], np.int8)
    assert [host(par.transform(f, x)).dtype.kind for f in (lambda x: 1, lambda x: 1.0, lambda x: True)] == [
        "i",
        "f",
        "b",
    ]
    assert [np.signbit(host(par.transform(f, x)))[0] for f in (lambda x: 0.0, lambda x: -0.0)] == [False, True]
    for f, expected in ((math.sin, math.sin(1)), (math.cos, math.cos(1))):
        assert total(x, lambda x: f(x)) == pytest.approx(expected)  # noqa: B023


def test_objects_methods_and_higher_order_helpers(on):
    @dataclasses.dataclass
    class Line:
        slope: float
        offset: float = 1

        def at(self, x):
            return self.slope * x + self.offset

        def __call__(self, x):
            return self.at(x) + 1

    def through(line, x):
        return line.slope * x

    line, x = Line(2.0), on([1.0, 2.0])
    assert total(x, line.at) == 8
    assert total(x, line) == 10
    assert total(x, lambda x: through(line, x)) == 6
    assert total(x, lambda x: twice(scaled, x)) == 27
    assert total(x, lambda x: through(x=x, line=line)) == 6


def test_function_without_a_source_file(on):
    scope = {"k": 2}
    exec("def f(größe):\n    return größe * k", scope)
    scope["f"].__name__ = scope["f"].__qualname__ = 'x"; }\n'
    assert total(on([1, 2]), scope["f"]) == 6


def horner(x, coefficients=(1, 0.5, 0.25)):
    result = 0
    for c in coefficients:
        result = result * x + c
    return result


def series(x):
    result = 0.0
    for i in range(1, 4):
        result += x**i / i
    return result


@pytest.mark.parametrize(
    "f",
    [
        lambda x: 0.5 * x + 2,
        lambda x: x * SCALE / len((1, 2)),
        lambda x: 2 * math.pi * x**2 - x**0.5 + 2**x,
        lambda x: 1 / (1 + math.exp(-x)),
        lambda x: x if x > 1 else 0,
        lambda x: max(x, 1) + min(x, 0.5, 2),
        lambda x: math.sqrt(2) * x + math.atan2(x, 1) + math.hypot(x, 2.0) + math.pow(x, 2),
        lambda x: x // 2 + x % 2 + abs(-x),
        lambda x: np.clip(x, 1, 2) + np.where(x > 1, x, 0.5) + np.logaddexp(x, 0) + np.maximum(x, 1),
        lambda x: (
            np.exp(x) + np.log1p(x) + np.sqrt(x) + np.tanh(x) + np.floor(x) + np.abs(x) + np.sign(x) + np.square(x)
        ),
        lambda x: x * np.isnan(x) + x * np.isfinite(x) + np.power(x, 2) + np.rint(x) + np.ceil(x) + np.copysign(x, -1),
        horner,
        series,
    ],
)
def test_float32_stays_float32(on, f):
    x = np.float32([0.25, 1.5, 3])
    result = par.transform(f, on(x))
    assert result.dtype == np.float32
    assert_close(result, [f(item) for item in x])


@pytest.mark.parametrize(
    ("f", "items", "expected"),
    [
        (lambda x: x * np.float64(2), np.float32([1]), np.float64([2])),
        (lambda x: x * 1j, np.float32([2]), np.complex64([2j])),
        (lambda x: x * x, np.uint8([200]), np.int64([40000])),
        (lambda x: ((x + x) // 2 - 128) * 0.5 + -x, np.uint8([1]), np.float64([-64.5])),
        (lambda x: x * x >> 32, np.uint32([2**32 - 1]), np.uint64([2**32 - 2])),
        (lambda x: np.fmod(x, 3) + np.trunc(x) + round(x), np.int64([-7, 2**53 + 1]), np.int64([-15, 2**54 + 2])),
        (lambda x: x * 10**-2 + 3**x + math.fmod(-7, x), np.int64([0, 2]), np.float64([np.nan, 8.02])),
        (
            lambda x: x - math.floor(x) + math.log(4, 2) + 0 * np.finfo(np.float32).max,
            np.float32([1.5]),
            np.float32([2.5]),
        ),
        (lambda x: 1 / x, np.complex64([2j, 0]), np.complex64([-0.5j, complex(np.inf, np.nan)])),
        (lambda x: x / 2**64, np.uint64([2**63]), np.float64([0.5])),
        (
            lambda x: x in (0.5, 2) or np.isclose(np.nan_to_num(x), 0),
            np.float32([2, 3, np.nan]),
            np.array([True, False, True]),
        ),
        (lambda x: x - np.uint8(201), np.uint8([200]), np.int64([-1])),
        (lambda x: x if x > 9 else -1, np.uint8([200, 1]), np.int64([200, -1])),
        (lambda x: x if x > 9 else 0, np.uint8([200, 1]), np.uint8([200, 0])),
        (lambda x: x >> 1, np.uint64([2**64 - 2]), np.uint64([2**63 - 1])),
        (lambda x: x > -1 and x != 2**62, np.uint64([2**62 + 1, 2**64 - 1]), np.array([True, True])),
        (lambda x: math.floor(x) + math.ceil(x), np.float32([1.5, -1.5]), np.int64([3, -3])),
        (lambda x: 1 / x, np.float32([0, -0.0]), np.float32([np.inf, -np.inf])),
        (lambda x: 7 // x + 7 % x, np.int64([0, -2]), np.int64([0, -5])),
        (lambda x: x / 0, np.int32([1, 0]), np.float64([np.inf, np.nan])),
        (lambda x: max(x, 1.0), np.float64([np.nan]), np.float64([np.nan])),
    ],
)
def test_arithmetic(on, f, items, expected):
    assert_equal(par.transform(f, on(items)), expected, expected.dtype)


def test_captured_arrays(on):
    matrix = np.arange(12, dtype=np.float32).reshape(3, 4)
    m, t, i = on(matrix), on(matrix).T, on([0, 2, -1])
    halves, scalar = on([0.5, 1.5, 2.5], np.float16), on(2.0)
    records = on([(1, 0.5), (2, 0.25), (3, 8)], np.dtype([("n", "i1"), ("w", "f8")]))

    def row_sum(i):
        result = 0
        for item in m[i]:
            result += item
        return result

    assert_equal(par.transform(lambda i: m[i, 1] + t[2][i] + len(m) + m.shape[1], i), matrix[[0, 2, 2], 1:3].sum(1) + 7)
    assert_equal(par.transform(row_sum, i), matrix[[0, 2, 2]].sum(1), np.float32)
    assert_equal(par.transform(lambda i: m[i, 1:][0], i), matrix[[0, 2, 2], 1])
    assert_equal(par.transform(lambda i: halves[i] * scalar + records[i].n * records[i]["w"], i), [1.5, 29, 29])


def test_host_array_captured_in_a_gpu_call(gpu):
    weights = np.ones(3)
    with pytest.raises(TypeError, match="the captured `weights` is on the host"):
        par.transform(lambda i: weights[i], gpu([0]))


def recursive(x):
    return x if x < 1 else recursive(x - 1)


def calls_a_bad_helper(x):
    return bad_helper(x) + 1


def bad_helper(x):
    y = x + 1
    return y.nothing


def mixes(x):
    y = x
    if x > 0:
        y = (x, x)
    return y


def writes(x):
    t = (x, x)
    t[0] = 1
    return t


UNUSABLE, SETTINGS = {1, 2}, {"k": 1}
Swapped = collections.namedtuple("Swapped", "high low")


@pytest.mark.parametrize(
    ("f", "line", "reason"),
    [
        (lambda x: input(x), "input(x)", "`input` is not supported"),
        (lambda x: x + undefined, "x + undefined", "`undefined` is not defined"),  # noqa: F821
        (lambda x: x in UNUSABLE, "UNUSABLE", "`UNUSABLE` is a set"),
        (lambda x: x + "a", 'x + "a"', "not supported for (float64, str)"),
        (lambda x: np.zeros(3)[0], "np.zeros", "cannot create arrays"),
        (lambda x: len([x, x]), "[x, x]", "cannot create arrays"),
        (lambda x: (x, x)[2], "(x, x)[2]", "index 2 is outside"),
        (lambda x, y: x, "lambda x, y", "called with 1 argument"),
        (calls_a_bad_helper, "return y.nothing", "nothing"),
        (lambda x: 1 if config else 0, "config", "ambiguous"),
        (lambda x: 1 if np.abs((x, x)) == (1, 2) else 0, "np.abs", "ambiguous"),
        (lambda x: np.abs((x, x)).sum(0), "sum(0)", "takes no axis"),
        (lambda x: SETTINGS[0], "SETTINGS[0]", "literal keys"),
        (lambda x: Pair(x, x) if x else Swapped(x, x), "Swapped", "types"),
        (mixes, "return y", "do not mix"),
        (writes, "t[0] = 1", "cannot change"),
        (recursive, "recursive", "recurs"),
    ],
)
def test_compile_errors_teach(on, f, line, reason):
    with pytest.raises(par.CompileError) as raised:
        par.transform(f, on([1.0]))
    first, *rest = str(raised.value).splitlines()
    assert first.startswith(__file__)
    assert line in first
    assert len(rest) == 1
    assert reason in rest[0]


def test_operator_must_return_numbers(on):
    with pytest.raises(TypeError, match="must be a number or a tuple of numbers, not None"):
        par.transform(lambda x: None, on([1]))
    with pytest.raises(TypeError, match=r"result is \(int64, int64\), which does not match int64"):
        par.reduce(on([1]), lambda a, b: (a, b))


class Negative(ValueError):
    pass


def checked_sum(a, b):
    if b < 0:
        raise Negative("below zero")
    return a + b


def test_an_operator_that_raises(on):
    items = np.ones(300_000, np.int64)
    items[123_457] = -(10**9)
    with pytest.raises(ValueError, match=r"reduce.*Negative: below zero") as raised:
        par.reduce(on(items), lambda a, b: checked_sum(b, a) + checked_sum(a, b))
        par.synchronize()
    assert on.name == "cpu" or __file__ in str(raised.value)
    assert_equal(par.reduce(on([1, 2]), checked_sum), 3)
    par.synchronize()


@pytest.mark.parametrize("index", [3, -4, 2**40, -(2**63)])
def test_index_outside_a_captured_array(on, index):
    table = on([1, 2, 3])
    for f in (lambda i: table[i], lambda i: (1, 2, 3)[i]):
        with pytest.raises(IndexError, match="an index is outside"):
            par.transform(f, on([0, index]))
            par.synchronize()


def test_gpu_fault_reaches_the_next_call(gpu):
    par.reduce(gpu([1, -1]), checked_sum)
    gpu.cupy.cuda.Device().synchronize()
    with pytest.raises(ValueError, match="below zero"):
        par.reduce(gpu([1]), np.add)
    assert_equal(par.reduce(gpu([1]), np.add), 1)


def test_unread_gpu_fault_is_printed_at_exit(gpu, python):
    done = python("import cupy; t = cupy.ones(1); par.transform(lambda i: t[i], cupy.arange(2))")
    assert "IndexError: transform, called at <string>:2" in done.stderr


def test_fastmath(on, builds):
    x = np.float32([1, 4, 9])
    for fastmath in (False, True):
        assert_close(
            par.reduce(on(x), np.add, map=lambda x: math.exp(-x) / math.sqrt(x), fastmath=fastmath),
            (np.exp(-x) / x**0.5).sum(),
        )
    assert [kernel.fastmath for kernel in builds] == [False, True]


def test_debug_mode(on, rng, monkeypatch, caplog):
    monkeypatch.setenv("CUDA_PARALLEL_DEBUG", "1")
    items = rng.normal(size=50_000).astype(np.float32)
    assert_close(par.reduce(on(items), lambda a, b: a + b), items.sum(), atol=1e-2)
    with open(caplog.records[-1].args[0]) as source:
        assert "cccl_" in source.read()
    for x in (on(items), on([1, 2, 3])):
        with pytest.raises(ValueError, match="not associative"):
            par.reduce(x, lambda a, b: a + b * b)


def test_debug_mode_takes_a_lambda_in_the_middle_of_an_expression(monkeypatch):
    monkeypatch.setenv("CUDA_PARALLEL_DEBUG", "1")
    functions = {
        "next": lambda x: x + 1,
    }
    assert par.transform_into(np.ones(1), np.ones(1), functions["next"]).precompile("sm_90")["sm_90"][:4] == b"\x7fELF"


def test_limits(on):
    many = tuple(range(600))
    with pytest.raises(ValueError, match="the limit is 4000"):
        par.transform(lambda x: x + many[0], on([1]))
    with pytest.raises(OverflowError, match="does not fit"):
        par.transform(lambda x, k=2**70: x + k, on([1]))

    def diamond(f, g):
        return lambda x: f(x) + g(x)

    f = scaled
    for _ in range(60):
        f = diamond(f, f)
    with pytest.raises((ValueError, par.CompileError), match=r"too many|recurs"):
        par.transform(f, on([1]))


def test_negative_integer_power_is_a_fault(on):
    with pytest.raises(ValueError, match="negative integer power"):
        par.transform(lambda x: 10**-x, on([2]))
        par.synchronize()


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_shifts_past_the_width(on, dtype):
    x, counts = np.array([[5], [-5]]).astype(dtype), np.array([0, 1, 63, 64, 65, 200], dtype)
    result = par.transform(lambda x, n: (x << n, x >> n, x >> 64), on(x), on(counts))
    assert_equal(result, (x << counts, x >> counts, np.broadcast_to(x >> 64, (2, 6))))
    x, counts = x.astype(np.int8), counts.astype(np.uint8)
    result = par.transform(lambda x, n: (np.left_shift(x, n), np.right_shift(x, n)), on(x), on(counts))
    assert_equal(result, (np.int64(x) << counts, np.int64(x) >> counts))
