"""Reductions through iterators, and transforms, beside the natural CuPy and PyTorch expressions."""

import runpy
from pathlib import Path

import cupy as cp
import numpy as np
import torch
from bench_reduce import theirs
from harness import OURS, PEER, call_time, compare, peer, random, tensor

import cuda.parallel as par

N = 2**28
mean_and_variance = runpy.run_path(str(Path(__file__).parents[1] / "examples/mean_and_variance.py"))[
    "mean_and_variance"
]


def square(x):
    return np.int64(x) * x


def product(pair):
    return pair[0] * pair[1]


def reductions():
    group, cc = "fused reductions, 2^28 items", peer()
    small, x, y = random(N, "uint8"), random(N), random(N + 1)[:N]
    t_small, t_x, t_y = map(tensor, (small, x, y))
    count, total = cp.empty(1, np.int64), cp.empty(1, np.float32)
    contenders = {
        OURS: lambda: par.reduce(small, np.add, map=lambda x: x * x, dtype=np.int64),
        PEER: cc and theirs(cc.TransformIterator(small, square), count, np.add, np.zeros(1, np.int64), N),
        "CuPy": lambda: (small.astype(np.int64) ** 2).sum(),
        "PyTorch": lambda: (t_small.long() ** 2).sum(),
    }
    compare(group, "sum of squares, uint8 into int64", contenders, contenders["CuPy"](), N)
    contenders = {
        OURS: lambda: par.reduce((x, y), np.add, map=product),
        PEER: cc
        and theirs(cc.TransformIterator(cc.ZipIterator(x, y), product), total, np.add, np.zeros(1, np.float32), N),
        "CuPy": lambda: (x * y).sum(),
        "PyTorch": lambda: (t_x * t_y).sum(),
    }
    compare(group, "dot product through a zip", contenders, contenders["CuPy"](), 8 * N)
    contenders = {OURS: lambda: mean_and_variance(x), "PyTorch": lambda: (t_x.mean(), ((t_x - t_x.mean()) ** 2).mean())}
    contenders["CuPy"] = lambda: (x.mean(), ((x - x.mean()) ** 2).mean())
    contenders["PyTorch, var_mean"] = lambda: torch.var_mean(t_x, correction=0)[::-1]
    compare(group, "mean and variance of float32", contenders, contenders["PyTorch"](), 4 * N)
    halves = t_x.bfloat16()
    contenders = {OURS: lambda: par.reduce(halves, np.add), "PyTorch": lambda: halves.sum(dtype=torch.float32)}
    compare(group, "bfloat16 sum", contenders, contenders["PyTorch"](), 2 * N)


def transforms():
    group, n = "transform, 2^26 float32", 2**26
    x, y, z = (random(n + k)[:n] for k in range(3))
    out = cp.empty_like(x)
    t_x, t_y, t_z, t_out = map(tensor, (x, y, z, out))

    def double(x):
        return x + x

    contenders = {
        OURS: lambda: par.transform(double, x, out=out),
        PEER: peer_unary(x, out, double),
        "PyTorch": lambda: torch.mul(t_x, 2, out=t_out),
    }
    compare(group, "one input", contenders, x * 2, 8 * n)
    contenders = {
        OURS: lambda: par.transform(lambda x, y: x + y, x, y, out=out),
        "PyTorch": lambda: torch.add(t_x, t_y, out=t_out),
    }
    compare(group, "two inputs", contenders, x + y, 12 * n)
    contenders = {
        OURS: lambda: par.transform(lambda x, y, z: x * y + z, x, y, z, out=out),
        "PyTorch": lambda: torch.addcmul(t_z, t_x, t_y, out=t_out),
    }
    compare(group, "three inputs", contenders, x * y + z, 16 * n)
    matrix, row, t_matrix, t_row = x.reshape(-1, 4096), y[:4096], t_x.view(-1, 4096), t_y[:4096]
    contenders = {OURS: lambda: par.transform(lambda x, y: x + y, matrix, row), "PyTorch": lambda: t_matrix + t_row}
    compare(group, "a matrix and a broadcast row", contenders, matrix + row, 8 * n)
    contenders = {
        OURS: lambda: par.transform(double, x[1:], out=out[1:]),
        "PyTorch": lambda: torch.mul(t_x[1:], 2, out=t_out[1:]),
    }
    compare(group, "unaligned", contenders, x[1:] * 2, 8 * n)


def peer_unary(x, out, op):
    if peer() is None:
        return None
    plan = peer().make_unary_transform(d_in=x, d_out=out, op=op)
    return lambda: (plan(d_in=x, d_out=out, op=op, num_items=x.size), out)[1]


def fresh_iterator():
    x, out, init, cc = random(1024), cp.zeros(1, np.float32), np.zeros(1, np.float32), peer()

    def their_call():
        squares = cc.TransformIterator(x, lambda x: x * x)
        cc.reduce_into(d_in=squares, d_out=out, num_items=1024, op=cc.OpKind.PLUS, h_init=init)
        return out

    contenders = {
        OURS: lambda: par.reduce(par.TransformIterator(x, lambda x: x * x), np.add, init, out=out),
        PEER: cc and their_call,
    }
    compare("one call, 1,024 items", "through a new iterator and lambda", contenders, (x * x).sum(), timer=call_time)


SUITES = [reductions, transforms, fresh_iterator]
