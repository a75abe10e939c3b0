"""Mean and variance in one pass, without the cancellation of summing squares."""

import numpy as np

import cuda.parallel as par


def lift(x):
    return np.float32(1), x, np.float32(0)  # count, mean, sum of squared deviations


def merge(a, b):
    count = a[0] + b[0]
    share, gap = b[0] / count, b[1] - a[1]
    return count, a[1] + gap * share, a[2] + b[2] + gap * gap * a[0] * share


def mean_and_variance(x):
    return par.reduce(x, merge, map=lift, finish=lambda m: (m[1], m[2] / m[0]), commutative=True)


def main(xp):
    x = np.random.default_rng(0).normal(1000, 2, 1_000_000).astype(np.float32)
    mean, variance = mean_and_variance(xp.asarray(x))
    np.testing.assert_allclose([float(mean), float(variance)], [x.mean(dtype=float), x.var(dtype=float)], 1e-4)
    print(mean, variance)


if __name__ == "__main__":
    main(np)
