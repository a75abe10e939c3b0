"""Moving averages, over a window and exponential. There each step is a map y -> a*y + b, and such maps compose."""

import numpy as np
import scipy.signal

import cuda.parallel as par


def then(f, g):
    return f[0] * g[0], f[1] * g[0] + g[1]


def window_average(x, width):
    return par.reduce(x, np.add, window=width, map=lambda x: (x, 1), finish=lambda total: total[0] / total[1])


def moving_average(x, alpha):
    return par.inclusive_scan(x, then, map=lambda x: (1 - alpha, alpha * x), finish=lambda f: f[1])


def main(xp):
    x = np.random.default_rng(0).normal(size=100_000)
    result = moving_average(xp.asarray(x), 0.1)
    assert xp.allclose(result, scipy.signal.lfilter([0.1], [1, -0.9], x))
    assert xp.allclose(window_average(xp.asarray(x), 50)[49:], np.convolve(x, np.full(50, 0.02), "valid"))
    print(result[:3])


if __name__ == "__main__":
    main(np)
