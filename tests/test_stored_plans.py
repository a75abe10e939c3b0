"""Plans that were pickled earlier open, and do what new ones do.

Each file in `stored` holds the cases' pickles in one format. For a new format, add a file and keep the others:
`python -c "import test_stored_plans as t; t.store('NAME')"` in this folder.
"""

import itertools
import pickle
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from conftest import assert_equal, host

import cuda.parallel as par

STORED = Path(__file__).with_name("stored")
KEYS = [1, 1, 2, 3, 3, 3]


class Pair(NamedTuple):
    low: int
    high: int


def greater(a, b):
    return a > b


def odd(v):
    return v % 2 == 1


def large(v):
    return v > 5


def plus(a, b):
    return a + b


def widest(a, b):
    return Pair(min(a.low, b.low), max(a.high, b.high))


def paired(v, scale=2):
    return Pair(v, v * scale)


# A pickle holds the bytecode of an iterator's function, and with it the name of its file.
paired.__code__ = paired.__code__.replace(co_filename="test_stored_plans.py")


def cases(on):
    """For each: the algorithm, its arrays, its other arguments by position and by name, and those of a run."""
    x, keys, cuts, order = on([7, 2, 9, 4, 4, 1]), on(KEYS), {"offsets": on([0, 2, 6])}, on([5, 0, 3, 1, 2, 4])
    table, edges, one = x.reshape(2, 3), on([0, 3, 10]), {"h_init": 1}
    records = on(np.array([(1, 2.5), (3, 4.0)], [("n", ">i4"), ("w", "f8")]))

    def out(*shape, dtype=np.int64):
        return on(np.zeros(shape or 6, dtype))

    lazy = par.PermutationIterator(par.ReverseIterator(x), par.ShuffleIterator(6, 3))
    lazy = par.ZipIterator(lazy, par.CountingIterator(), par.ConstantIterator(2.5), par.CacheModifiedInputIterator(x))
    sinks = out(), par.TransformOutputIterator(out(dtype=float), np.sqrt), par.DiscardIterator(), out()
    low, labels, mask = {"h_init": np.array([3, 0, 9])}, {"labels": keys}, {"where": x > 2}
    return {
        "reduce": ("reduce", [x, out(1)], [plus, 0], {"map": abs, "commutative": True}, one),
        "reduce axis": ("reduce", [table, out(2, 1)], [np.add], {"axis": 1, "keepdims": True, "dtype": "i8"}, {}),
        "reduce offsets": ("reduce", [x, out(2)], [max, np.int64(0)], cuts, cuts | {"h_init": np.int64(8)}),
        "sub-arrays": ("reduce", [par.SubarrayIterator(table), out(3)], [np.maximum, low["h_init"]], {}, low),
        "bytecode": ("reduce", [par.TransformIterator(x, paired), Pair(out(1), out(1))], [widest], {}, {}),
        "iterators": ("inclusive_scan", [lazy, sinks], [np.add], {}, {}),
        "argmin": ("argmin", [x, out(2)], [], cuts | {"absolute": True}, cuts),
        "argmax": ("argmax", [table, out(1, 3)], [], {"axis": 0, "keepdims": True}, {}),
        "inclusive_scan": ("inclusive_scan", [x[::2], out(3)], [plus, None, True], {"finish": odd}, {}),
        "exclusive_scan": ("exclusive_scan", [x, out()], [np.add, 0], cuts, cuts | one),
        "scan_by_key": ("scan_by_key", [keys, x, out()], [plus, 0], {"exclusive": True}, one),
        "reduce_by_key": ("reduce_by_key", [keys, x, out(), out(), out(1)], [np.add], {"map": odd}, {}),
        "unique_by_key": ("unique_by_key", [keys, x, out(), out(), out(1)], [], {}, {}),
        "run_length_encode": ("run_length_encode", [keys, out(), out(), out(1)], [], {}, {}),
        "histogram": ("histogram", [x, out(3)], [3, (0, 9)], {}, {}),
        "histogram edges": ("histogram", [x, out(2)], [edges], {}, {"bins": edges}),
        "searchsorted": ("searchsorted", [keys, x, out()], ["right"], {}, {}),
        "select": ("select", [x, out(), out(1)], [odd], {}, {}),
        "partition": ("partition", [x, out(), out(), out(), out(3)], [large, odd], {}, {}),
        "sort": ("sort", [x, out()], [], cuts | {"descending": True}, cuts),
        "sort records": ("sort", [records, on(host(records)[::-1])], [], {"axis": 0}, {}),
        "argsort": ("argsort", [table, out(2, 3)], [None, greater], {"axis": 0}, {}),
        "sort_by_key": ("sort_by_key", [x, order, out(), out()], [odd], {}, {}),
        "top_k": ("top_k", [table, out(2, 2), out(2, 2)], [2], {"largest": False}, {}),
        "transform": ("transform", [x, keys, out()], [plus], {"fastmath": True}, {}),
        "labels": (
            "reduce",
            [(x, x), (out(4), out(4))],
            [(np.add, max)],
            labels | mask | {"num_segments": 4},
            labels | mask,
        ),
        "window": ("reduce", [par.SegmentIterator(edges)[:6], (out(), out())], [np.add], {"window": 2}, {}),
        "group": ("group", [keys, out(), out(5)], [4], {}, {}),
        "unique": ("unique", [x, (out(), out()), out(1)], [], {"return_inverse": True}, {}),
        "isin": ("isin", [x, keys, out()], [], {"invert": True}, {}),
        "join": ("join", [x, keys, out(8), out(8), out(1)], ["left"], {}, {}),
        "quantile": ("quantile", [x, out(1, dtype=float)], [0.5, "hazen"], {}, {"q": 0.3}),
        "mask": ("select", [x, out(), out(1)], [x > 2], {}, mask),
        "weights": ("histogram", [(x, keys), out(3, 2)], [(3, 2), [(0, 9), (0, 4)]], {"weights": x}, {"weights": x}),
    }


def build(algorithm, arrays, arguments, keywords, _):
    return getattr(par, f"{algorithm}_into")(*arrays, *arguments, **keywords)


def store(name):
    protocols = itertools.cycle(range(pickle.HIGHEST_PROTOCOL + 1))
    plans = {label: pickle.dumps(build(*case), next(protocols)) for label, case in cases(np.array).items()}
    (STORED / f"{name}.pickle").write_bytes(pickle.dumps((sys.version_info[:2], plans)))


def load(path):
    python, plans = pickle.loads(path.read_bytes())
    if python != sys.version_info[:2]:
        del plans["bytecode"]
    return {label: pickle.loads(plan) for label, plan in plans.items()}


def arrays_in(part):
    parts = part if isinstance(part, tuple | list) else getattr(part, "_parts", None)
    return [part] * hasattr(part, "dtype") if parts is None else [found for p in parts for found in arrays_in(p)]


def results(on, plan, case):
    on.run(plan, *case[1], **case[4])
    return tuple(host(array) for array in arrays_in(case[1]))


@pytest.fixture(params=sorted(STORED.iterdir()), ids=lambda path: path.stem)
def path(request):
    return request.param


def test_stored_plans_run_as_new_ones(on, path):
    for label, plan in load(path).items():
        case = cases(on)[label]
        new, before = build(*case), [host(array).copy() for array in arrays_in(case[1])]
        assert isinstance(plan, par.Plan) and repr(plan) == repr(new)
        found = results(on, pickle.loads(pickle.dumps(plan)), cases(on)[label])
        assert_equal(found, results(on, new, case))
        assert not all(map(np.array_equal, found, before)), label


def test_a_stored_plan_keeps_its_iterators_for_precompiling(path):
    pytest.importorskip("numba.cuda")
    assert load(path)["iterators"].precompile("sm_90") == build(*cases(np.array)["iterators"]).precompile("sm_90")


def test_a_stored_plan_opens_before_the_package_is_imported(python, path):
    program = f"""
        import pickle, subprocess
        plan = pickle.loads(open({str(path)!r}, "rb").read())[1]["top_k"]
        reader = "import pickle, sys; print(pickle.load(sys.stdin.buffer))"
        subprocess.run([sys.executable, "-c", reader], input=plan, check=True)
    """
    assert python(program).stdout.startswith("<plan top_k(d_in: int64")
