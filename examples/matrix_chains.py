"""The pose of every joint of many kinematic chains: running products of 4x4 matrices, by segment."""

import itertools

import numpy as np

import cuda.parallel as par


def poses(joints, offsets):
    return par.inclusive_scan(par.SubarrayIterator(joints, 2), lambda a, b: a @ b, offsets=offsets)


def main(xp):
    rng = np.random.default_rng(0)
    offsets = np.cumsum([0, *rng.integers(1, 12, 200)])
    joints = np.linalg.qr(rng.normal(size=(offsets[-1], 4, 4)))[0]
    result = poses(xp.asarray(joints), xp.asarray(offsets))
    chains = [itertools.accumulate(joints[a:b], np.matmul) for a, b in itertools.pairwise(offsets)]
    assert xp.allclose(result, np.array([*itertools.chain(*chains)]))
    print(result.shape)


if __name__ == "__main__":
    main(np)
