"""The largest drawdown of a random walk that is never in memory at once. Give a length, such as 1e10, to see more."""

import sys

import dask.array as da
import numpy as np
from dask.diagnostics import ProgressBar

import cuda.parallel as par


def lift(step):
    """A stretch of the walk: where it ends, its peak, its trough, and its largest fall."""
    return step, max(step, 0), min(step, 0), max(-step, 0)


def then(a, b):
    fall = max(a[3], b[3], a[1] - (a[0] + b[2]))
    return a[0] + b[0], max(a[1], a[0] + b[1]), min(a[2], a[0] + b[2]), fall


def drawdown(steps):
    return par.reduce(steps, then, map=lift, finish=lambda stretch: stretch[3])


def main(xp, length=20_000_000):
    steps = da.random.default_rng(0).integers(-1, 2, length, chunks=2**22).map_blocks(xp.asarray)
    result = drawdown(steps)  # nothing has run yet
    with ProgressBar():
        print("the largest fall is", result.compute())

    start = steps[:5_000_000]
    walk = xp.cumsum(xp.concatenate([xp.zeros(1, int), start.compute()]))
    assert int(drawdown(start).compute()) == int((par.inclusive_scan(walk, max) - walk).max())


if __name__ == "__main__":
    main(np, *(int(float(length)) for length in sys.argv[1:2]))
