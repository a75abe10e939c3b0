"""The CPU's labels, unique, join and windows beside Polars, PyTorch and NumPy."""

from functools import partial

import numpy as np
import polars as pl
import torch
from harness import OURS, compare, host_time

import cuda.parallel as par

N = 2**24
rng = np.random.default_rng(0)
timed = partial(compare, "CPU: groups and keys, 2^24 items", timer=host_time)


class Sums:
    """Polars' result, put in order only when it is checked."""

    def __init__(self, frame, count):
        self.frame = frame.group_by("label").agg(pl.col("x").sum())
        self.get = lambda: np.bincount(self.frame["label"], self.frame["x"], count)


def labels():
    x = rng.integers(-1, 2, N).astype(np.float32)  # so that the others' serial sums are exact
    for count in (10, 1000, 10**5, 10**7):
        own = rng.integers(0, count, N, np.int32)
        contenders = {
            OURS: partial(par.reduce, x, np.add, labels=own, num_segments=count),
            "Polars": partial(Sums, pl.DataFrame({"label": own, "x": x}), count),
            "PyTorch": lambda: torch.zeros(count).index_add_(0, torch.from_numpy(own), torch.from_numpy(x)),  # noqa: B023
            "NumPy": partial(np.bincount, own, x, count),
        }
        timed(f"sum into {count:,} labels", contenders, contenders["NumPy"]())


def counted(frame):
    return tuple(frame.group_by("key").len().sort("key").get_columns())


def keys():
    for distinct in (1000, 10**6):
        right = rng.integers(-(2**62), 2**62, distinct)
        left = right[places := rng.integers(0, distinct, N)]
        contenders = {
            OURS: partial(par.unique, left, return_counts=True),
            "Polars": partial(counted, pl.DataFrame({"key": left})),
            "PyTorch": partial(torch.from_numpy(left).unique, return_counts=True),
            "NumPy": partial(np.unique, left, return_counts=True),
        }
        timed(f"unique with counts, {distinct:,} int64", contenders, contenders["NumPy"]())
    frames = pl.DataFrame({"key": left}).with_row_index("i"), pl.DataFrame({"key": right}).with_row_index("j")
    contenders = {
        OURS: partial(par.join, left, right),
        "Polars": lambda: tuple(frames[0].join(frames[1], "key", maintain_order="left").select("i", "j").get_columns()),
    }
    timed("join with 10^6 int64", contenders, (np.arange(N), places))


def windows():
    x = rng.random(N, np.float32)
    contenders = {
        OURS: partial(par.reduce, x, max, window=1000),
        "Polars": partial(pl.Series(x).rolling_max, 1000, min_samples=1),
    }
    timed("rolling maximum of 1,000", contenders, contenders["Polars"]())


SUITES = [labels, keys, windows]
