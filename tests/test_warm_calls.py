"""No cache or shortcut answers for a call that only looks like an earlier one.

Each algorithm is called with one argument changed at a time: first with nothing remembered, then after warm calls.
"""

import collections

import numpy as np
import pytest
from conftest import assert_equal, host

import cuda.parallel as par
from cuda.parallel._runtime import declaration
from cuda.parallel._targets import target

N = 300
Point, Velocity = collections.namedtuple("Point", "x y"), collections.namedtuple("Velocity", "x y")


def above(limit):
    return lambda v: v > limit


def choices(on, rng):
    """For each keyword, a usual value and then the changes to it."""
    x, keys = on(rng.integers(-9, 9, 2 * N), np.int32), on(np.sort(rng.integers(0, 40, 2 * N)), np.int32)
    frozen = np.zeros(N, np.int64)
    frozen.flags.writeable = False
    views = [x[N:], x[: N - 1], x[: 2 * N : 2], x[N - 1 :: -1], x[:N].reshape(3, -1), x[:N].view(np.uint32)]
    flags = [1, 1.0, np.True_, "no", (False,), None]
    return {
        "x": [x[:N], *views, x[:N].view(np.float32)[:0], Point(x[:N], x[N:]), Velocity(x[:N], x[N:])],
        "keys": [keys[:N], keys[N:], keys[::2], keys[: N - 1]],
        "ordered": [keys[:N], keys[N:], keys[: N // 2], keys[::2].view(np.uint32)],
        "op": [np.add, max, lambda a, b: a, lambda a, b: b, np.subtract],
        "f": [lambda v: 1, lambda v: 1.0, lambda v: True, lambda v, k=2: k, lambda v, k=3: k, above(1)],
        "pred": [above(1), above(2), above(2.5), lambda v: v < 1],
        "key": [None, lambda v: -v, above(1), above(2)],
        "less": [None, lambda a, b: a > b],
        "map": [None, above(1), above(3)],
        "finish": [None, above(1)],
        "init": [1, 2, 1.0, True, 2**63, None, np.int8(1), np.ones(1, np.int8), np.full(1, 2, np.int8)],
        "out": [None, (N, np.int64), (N, np.int8), (N, np.float64), (N + 1, np.int64), ((), np.int64), frozen, x[:N]],
        "offsets": [None, on([0, 7, 90]), on([0, 8, 90]), on([0, 7, 90, 200])],
        "num_items": [N, N - 1, float(N), np.int64(N - 2), on(N - 3), N + 1, None, True, 0],
        "num_segments": [None, 2],
        "axis": [0, 0.0, False, (0,), (0.0,), -1, 1, None],
        "dtype": [None, np.int8, "int8", np.dtype(np.float32), float],
        "k": [2, 2.0, 3, np.int8(4), on(5), True],
        "bins": [4, 4.0, 5, np.int8(6), [0, 2, 9], [0, 3, 9]],
        "range": [(0, 8), (0.0, 9.0), (0, np.float32(8.1)), (0, on(7)), (8, 0), None],
        "side": ["left", "right", "LEFT"],
        "stream": [None, "junk"],
        **{name: [False, True, *flags] for name in ("keepdims", "reverse", "descending", "absolute", "exclusive")},
        **{name: [False, True, 1.0] for name in ("commutative", "fastmath", "largest")},
        **{f"return_{name}": [False, True] for name in ("index", "inverse", "counts")},
    }


FOLDING = "op init out dtype map finish commutative fastmath"
SORTING = "key less descending axis offsets num_segments out"
ALGORITHMS = {
    "reduce": f"x {FOLDING} axis keepdims offsets num_segments",
    "inclusive_scan": f"x {FOLDING} reverse axis offsets num_segments",
    "exclusive_scan": "x op init reverse out",
    "argmin": "x axis keepdims offsets num_segments absolute out",
    "argmax": "x axis out",
    "transform": "f x out dtype fastmath",
    "select": "x pred out fastmath",
    "partition": "x pred fastmath",
    "scan_by_key": f"keys x {FOLDING} exclusive",
    "reduce_by_key": "keys x op init dtype map finish commutative",
    "unique_by_key": "keys x",
    "run_length_encode": "x",
    "unique": "x return_index return_inverse return_counts",
    "sort": f"x {SORTING}",
    "argsort": f"x {SORTING} absolute",
    "sort_by_key": "keys x key descending",
    "top_k": "x k key largest axis offsets num_segments absolute",
    "histogram": "x bins range out",
    "searchsorted": "ordered x side axis offsets absolute out",
}


def facts(result):
    if isinstance(result, tuple):
        return type(result), [*map(facts, result)]
    return type(result), result.dtype, result.shape, host(result).tobytes()


def outcome(on, name, arguments):
    arguments = dict(arguments)
    if isinstance(arguments.get("out"), tuple):
        arguments["out"] = on.empty(*arguments["out"])
    original = arguments.get("out") is not None and arguments["out"].copy()
    leading = [arguments.pop(key) for key in list(arguments)[: 2 * (name in ("transform", "partition"))]]
    try:
        result = getattr(par, name)(*leading, **arguments)
        par.synchronize()
        return facts(result)
    except (TypeError, ValueError, OverflowError) as error:
        return type(error), str(error).rpartition(": ")[2]
    finally:
        if original is not False and getattr(original.flags, "writeable", True) and arguments["out"].dtype == np.int32:
            arguments["out"][...] = original  # it was the input


def forget_calls():
    for declared in declaration.ALGORITHMS.values():
        declared.dispatcher.forget()


def forget_kernels(monkeypatch, folder):
    forget_calls()
    monkeypatch.setenv("CUDA_PARALLEL_CACHE_DIR", str(folder))
    target._programs.clear()
    for function in (target._find_program, target._returned):
        function.cache_clear()


@pytest.mark.parametrize("name", ALGORITHMS)
def test_each_argument_in_turn(on, rng, name, monkeypatch, tmp_path):
    values = choices(on, rng)
    keywords = [*ALGORITHMS[name].split(), "num_items", "stream"]
    usual = {keyword: values[keyword][0] for keyword in keywords} | (
        {"axis": None} if "op" in keywords or "arg" in name else {}
    )
    usual = {keyword: usual[keyword] for keyword in keywords}
    calls = [usual | {keyword: value} for keyword in keywords for value in values[keyword]]
    calls += [usual | {"num_items": None, "x": x} for x in values["x"]]

    first = []
    for arguments in reversed(calls):
        forget_calls()
        first.insert(0, outcome(on, name, arguments))
    assert sum(len(result) == 4 or result[0] is tuple for result in first) > len(calls) // 4

    forget_kernels(monkeypatch, tmp_path)  # so that what shares a key is now built in the other order
    for arguments, expected in zip(calls, first, strict=True):
        for warm in (usual, usual | {"num_items": None}) * 17:
            outcome(on, name, warm)
        for _ in range(3):
            assert outcome(on, name, arguments) == expected, {k: v for k, v in arguments.items() if v is not usual[k]}


def test_a_plan_with_each_argument_in_turn(on, rng):
    x, out = on(rng.integers(0, 9, 2 * N)), on.empty(1, np.int64)
    temp, usual = on.scratch(4096), {"d_in": x[:N], "d_out": out, "num_items": N, "h_init": 1, "stream": None}
    changes = {
        "d_in": [x[N:], x[::2], x[: N - 1], x[:N].view(np.uint64), (x[:N],)],
        "d_out": [out.view(np.float64), x[:1], out[:0], None],
        "num_items": [N - 1, float(N), N + 1, on(7), None],
        "h_init": [2, 1.0, True, 2**63, None, np.ones(1, np.int64)],
        "stream": ["junk"],
    }

    def run(plan, temp, arguments):
        kept = x.copy()
        try:
            return plan(temp, **arguments), facts(arguments["d_out"]) if temp is not None else None
        except (TypeError, ValueError, OverflowError) as error:
            return type(error), str(error)
        finally:
            x[...] = kept

    warm = par.reduce_into(x, out, np.add, 1)
    for scratch in (None, temp):
        for arguments in (usual | {keyword: value} for keyword in changes for value in changes[keyword]):
            for _ in range(40):
                run(warm, scratch, usual)
            assert run(warm, scratch, arguments) == run(par.reduce_into(x, out, np.add, 1), scratch, arguments)


def test_an_option_in_a_tensor_is_read_at_each_call(on):
    torch = pytest.importorskip("torch")
    x, number, flag = on(np.arange(9)), torch.tensor(0), torch.tensor(False)
    offsets = on([0, 1, 3, 6, 9])
    for value in (2, 2, 2, 3):
        number.fill_(value), flag.fill_(value == 3)
        assert_equal(par.reduce(x, np.add, num_items=number), sum(range(value)))
        assert_equal(par.top_k(x, number)[0], [8, 7, 6][:value])
        assert_equal(par.reduce(x, np.add, offsets=offsets, num_segments=number), [0, 3, 12][:value])
        assert_equal(par.histogram(x, 1, (0, number)), [value + 1])
        assert_equal(par.argsort(x, descending=flag)[0], 8 * (value == 3))
