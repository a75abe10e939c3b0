"""Whole reductions on the GPU: call time, device time, and the wait for a first result."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import cupy as cp
import numpy as np
import torch
from harness import OURS, PEER, call_time, check, compare, peer, peer_planned, planned, random, record, tensor

import cuda.parallel as par


def add(a, b):
    return a + b


def larger(a, b):
    return a if a > b else b


def peer_op(op):
    return peer() and {np.add: peer().OpKind.PLUS, np.maximum: peer().OpKind.MAXIMUM}.get(op, op)


def ours(x, out, op, init):
    return planned(par.reduce_into(x, out, op, init), out, x, out, None, init)


def theirs(x, out, op, init, num_items=None):
    arguments = {"d_in": x, "d_out": out, "op": peer_op(op), "h_init": init, "num_items": num_items or x.size}
    return peer_planned("make_reduce_into", out, "d_in d_out op h_init", **arguments)


def calls_with(library, x, out, temp, op):
    """Written out in full, so that no wrapper is timed with them."""
    init, n, kind, cc = np.zeros(1, np.float32), len(x), peer_op(op), peer()
    case = f"{library}, {'built-in' if op is np.add else 'Python operator'}"
    plan = par.reduce_into(x, out, op, init)
    other = cc and cc.make_reduce_into(d_in=x, d_out=out, op=kind, h_init=init)
    for group, our_call, their_call in [
        (
            "planned call",
            lambda: plan(temp, x, out, n, init),
            lambda: other(temp_storage=temp, d_in=x, d_out=out, num_items=n, op=kind, h_init=init),
        ),
        (
            "one call with out=",
            lambda: par.reduce(x, op, init, out=out),
            lambda: cc.reduce_into(d_in=x, d_out=out, num_items=n, op=kind, h_init=init),
        ),
    ]:
        times = {}
        for name, call in ((OURS, our_call), (PEER, cc and their_call)):
            if call:
                out[0] = 0
                times[name] = call_time(call)
                check(out, x.sum())
        record(f"reduce: {group}, 1,024 items", case, "µs", times)
    contenders = {OURS: lambda: par.reduce(x, op), library: lambda: x.sum()}
    compare("reduce: one call that allocates, 1,024 items", case, contenders, x.sum(), timer=call_time)


def calls():
    arrays = random(1024), cp.zeros(1, np.float32), cp.empty(2**20, np.uint8)
    for op in (np.add, add):
        calls_with("CuPy", *arrays, op)
        calls_with("PyTorch", *map(tensor, arrays), op)
    for library, x in (("CuPy", random(100_003)), ("PyTorch", tensor(random(100_003)))):
        contenders = {OURS: lambda x=x: par.reduce(x, np.add), library: lambda x=x: x.sum()}
        compare("reduce: one call that allocates, 100,003 items", library, contenders, x.sum(), timer=call_time)
    x, times = random(4000), {}
    for name, call in ((OURS, lambda x: par.reduce(x, np.add)), ("CuPy", lambda x: x.sum())):
        views = (x[: 1 + n % 3999] for n in range(10**6))
        times[name] = call_time(lambda: call(next(views)), 700)  # noqa: B023
    record("reduce: a new length in each call", "a slice, then its sum", "µs", times)


def device_case(group, case, x, builtin, python, result_type):
    out, init, t = cp.empty(1, result_type), np.zeros(1, result_type), tensor(x)
    is_sum = builtin is np.add
    contenders = {
        OURS: ours(x, out, builtin, init),
        f"{OURS}, Python operator": ours(x, out, python, init),
        PEER: theirs(x, out, builtin, init),
        "CuPy": (lambda: x.sum(dtype=result_type)) if is_sum else x.max,
        "PyTorch": t.sum if is_sum else t.max,
    }
    compare(group, case, contenders, contenders["CuPy"](), x.nbytes if x.size > 2**24 else None)


def device():
    for n in (2**16, 2**18, 2**20, 3_000_017, 2**22, 2**24):
        device_case("reduce: device time", f"sum of {n:,} float32", random(n), np.add, add, np.float32)
    for name, dtype, builtin, python, result_type in [
        ("max", "int8", np.maximum, larger, "int8"),
        ("max", "int16", np.maximum, larger, "int16"),
        ("sum", "float32", np.add, add, "float32"),
        ("sum", "float64", np.add, add, "float64"),
        ("sum into int64", "uint8", np.add, add, "int64"),
    ]:
        x = random(2**28 + 1, dtype)
        for label, view in (("", x[:-1]), (", unaligned", x[1:])):
            device_case("reduce: device time, 2^28 items", f"{dtype} {name}{label}", view, builtin, python, result_type)
        torch.cuda.empty_cache()


FIRST_RESULT = """
import sys, time, numpy as np, cupy as cp
x, out, init = cp.asarray(np.ones(1024, np.float32)), cp.empty(1, np.float32), np.zeros(1, np.float32)
start = time.perf_counter()
if sys.argv[1] == "cuda.parallel":
    import cuda.parallel as par
    builtin, reduce = np.add, lambda op: par.reduce(x, op, init, out=out)
else:
    import cuda.compute as cc
    builtin, reduce = cc.OpKind.PLUS, lambda op: cc.reduce_into(d_in=x, d_out=out, num_items=1024, op=op, h_init=init)
operators = [(lambda a, b: a + b, 1024), (lambda a, b: a if a > b else b, 1)]
for op, expected in [(builtin, 1024)] if sys.argv[2] == "built-in" else operators:
    reduce(op)
    assert out.get() == expected
    print(time.perf_counter() - start)
    start = time.perf_counter()
"""


def first_results(name="reduce", program=FIRST_RESULT):
    """From before the import to the result on the host, in a process that has already made its CuPy arrays."""

    def run(library, kind, cache):
        command = [sys.executable, "-c", program, library, kind]
        environment = os.environ | {"CUDA_PARALLEL_CACHE_DIR": cache}
        return [
            *map(float, subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout.split())
        ]

    for kind in ("built-in", "Python operator"):
        with tempfile.TemporaryDirectory() as cache:
            seconds = {library: run(library, kind, cache) for library in ([OURS, PEER] if peer() else [OURS])}
            again = run(OURS, kind, cache)
        for position, case in enumerate([f"{kind}, empty cache", "a further operator"][: len(again)]):
            record(f"{name}: first result", case, "s", {library: times[position] for library, times in seconds.items()})
        record(f"{name}: first result", f"{kind}, second process", "s", {OURS: again[0]})


def memory():
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * 4096 + cp.get_default_memory_pool().total_bytes()

    x, sizes = random(20_000), []
    for count in (10_000, 1_000_000):
        for k in range(count):
            par.reduce(x, add, k)
        cp.cuda.Device().synchronize()
        sizes.append(resident())
    record("reduce: memory", "growth over a million calls", "KiB", {OURS: (sizes[1] - sizes[0]) / 1024})
    out = cp.empty(1, np.complex128)
    ones = par.ConstantIterator(1j)
    record(
        "reduce: memory",
        "scratch for 2^40 complex128",
        "KiB",
        {OURS: par.reduce_into(ones, out, add)(None, ones, out, 2**40) / 1024},
    )


SUITES = [calls, device, first_results, memory]
