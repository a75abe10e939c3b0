"""Scans, selection and reduction by key."""

import functools

import cupy as cp
import numpy as np
from bench_groups import TUNED, offsets_of, sums
from bench_reduce import FIRST_RESULT, add, first_results, peer_op
from harness import OURS, PEER, call_time, check, compare, peer, peer_planned, planned, random, record, tensor

import cuda.parallel as par

N = 2**26
close = functools.partial(compare, rtol=1e-3)


def whole():
    x, out = random(N), cp.empty(N, np.float32)
    for case, op in (("built-in", np.add), ("Python operator", add)):
        arguments = {"d_in": x, "d_out": out, "op": peer_op(op), "init_value": None}
        contenders = {
            OURS: planned(par.inclusive_scan_into(x, out, op), out, x, out),
            PEER: peer_planned("make_inclusive_scan", out, " ".join(arguments), **arguments, num_items=N),
            "CuPy": x.cumsum,
            "PyTorch": functools.partial(tensor(x).cumsum, 0),
        }
        close("inclusive sum, 2^26 float32", case, contenders, x.cumsum(dtype=float), 8 * N)


def calls():
    x, out, temp, cc = random(1024), cp.empty(1024, np.float32), cp.empty(2**16, np.uint8), peer()
    for op, case in ((np.add, "built-in"), (add, "Python operator")):
        plan, kind = par.inclusive_scan_into(x, out, op), peer_op(op)
        other = cc and cc.make_inclusive_scan(d_in=x, d_out=out, op=kind, init_value=None)
        for group, our_call, their_call in [
            (
                "planned",
                lambda: plan(temp, x, out, 1024, None),  # noqa: B023
                lambda: other(temp_storage=temp, d_in=x, d_out=out, op=kind, init_value=None, num_items=1024),  # noqa: B023
            ),
            (
                "one call with out=",
                lambda: par.inclusive_scan(x, op, out=out),  # noqa: B023
                lambda: cc.inclusive_scan(d_in=x, d_out=out, op=kind, init_value=None, num_items=1024),  # noqa: B023
            ),
        ]:
            times = {}
            for name, call in ((OURS, our_call), (PEER, cc and their_call)):
                if call:
                    times[name] = call_time(call)
                    check(out, x.cumsum())
            record("scan: call time, 1,024 items", f"{group}, {case}", "µs", times)


def first_scans():
    program = FIRST_RESULT.replace("cp.empty(1,", "cp.empty(1024,").replace("out.get()", "out.get()[-1]")
    program = program.replace("par.reduce(x, op, init,", "par.inclusive_scan(x, op,")
    first_results("scan", program.replace("cc.reduce_into", "cc.inclusive_scan").replace(", h_init=init", ""))


def groups():
    group = "scans in groups, about 2^26 float32"
    for name in TUNED:
        offsets = offsets_of(name)
        x = random(int(offsets[-1]))
        out, running = cp.empty_like(x), x.cumsum(dtype=float)
        starts = offsets[cp.searchsorted(offsets, cp.arange(len(x)), "right") - 1]
        contenders = {OURS: functools.partial(par.inclusive_scan, x, np.add, offsets=offsets, out=out)}
        close(
            group, f"segments: {name}", contenders, running - running[starts] + x[starts], 2 * x.nbytes + offsets.nbytes
        )
    x, out = random(N), cp.empty(N, np.float32)
    for shape in [(2**k, 2 ** (26 - k)) for k in (1, 6, 13, 20, 25)]:
        for axis in (0, 1):
            view = x.reshape(shape)
            contenders = {OURS: functools.partial(par.inclusive_scan, view, np.add, axis=axis, out=out.reshape(shape))}
            if shape[axis] <= 2**13:  # on longer axes it takes up to seconds
                contenders["PyTorch"] = functools.partial(tensor(view).cumsum, axis)
            close(group, f"{shape}, axis {axis}", contenders, view.cumsum(axis, dtype=float), 8 * N)
    a, b, h = x.reshape(4096, -1), random(N + 1)[:N].reshape(4096, -1), out.reshape(4096, -1)

    def recurrence():
        par.inclusive_scan(
            (a, b), lambda f, g: (f[0] * g[0], f[1] * g[0] + g[1]), axis=-1, out=(par.DiscardIterator(), h)
        )
        return h[:, 1:]

    recurrence()
    close(group, "h = a*h + b, (4096, 16384)", {OURS: recurrence}, a[:, 1:] * h[:, :-1] + b[:, 1:], 12 * N)


class Cut:
    """A two-phase result, cut to its length only when it is checked."""

    def __init__(self, array, count):
        self.get = lambda: array[: int(count[0])].get()


def below(bound):
    bound = np.float32(bound)
    return lambda x: x < bound


def selections():
    x, out, count = random(N), cp.empty(N, np.float32), cp.empty(1, np.int64)
    for share in (0.01, 0.5, 0.99):
        arguments = {"d_in": x, "d_out": out, "d_num_selected_out": count, "cond": below(share)}
        expected = x[x < np.float32(share)]
        contenders = {
            OURS: planned(par.select_into(x, out, count, below(share)), Cut(out, count), x, out, count),
            PEER: peer_planned("make_select", Cut(out, count), " ".join(arguments), **arguments, num_items=N),
        }
        compare("select, 2^26 float32", f"keeping {share:.0%}", contenders, expected, x.nbytes + expected.nbytes)
    for length in (1, 10, 10_000):
        heads = random(N + 2)[:N] < 1 / length
        heads[0] = True
        keys, keys_out = cp.cumsum(heads, dtype=np.int32), cp.empty(N, np.int32)
        arrays, expected = (keys, x, keys_out, out, count), sums(x, cp.append(cp.flatnonzero(heads), N))
        contenders = {OURS: planned(par.reduce_by_key_into(*arrays, np.add), Cut(out, count), *arrays)}
        close(
            "reduce_by_key, 2^26 int32 and float32",
            f"runs of mean length {length:,}",
            contenders,
            expected,
            8 * (N + len(expected)),
        )


SUITES = [whole, calls, first_scans, groups, selections]
