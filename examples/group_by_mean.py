"""The mean of each group, for keys in no order: sort by key, then reduce the runs."""

import numpy as np

import cuda.parallel as par


def group_means(keys, x):
    return par.reduce_by_key(*par.sort_by_key(keys, x), np.add, map=lambda x: (x, 1), finish=lambda t: t[0] / t[1])


def main(xp):
    rng = np.random.default_rng(0)
    keys, x = rng.integers(0, 100, 100_000), rng.random(100_000)
    groups, means = group_means(xp.asarray(keys), xp.asarray(x))
    assert groups.tolist() == list(range(100))
    assert xp.allclose(means, np.bincount(keys, x) / np.bincount(keys))
    print(means[:3])


if __name__ == "__main__":
    main(np)
