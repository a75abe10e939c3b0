"""Awkward arrays go in without a copy, and results come back as Awkward arrays."""

import inspect

import numpy as np
import pytest
from conftest import assert_equal

import cuda.parallel as par
from cuda.parallel._arguments.describe import describe
from cuda.parallel._arguments.values import no_values

ak = pytest.importorskip("awkward")


@pytest.fixture
def awkward(on):
    return lambda data: ak.to_backend(ak.Array(data), "cuda" if on.name == "gpu" else "cpu")


def assert_awkward(result, like, expected):
    assert isinstance(result, ak.Array) and ak.backend(result) == ak.backend(like)
    assert ak.to_backend(result, "cpu").tolist() == expected


def test_flat(awkward):
    x = awkward([3, 1, 4, 1, 5])
    for _ in range(3):  # later calls may take a shortcut
        assert_awkward(par.inclusive_scan(x, np.add), x, [3, 4, 8, 9, 14])
    assert_equal(par.reduce(x, np.add), 14)


def test_length_that_depends_on_the_data(awkward):
    x = awkward([3, 1, 4, 1, 5])
    assert_awkward(par.select(x, lambda v: v > 2), x, [3, 4, 5])


def test_regular(awkward):
    x = awkward(ak.to_regular([[1, 2, 3], [4, 5, 6]]))
    assert_awkward(par.reduce(x, np.add, axis=-1), x, [6, 15])
    assert_awkward(par.inclusive_scan(x, np.add, axis=0), x, [[1, 2, 3], [5, 7, 9]])


def test_no_copy(on):
    data = on(np.arange(12))
    content = ak.contents.NumpyArray(data)
    for layout in (content, ak.contents.RegularArray(content, 4)):
        addresses = no_values()
        describe((data, ak.Array(layout)), addresses)
        assert addresses[0] == addresses[1]


def test_records(awkward):
    x = awkward([{"pt": 2.0, "charge": -1}, {"pt": 3.0, "charge": 1}])
    assert_awkward(par.transform(lambda particle: particle.pt * particle.charge, x), x, [-2, 3])


def test_jagged_goes_by_offsets():
    x = ak.Array([[9], [1, 2], [], [3]])[1:]
    with pytest.raises(TypeError, match=r"x is a jagged .*ak\.flatten\(x\), and offsets="):
        par.reduce(x, np.add, axis=-1)
    assert_awkward(par.reduce(ak.flatten(x), np.add, offsets=ak.to_packed(x).layout.offsets.data), x, [3, 0, 3])


def test_refusals():
    for x, reason in [
        (ak.Array([1, None]), "missing values"),
        (ak.to_regular([[1, None], [2, 3]]), "missing values"),
        (ak.Array([{"a": 1}, {"a": None}]), "missing values"),
        (ak.Array([{"a": 1}, {"a": 2}])[[1, 0]], "to_packed"),
        (ak.Array([{"a b": 1}]), "unzip"),
        (ak.Array([1, [2]]), "union"),
        (ak.to_backend([1], "typetracer"), "typetracer"),
    ]:
        with pytest.raises(TypeError, match=reason):
            par.reduce(x, np.add)
    with pytest.raises(TypeError, match="immutable"):
        par.transform(abs, np.arange(2), out=ak.Array([1, 2]))


@pytest.mark.skipif(
    "enable_virtualarray_caching" not in inspect.signature(ak.from_buffers).parameters,
    reason="this Awkward keeps every buffer",
)
def test_a_lazy_buffer_lives_through_the_call():
    form = ak.forms.NumpyForm("float64", form_key="x")
    for n in (1000, 10**7):
        lazy = ak.from_buffers(form, n, {"x-data": lambda n=n: np.ones(n)}, enable_virtualarray_caching=False)
        assert par.reduce(lazy, np.add) == n
