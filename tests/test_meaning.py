"""An operator means what it does in Python, or is refused."""

import collections
import enum
import functools
import operator
import types
from typing import NamedTuple

import numba
import numpy as np
import pytest
from conftest import assert_equal

import cuda.parallel as par

Point, Velocity = collections.namedtuple("Point", "x y"), collections.namedtuple("Velocity", "x y")


@pytest.mark.parametrize("op", [np.subtract, np.divide, operator.sub, pow, np.equal, lambda a, b: a - b])
def test_what_is_known_not_to_be_associative(on, op):
    for call in (par.reduce, par.inclusive_scan, lambda x, op: par.reduce_by_key(x, x, op)):
        with pytest.raises(ValueError, match="not associative"):
            call(on(np.arange(100.0)), op)


def test_equality_of_bools_is_associative(on):
    assert_equal(par.reduce(on([True, False, True]), np.not_equal), False)


@pytest.mark.parametrize(("op", "cure"), [(np.sum, "np.add"), (sum, "np.add"), (np.max, "np.maximum")])
def test_a_function_of_whole_arrays_names_its_operator(on, op, cure):
    with pytest.raises(TypeError, match=f"use {cure}$"):
        par.reduce(on([1.0]), op)


def test_pythons_extremes_of_tuples_are_items(on, rng):
    assert_equal(par.reduce((on([5, 3]), on([0, 9])), max), (5, 0))
    assert_equal(par.reduce((on([5, 3]), on([0, 9])), np.maximum), (5, 9))
    a, b = rng.integers(0, 9, 300_000), rng.random(300_000)
    for op in (min, max):
        assert_equal(par.reduce((on(a), on(b)), op), op(zip(a.tolist(), b.tolist(), strict=True)))
    assert_equal(par.inclusive_scan((on([1, np.nan, 2, np.nan]), on([5, 6, 7, 4])), max)[1], [5, 6, 6, 6])
    with pytest.raises(TypeError, match=r"use np\.maximum"):
        par.reduce(par.SubarrayIterator(on([[5, 0], [3, 9]])), max)


def test_numbas_signatures_and_locals_hold(on):
    def cube(x):
        y = x
        return y * y * y

    x = on([3_000_000])
    assert_equal(par.transform(numba.njit(cube), x), np.int64([3_000_000]) ** 3)
    for declared in (numba.njit("float64(float64)")(cube), numba.njit(locals={"y": numba.float64})(cube)):
        assert_equal(par.transform(declared, x), [2.7e19], np.float64)
        assert_equal(par.transform(lambda v, f=declared: f(v), x), [2.7e19], np.float64)
    either = numba.njit(["uint8(int64)", "float32(float32)"])(cube)
    assert_equal(par.transform(either, on([7])), [343 % 256], np.uint8)
    assert_equal(par.transform(either, on([7], np.float32)), [343], np.float32)


def test_a_ufunc_is_not_known_by_its_name(on):
    def add(a, b):
        return a + b + 100

    made = numba.vectorize(["int64(int64, int64)"])(add).ufunc
    jnp = pytest.importorskip("jax.numpy")
    assert_equal((par.reduce(on(np.arange(4)), np.add), par.reduce(on(np.arange(4)), jnp.add)), (6, 6))
    for op in (made, jnp.frompyfunc(add, 2, 1), np.frompyfunc(add, 2, 1)):
        with pytest.raises(TypeError, match="not one of NumPy's"):
            par.reduce(on(np.arange(4)), op)


def test_another_librarys_function_is_refused_with_the_line(on):
    jnp, torch = pytest.importorskip("jax.numpy"), pytest.importorskip("torch")
    for f in (lambda x: jnp.exp(x), lambda x: jnp.where(x, x, x), lambda x: torch.nn.functional.relu(x)):
        with pytest.raises(par.CompileError, match=r"test_meaning.py:\d+: for f in .*\n.*use NumPy's function"):
            par.transform(f, on([1.0]))


def test_the_attributes_of_a_torch_module_can_be_read():
    torch = pytest.importorskip("torch")
    layer = torch.nn.Linear(1, 2).requires_grad_(False)
    assert torch.equal(par.transform(lambda i: layer.bias[i], torch.arange(2)), layer.bias)


def test_a_result_has_its_own_class(on):
    x = on([1.0, 2.0])
    for cls in (Point, Velocity, Point, collections.namedtuple("Point", "x y")):
        assert type(par.transform(lambda v, cls=cls: cls(v, v), x)) is cls
        assert type(par.transform(cls, x, x)) is cls
        assert type(par.reduce(cls(x, x), np.add)) is cls
        assert type(par.sort(cls(x, x))) is cls
    three = par.transform(lambda v: (Point(v, v), Velocity(v, y=v), cls(v, v)), x)
    assert [*map(type, three)] == [Point, Velocity, cls]


def test_a_named_tuples_defaults_are_its_own(on):
    for default in (1, 2, 2.5):
        cls = collections.namedtuple("Pair", "x y", defaults=[default])
        assert_equal(par.transform(lambda v, cls=cls: cls(v), on([0]))[1], [default])


def own(**methods):
    return type("Point", (Point,), methods)


@pytest.mark.parametrize(
    ("cls", "call"),
    [
        (own(__lt__=lambda a, b: a.y < b.y), par.sort),
        (own(__lt__=lambda a, b: a.y < b.y), lambda x: par.sort(x, less=lambda a, b: a > b)),
        (own(__lt__=lambda a, b: a.y < b.y), lambda x: par.top_k(x, 1)),
        (own(__lt__=lambda a, b: a.y < b.y), lambda x: par.searchsorted(x, x)),
        (own(__gt__=lambda a, b: a.y > b.y), lambda x: par.reduce(x, max)),
        (own(__eq__=lambda a, b: True), par.run_length_encode),
        (own(__add__=lambda a, b: a), lambda x: par.reduce(x, operator.add)),
        (own(__add__=lambda a, b: a), lambda x: par.reduce(tuple(x), operator.add, type(x)(0, 0))),
        (own(__bool__=lambda a: False), lambda x: par.select(x, lambda p: 1 if p else 0)),
        (own(__getitem__=lambda a, i: 0), lambda x: par.transform(lambda p: p[0], x)),
        (own(__iter__=lambda a: iter((a.y, a.x))), lambda x: par.transform(lambda p: divmod(*p), x)),
        (own(x=property(lambda a: 0)), lambda x: par.transform(lambda p: p.x, x)),
    ],
)
def test_a_named_tuples_own_methods_are_refused_also_after_a_plain_one(on, cls, call):
    x = on([1, 2]), on([9, 8])
    call(Point(*x))
    with pytest.raises(TypeError, match=r"Point\.\w+ is not compiled"):
        call(cls(*x))


def test_a_constructor_of_ones_own_is_refused(on):
    cls = own(__new__=lambda cls, x, y: Point.__new__(cls, y, x))
    with pytest.raises(par.CompileError, match="__new__ is not compiled"):
        par.transform(lambda v: cls(v, -v), on([1]))


def test_other_methods_do_no_harm(on):
    class Span(NamedTuple):
        low: int
        high: int

        def __repr__(self):
            return "span"

    assert_equal(par.sort(Span(on([2, 1]), on([3, 4]))), ([1, 2], [4, 3]))


class Mode(enum.Enum):
    UP, DOWN = 1, -1


A, B, D, E = types.SimpleNamespace(k=1), types.SimpleNamespace(k=1), {"a": 1, "b": 2}, {"c": 1, "d": 2}


def unpacks_keys(x):
    first, _ = D
    return first


@pytest.mark.parametrize(
    "f",
    [
        lambda x: A is B,
        lambda x: x is x + 0,
        lambda x: A == B,
        lambda x: D == E,
        lambda x: (x, D) == (x, E),
        lambda x: sum(D),
        lambda x: max(D),
        lambda x: divmod(*D),
        unpacks_keys,
    ],
)
def test_objects_and_dicts_are_not_taken_for_tuples(on, f):
    with pytest.raises(par.CompileError, match=r"`is` can test only|a dict only by literal keys"):
        par.transform(f, on([1]))


def test_identity_of_what_python_has_one_of(on):
    for mode, flag in ((Mode.UP, True), (Mode.DOWN, None)):
        f = lambda x, mode=mode, flag=flag: (mode is Mode.UP, mode != Mode.UP, flag is True, flag is None, mode.value)
        assert_equal(par.transform(f, on([1])), tuple([value] for value in f(1)))


def test_none_stands_for_an_absent_function_or_object(on):
    def f(x, post, settings):
        x = x if post is None else post(x)
        return x * settings.k if settings is not None else x

    x = on([2])
    assert_equal(par.transform(functools.partial(f, post=lambda v: -v, settings=A), x), [-2])
    assert_equal(par.transform(lambda v: f(v, None, None), x), [2])


def last_square(n):
    for i in range(n):
        square = i * i
    return square


def sometimes(x):
    if x:
        y = 5
    return y + 1


@pytest.mark.parametrize(("f", "name"), [(last_square, "square"), (sometimes, "y")])
def test_an_unbound_variable_is_a_fault(on, f, name):
    assert_equal(par.transform(f, on([3, 1])), [f(3), f(1)])
    with pytest.raises(UnboundLocalError, match=f"reads `{name}` before"):
        par.transform(f, on([3, 0]))
        par.synchronize()
