"""Estimates pi from random points that are never stored: each one is a hash of its number."""

import numpy as np

import cuda.parallel as par


def random_bits(number, seed):
    x = (np.uint64(number) + np.uint64(seed)) * 0x9E3779B97F4A7C15
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9
    x = (x ^ x >> 27) * 0x94D049BB133111EB
    return x ^ x >> 31


def estimate_pi(xp, samples, seed):
    def is_inside(number):
        bits = random_bits(number, seed)  # a new seed costs no recompile
        x, y = np.float32(bits >> 40) / 2**24, np.float32(bits & 0xFFFFFF) / 2**24
        return x * x + y * y < 1

    hits = par.reduce(par.CountingIterator(0), np.add, map=is_inside, num_items=samples, out=xp.empty((), np.int64))
    return 4 * int(hits) / samples


def main(xp):
    estimate = estimate_pi(xp, 10_000_000, seed=1)
    assert abs(estimate - np.pi) < 0.003
    print(estimate)


if __name__ == "__main__":
    main(np)
