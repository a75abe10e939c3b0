"""Replaces each missing value by the last one present above it."""

import math

import numpy as np

import cuda.parallel as par


def forward_fill(table):
    return par.inclusive_scan(table, lambda earlier, x: earlier if math.isnan(x) else x, axis=0)


def main(xp):
    nan = np.nan
    filled = forward_fill(xp.asarray([[1, nan], [nan, 2], [nan, nan], [4, nan]]))
    np.testing.assert_array_equal(filled.tolist(), [[1, nan], [1, 2], [1, 2], [4, 2]])
    print(filled)


if __name__ == "__main__":
    main(np)
