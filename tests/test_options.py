"""An option is used or refused, and an index or a count fits its output."""

import inspect

import ml_dtypes
import numpy as np
import pytest
from conftest import assert_equal, host

import cuda.parallel as par


def test_a_direction_for_each_field(on, rng):
    a, b = rng.integers(0, 5, 3000), np.float32(rng.integers(0, 50, 3000))
    x = on(a), on(b)
    assert_equal(par.argsort(x, descending=(False, False)), np.lexsort((b, a)))
    assert_equal(par.argsort(x, descending=(True, False)), np.lexsort((b, -a)))
    assert_equal(par.argsort(x, lambda p: (p[0], (p[1], 0)), descending=(False, True)), np.lexsort((-b, a)))
    assert_equal(par.top_k(x, 9, largest=(True, False))[1], np.lexsort((b, -a))[:9])


REFUSED = {
    "a direction for each field": [
        lambda x: par.sort(x, descending=(False,)),
        lambda x: par.sort(x, descending=()),
        lambda x: par.sort((x, x), descending=(True, True, True)),
        lambda x: par.sort((x, x), less=lambda a, b: a < b, descending=(True, False)),
    ],
    "expected True or False": [
        lambda x: par.sort(x, descending="no"),
        lambda x: par.inclusive_scan(x, np.add, reverse=(False,)),
        lambda x: par.reduce(x, np.add, keepdims=-1),
        lambda x: par.reduce(x, np.add, commutative="False"),
    ],
    "num_segments needs offsets": [
        lambda x: par.inclusive_scan(x, np.add, num_segments=2),
        lambda x: par.sort(x, num_segments=2),
        lambda x: par.top_k(x, 1, num_segments=2),
        lambda x: par.argmax(x, num_segments=2),
    ],
    "absolute=True is for offsets": [
        lambda x: par.searchsorted(x.reshape(2, 2), x.reshape(2, 2), absolute=True),
        lambda x: par.searchsorted(x.reshape(2, 2), x.reshape(2, 2), axis=0, absolute=True),
    ],
    "keepdims=True is for axes": [lambda x: par.reduce(x, np.add, offsets=x, keepdims=True)],
    "axis 5 is out of bounds": [lambda x: par.searchsorted(x, x[:3], axis=5, offsets=x)],
    "given edges have their own": [lambda x: par.histogram(x, x, (0, 1))],
    "stream is 'junk'": [lambda x: par.sort_into(x, x)(None, x, x, stream="junk")],
    "given twice": [lambda x: par.transform_into(x, x, abs)(None, x, x, 2, num_items=3)],
}


@pytest.mark.parametrize("reason", REFUSED)
def test_no_option_is_ignored(on, reason):
    for call in REFUSED[reason]:
        with pytest.raises((TypeError, ValueError), match=reason):
            call(on([0, 1, 2, 3]))


@pytest.mark.parametrize("name", [name for name in par.__all__ if name.endswith("_into")])
def test_a_mistyped_keyword_names_the_public_function(name):
    parameters = inspect.signature(getattr(par, name)).parameters.values()
    with pytest.raises(TypeError, match=rf"^{name}\(\) got an unexpected keyword"):
        getattr(par, name)(*[None for p in parameters if p.default is p.empty], axes=0)


def select_count(x, count):
    plan = par.select_into(x, x.copy(), count, lambda v: v >= 0)
    plan(x.copy().view(np.uint8), x, x.copy(), count)


@pytest.mark.parametrize(
    ("call", "shape", "most"),
    [
        (lambda x, out: par.argmax(x, out=out), (), 256),
        (lambda x, out: par.argmax(x[None], axis=1, out=out), (1,), 256),
        (lambda x, out: par.argsort(x, out=out), None, 256),
        (lambda x, out: par.top_k(x, 1, out=(x[:1].copy(), out)), (1,), 256),
        (lambda x, out: par.searchsorted(x, x[-1:], "right", out=out), (1,), 255),
        (lambda x, out: par.histogram(x, 1, (0, 300), out=out), (1,), 255),
        (select_count, (1,), 255),
    ],
)
def test_an_index_that_may_not_fit_is_refused(on, call, shape, most):
    x, out = on(np.arange(most + 1)), on.empty(most if shape is None else shape, np.uint8)
    for _ in range(3):
        call(x[:most], out)
    assert host(out).max() == 255
    out = on.empty(most + 1 if shape is None else shape, np.uint8)
    with pytest.raises(ValueError, match="is uint8, but may have to hold 256"):
        call(x, out)
    assert (host(out) == 0xAB).all()


def test_floats_hold_only_so_many_indices(on):
    with pytest.raises(ValueError, match="is float16, but may have to hold 2049"):
        par.argmax(on(np.arange(2050)), out=on.empty((), np.float16))


def test_an_index_within_a_segment_is_checked_as_it_is_stored(on):
    x, out = on(np.arange(600)), on.empty(3, np.uint8)
    assert_equal(par.argmax(x, offsets=on([0, 200, 400, 600]), out=out), [199] * 3)
    runs = x.copy(), on.empty(600, np.uint8)
    assert_equal(par.run_length_encode(x // 200, out=runs)[1], [200] * 3)
    for call in (
        lambda: par.argmax(x, offsets=on([0, 100, 400, 600]), out=out),
        lambda: par.argmax(x, offsets=on([0, 0, 9, 99]), out=out),
        lambda: par.argsort(x, offsets=on([0, 600]), out=runs[1]),
        lambda: par.run_length_encode(x // 300, out=runs),
    ):
        with pytest.raises(OverflowError, match="does not fit its uint8 output"):
            call()
            par.synchronize()


@pytest.mark.parametrize(("bins", "limits"), [(10, (0, 1)), (7, (-0.3, 2.1)), (300, (-3, 3)), (10, None), (50, None)])
def test_a_histogram_of_float16_has_numpys_edges(on, bins, limits):
    x = np.arange(2**16, dtype=np.uint16).view(np.float16)
    x = x[np.isfinite(x) & (x > -2.7) & (x < 3.3)]
    assert_equal(par.histogram(on(x), bins, limits), np.histogram(x, np.histogram_bin_edges(x, bins, limits))[0])
    if bins < 300:  # past that NumPy's own estimate, in float16, is more than a bin off
        assert_equal(par.histogram(on(x), bins, limits), np.histogram(x, bins, limits)[0])


def test_a_histogram_of_bfloat16_in_tenths_and_in_bins_finer_than_the_type(on):
    tenths = (np.arange(10) / 10).astype(ml_dtypes.bfloat16)
    assert_equal(par.histogram(on(tenths), 10, (0, 1)), [1] * 10)
    assert_equal(par.histogram(on(tenths), 5000, (0, 1)), np.histogram(tenths.astype(np.float32), 5000, (0, 1))[0])
