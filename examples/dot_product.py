"""A dot product with no temporary array."""

import numpy as np

import cuda.parallel as par


def dot(x, y):
    return par.reduce((x, y), np.add, map=lambda pair: pair[0] * pair[1])


def main(xp):
    x, y = xp.asarray(np.random.default_rng(0).random((2, 100_000)))
    np.testing.assert_allclose(float(dot(x, y)), float((x * y).sum()))
    print(dot(x, y))


if __name__ == "__main__":
    main(np)
