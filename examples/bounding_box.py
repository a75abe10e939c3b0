"""The bounding box of an (n, 3) array of points, in one pass."""

import numpy as np

import cuda.parallel as par


def union(a, b):
    return np.minimum(a[0], b[0]), np.maximum(a[1], b[1])


def bounding_box(points):
    return par.reduce(par.SubarrayIterator(points), union, map=lambda point: (point, point))


def main(xp):
    points = xp.asarray(np.random.default_rng(0).normal(size=(100_000, 3)), np.float32)
    low, high = bounding_box(points)
    assert (low == points.min(0)).all() and (high == points.max(0)).all()
    print(low, high)


if __name__ == "__main__":
    main(np)
