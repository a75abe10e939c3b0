"""Operators that change a captured array, and operators in C++."""

import ctypes

import numpy as np
import pytest
from conftest import assert_equal, host

import cuda.parallel as par
from cuda.parallel import _bindings, atomic_add
from cuda.parallel._runtime import plan as plans
from cuda.parallel._targets.cuda import programs

F4, I4, I8 = np.empty(0, np.float32), np.empty(0, np.int32), np.empty(0, np.int64)
SOURCE = """
struct Range { float low, high; };
struct Limit { const int* table; long long bias; };
extern "C" __device__ void add(const void* a, const void* b, void* sum) { *(int*)sum = *(int*)a + *(int*)b; }
extern "C" __device__ void join(const Range* a, const Range* b, Range* both) {
  *both = {fminf(a->low, b->low), fmaxf(a->high, b->high)};
}
extern "C" __device__ void greater(const int* a, const int* b, bool* is) { *is = *a > *b; }
extern "C" __device__ void passes(const Limit* limit, const int* x, unsigned char* is) {
  *is = *x > limit->table[*x % 2] + limit->bias;
}
extern "C" __device__ void scaled(const float* factor, const int* x, double* result) { *result = *factor * *x; }
"""


def raw(name, **keywords):
    return par.RawOperator(name, source=SOURCE, **keywords)


def ltoir_of(source):
    programs.load_compilers()
    _bindings.check(
        _bindings.get_bindings().cccl_compile(source.encode(), (ctypes.c_char_p * 1)(), ir := _bindings.Bytes())
    )
    return ir.copy()


@pytest.fixture
def link(monkeypatch):
    monkeypatch.setattr(plans, "_SAMPLE_LAYOUTS", plans._SAMPLE_LAYOUTS[:1])
    return lambda plan: plan.precompile("sm_80")["sm_80"]


@pytest.mark.parametrize("dtype", ["int32", "uint64", "float32", "float64"])
def test_atomic_add_in_a_transform(on, rng, dtype):
    items, table = rng.integers(0, 12, on.scale(2_000_000)), on(np.zeros((3, 4), dtype))
    tickets = host(par.transform(lambda v: par.atomic_add(table, (v // 4, v % 4), 1), on(items)))
    assert_equal(table, np.bincount(items).reshape(3, 4), dtype)
    assert_equal(np.sort(tickets[items == 5]), np.arange((items == 5).sum()))


def test_atomic_add_to_an_array_that_is_chosen_at_run_time(on):
    x, tables = on(np.arange(5)), (on([0] * 5), on([0] * 5), on([0] * 5))
    even, odd, _ = tables

    def add_to_all(v):
        for table in tables:
            atomic_add(table, 2, v)
        return v

    def by_parity(v):
        return atomic_add(odd if v % 2 else even, 0, 1)

    for f in (by_parity, lambda v: atomic_add(tables[v % 3], 1, 1), add_to_all):
        par.transform(f, x)
    assert_equal(tables, ([3, 2, 10, 0, 0], [2, 2, 10, 0, 0], [0, 1, 10, 0, 0]))
    for table in (even, odd):
        with pytest.raises(ValueError, match="overlaps"):
            par.transform(by_parity, table)


ONCE = {
    "reduce": lambda x, f: par.reduce(x, np.add, map=f),
    "columns": lambda x, f: par.reduce(x.reshape(-1, 4), np.add, map=f, axis=0),
    "ranges": lambda x, f: par.reduce(x, np.add, map=f, offsets=(x[:50] * 0, x[:50] * 0 + len(x))),
    "scan": lambda x, f: par.inclusive_scan(x, np.add, map=f),
    "by key": lambda x, f: par.reduce_by_key(x, x, np.add, map=f)[1],
    "select": lambda x, f: par.select(x, f),
    "partition": lambda x, f: par.partition(x, f, lambda v: v > 1)[0],
    "histogram": lambda x, f: par.histogram(par.TransformIterator(x, f), 3, (0, 3)),
}


@pytest.mark.parametrize("name", ONCE)
def test_the_function_runs_once_for_each_item(on, rng, name):
    x, calls = on(rng.integers(0, 3, 400_000)), on([0, 0, 0])

    def counted(item):
        atomic_add(calls, item, 1)
        return item

    assert_equal(ONCE[name](x, counted), host(ONCE[name](x, lambda item: item)))
    assert_equal(calls, np.bincount(host(x)))


def test_atomic_add_is_refused_elsewhere(on):
    x, calls, floats, narrow = on([1, 2, 3]), on([0]), on([0.0]), on([0], np.int16)
    for call in (
        lambda: par.reduce(x, lambda a, b: a + b + 0 * atomic_add(calls, 0, 1)),
        lambda: par.sort(x, key=lambda v: atomic_add(calls, 0, 1)),
        lambda: par.sort(par.TransformIterator(x, lambda v: atomic_add(calls, 0, 1))),
        lambda: par.run_length_encode(x, equal=lambda a, b: atomic_add(calls, 0, 1)),
    ):
        with pytest.raises(TypeError, match="exactly once for each item"):
            call()
    with pytest.raises(TypeError, match="exactly once for each item"):
        par.histogram(par.TransformIterator(x, lambda v: v + atomic_add(calls, 0, 0)), 3)
    for _ in range(3):
        assert_equal(par.transform(lambda v: x[0] + atomic_add(calls, 0, 0), x), [1, 1, 1])
    with pytest.raises(ValueError, match="the captured `x` overlaps"):
        par.transform(lambda v: atomic_add(x, 2, 1), x)
    frozen = np.zeros(1)
    frozen.flags.writeable = False
    for match, array, f in [
        ("read-only", host(x), lambda v: atomic_add(frozen, 0, v)),
        ("32 or 64 bits", x, lambda v: atomic_add(narrow, 0, v)),
        ("cannot add float", x, lambda v: atomic_add(calls, 0, 0.5)),
        ("captured array", x, lambda v: atomic_add(v, 0, 1)),
    ]:
        with pytest.raises(par.CompileError, match=match):
            par.transform(f, array)
    with pytest.raises(IndexError, match="outside a captured array"):
        par.transform(lambda v: atomic_add(floats, v, 1), x)
        par.synchronize()
    assert_equal((calls, floats), ([0], [0]))


def test_raw_operators(gpu, rng):
    items = rng.integers(0, 99, 100_000).astype(np.int32)
    x, table = gpu(items), gpu([10, 70], np.int32)
    for add in (raw("add"), par.RawOperator("add", ltoir=ltoir_of(SOURCE))):
        assert_equal(par.reduce(x, add), items.sum(), np.int32)
        assert_equal(par.inclusive_scan(x, add, offsets=gpu([0, 100_000])), items.cumsum())
    assert_equal(par.reduce((gpu(items, "f4"),) * 2, raw("join")), (0, 98))
    assert_equal(par.sort(x, less=raw("greater")), np.sort(items)[::-1])
    passes = raw("passes", state=(table, 0))
    for bias in (0, 0, 0, 9):
        passes.state = table, bias
        assert_equal(par.select(x, passes), items[items > np.where(items % 2, 70, 10) + bias])
    assert_equal(par.transform(raw("scaled", state=np.float32(0.5).tobytes()), x, dtype=float), items / 2, float)
    halved = raw("scaled", state=np.float32(0.5), dtype=float)
    assert_equal(par.reduce(x, np.add, map=halved), items.sum() / 2)
    assert_equal(par.transform(lambda v: halved(v) + 1, x), items / 2 + 1)


def test_raw_operators_and_atomics_link(link):
    counts = np.zeros(2, np.float32)
    for plan in (
        par.reduce_into((F4, F4), (F4, F4), raw("join")),
        par.select_into(I4, I4, I8, raw("passes", state=(I4, 0))),
        par.reduce_into(I4, I4, par.RawOperator("add", ltoir=ltoir_of(SOURCE)), map=lambda v: v),
        par.transform_into(I4, F4, lambda v: atomic_add(counts, v, 1)),
    ):
        assert link(plan).startswith(b"\x7fELF")


@pytest.mark.parametrize(
    ("c_type", "dtype"),
    [("unsigned", "u4"), ("size_t", "u8"), ("long", "i8"), ("signed char", "i1"), ("bool", "?"), ("char", "?")],
)
def test_typed_pointers_that_fit(link, c_type, dtype):
    source = f'extern "C" __device__ void same(const {c_type}* x, {c_type}* result) {{ *result = *x; }}'
    sample = np.empty(0, dtype)
    assert link(par.transform_into(sample, sample, par.RawOperator("same", source=source))).startswith(b"\x7fELF")


def test_bad_raw_operators(link):
    signed = par.RawOperator("f", source='extern "C" __device__ void f(const int*, const int*, int*) {}')
    for match, operator, sample in [
        (r'oops\(1\): error: identifier "b" is undefined', par.RawOperator("oops", source="int a = b;"), I4),
        (r"(?s)device function missing.*\"missing\" is undefined", raw("missing"), I4),
        (r"greater that returns void and takes pointers to \(int64, int64, int64\)", raw("greater"), I8),
        (r"takes pointers to \(float32, float32, float32\)", raw("greater"), F4),
        (r"takes pointers to \(uint32, uint32, uint32\)", signed, I4.view(np.uint32)),
        ("device function scaled", raw("scaled", state=1.0), I4),
        ("device function f", par.RawOperator("f", source='extern "C" __global__ void f(int*, int*, int*) {}'), I4),
        ("the code of add cannot be linked", par.RawOperator("add", ltoir=b"junk"), I4),
        ("the code of other cannot be linked", par.RawOperator("other", ltoir=ltoir_of(SOURCE)), I4),
    ]:
        with pytest.raises(par.CompileError, match=match):
            link(par.reduce_into(sample, sample, operator))
    with pytest.raises(TypeError, match="code for a GPU, but the arrays are on the host"):
        par.reduce(np.int32([1, 2]), raw("add"))
    with pytest.raises(ValueError, match="name of a C function"):
        raw('add(); "')
    for keywords in ({}, {"source": SOURCE, "ltoir": b"x"}, {"source": b"x"}, {"ltoir": "x"}):
        with pytest.raises(TypeError, match="either source="):
            par.RawOperator("add", **keywords)
    with pytest.raises(TypeError, match=r"the state of op.* is a list"):
        par.reduce_into(I4, I4, raw("add", state=[1]))
    with pytest.raises(ValueError, match="not contiguous"):
        par.reduce_into(I4, I4, raw("add", state=np.ones(4)[::2]))
