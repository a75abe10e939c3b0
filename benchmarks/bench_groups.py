"""Reductions by segment and by axis, and a sparse product."""

import functools
import runpy
from pathlib import Path

import cupy as cp
import numpy as np
import torch
from harness import OURS, PEER, compare, peer, peer_planned, planned, random, segment_lengths, tensor

import cuda.parallel as par

N = 2**26
TUNED = ["all 4", "Poisson, mean 5", "all 32", "all 1,024", "Zipf 1.8", "8 of 2^23"]
UNTUNED = ["mostly empty", "bimodal", "one giant among tiny", "sorted by length"]
sparse_product = runpy.run_path(str(Path(__file__).parents[1] / "examples/sparse_product.py"))["sparse_product"]

thread_per_list = cp.ElementwiseKernel(
    "raw float32 x, raw int64 offsets",
    "float32 total",
    "float sum = 0; for (long long j = offsets[i], end = offsets[i + 1]; j < end; ++j) sum += x[j]; total = sum",
)


@functools.cache
def offsets_of(name):
    return cp.asarray(np.cumsum(np.append(0, segment_lengths(name, N))))


def sums(x, offsets):
    running = cp.concatenate(
        [cp.zeros(1, np.int64), cp.cumsum(x, dtype=np.float64 if x.dtype.kind == "f" else np.int64)]
    )
    return running[offsets[1:]] - running[offsets[:-1]]


def theirs(x, offsets, out, **hint):
    if peer() is None:
        return None
    bounds = {"start_offsets_in": offsets[:-1], "end_offsets_in": offsets[1:]}
    arguments = {"d_in": x, "d_out": out, "op": peer().OpKind.PLUS, "h_init": np.zeros(1, x.dtype), **bounds}
    return peer_planned("make_segmented_reduce", out, " ".join(arguments), **arguments, num_segments=out.size, **hint)


def ours(x, op, offsets, out, init=None):
    return planned(par.reduce_into(x, out, op, init, offsets=offsets), out, x, out, None, init, None, offsets)


def distributions():
    for name in TUNED:
        offsets = offsets_of(name)
        x, out, longest = random(int(offsets[-1])), cp.empty(len(offsets) - 1, np.float32), int(cp.diff(offsets).max())
        t_x, t_offsets = tensor(x), tensor(offsets)
        contenders = {
            OURS: ours(x, np.add, offsets, out),
            PEER: theirs(x, offsets, out),
            f"{PEER}, told the longest": theirs(x, offsets, out, max_segment_size=longest),
            "PyTorch": lambda: torch.segment_reduce(t_x, "sum", offsets=t_offsets, unsafe=True),  # noqa: B023
            "one thread a list": functools.partial(thread_per_list, x, offsets, out) if longest <= 1024 else None,
        }
        floor = x.nbytes + offsets.nbytes + out.nbytes
        compare("segmented sum, about 2^26 float32", name, contenders, sums(x, offsets), floor, rtol=1e-3)


def other_cases():
    group = "other segmented reductions, about 2^26 items"
    cases = [(name, "float32", "sum") for name in UNTUNED]
    for name in ("Poisson, mean 5", "Zipf 1.8"):
        cases += [
            (name, "float64", "sum"),
            (name, "int8", "sum"),
            (name, "float32", "Python operator"),
            (name, "float32", "argmin"),
        ]
    for name, dtype, kind in [
        *cases,
        ("Poisson, mean 5", "float32", "(starts, ends)"),
        ("8 of 2^23", "float32", "(starts, ends)"),
    ]:
        offsets = offsets_of(name)
        x = random(int(offsets[-1]), dtype)
        out, expected = (
            cp.empty(len(offsets) - 1, np.int64 if kind == "argmin" or dtype == "int8" else dtype),
            sums(x, offsets),
        )
        if kind == "argmin":
            call = functools.partial(par.argmin, x, offsets=offsets, out=out)
            expected = par.argmin(x.get(), offsets=offsets.get())
        else:
            bounds = (offsets[:-1], offsets[1:]) if kind == "(starts, ends)" else offsets
            call = ours(x, (lambda a, b: a + b) if kind == "Python operator" else np.add, bounds, out, 0)
        compare(
            group, f"{name}; {dtype} {kind}", {OURS: call}, expected, x.nbytes + offsets.nbytes + out.nbytes, rtol=1e-3
        )


def axes():
    x = random(N)
    shapes = [(2**k, 2 ** (26 - k)) for k in (1, 5, 9, 13, 17, 21, 25)]
    for shape, axis in [
        *((shape, axis) for shape in shapes for axis in (0, 1)),
        ((256, 512, 512), 1),
        ((1001, 333, 201), 1),
    ]:
        view = x[: np.prod(shape)].reshape(shape)
        contenders = {
            OURS: functools.partial(par.reduce, view, np.add, axis=axis),
            f"{OURS}, Python operator": functools.partial(par.reduce, view, lambda a, b: a + b, axis=axis),
            "CuPy": functools.partial(view.sum, axis),
            "PyTorch": functools.partial(tensor(view).sum, axis),
        }
        expected = contenders["PyTorch"]()
        compare(
            "sum along an axis, float32",
            f"{shape}, axis {axis}",
            contenders,
            expected,
            view.nbytes + expected.nbytes,
            rtol=1e-3,
        )


def sparse():
    import cupyx.scipy.sparse

    offsets = cp.asarray(np.cumsum(np.append(0, np.minimum(segment_lengths("Zipf 1.8", N), 2**17))), np.int32)
    count, columns = int(offsets[-1]), 2**20
    indices = (random(count + 1)[:count] * (columns - 1)).astype(np.int32)
    matrix = cupyx.scipy.sparse.csr_matrix((random(count), indices, offsets), (len(offsets) - 1, columns))
    matrix.has_canonical_format = True  # or CuPy would sort it first
    vector = random(columns)
    contenders = {OURS: lambda: sparse_product(matrix, vector), "cuSPARSE": lambda: matrix @ vector}
    compare(
        "sparse product",
        f"power-law rows, {count:,} entries",
        contenders,
        matrix @ vector,
        8 * count + 2 * offsets.nbytes,
        rtol=1e-3,
    )


SUITES = [distributions, other_cases, axes, sparse]
