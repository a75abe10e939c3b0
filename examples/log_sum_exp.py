"""log(sum(exp(x))) in one pass, without overflow. The running sum is kept relative to the running maximum."""

import math

import numpy as np

import cuda.parallel as par


def merge(a, b):
    high, low = (a, b) if a[0] >= b[0] else (b, a)
    # Equal maxima may both be infinite, and then their difference is NaN.
    return high[0], high[1] + low[1] * (1 if low[0] == high[0] else math.exp(low[0] - high[0]))


def log_sum_exp(x):
    return par.reduce(x, merge, (-np.inf, 0), map=lambda x: (x, np.float32(1)), finish=finish)


def finish(total):
    return total[0] + math.log(total[1])


def main(xp):
    for x in (np.linspace(-1000, 1000, 100_001), [-np.inf, -np.inf], [-np.inf, 2], [np.inf, 1], [np.nan, 1], []):
        np.testing.assert_allclose(float(log_sum_exp(xp.asarray(x))), np.logaddexp.reduce(x))
    print(log_sum_exp(xp.asarray([1000.0, 1000.0])))


if __name__ == "__main__":
    main(np)
