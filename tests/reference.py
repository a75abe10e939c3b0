"""An operator for which any change of order shows, its results by NumPy, and offsets of many kinds."""

import numpy as np


def compose(f, g):
    """Two affine maps on 16-bit integers, each packed in one word."""
    return ((f >> 16) * (g >> 16) & 0xFFFF) << 16 | ((f & 0xFFFF) * (g >> 16) + g) & 0xFFFF


def random_maps(rng, shape):
    return rng.integers(0, 2**32, shape, dtype=np.uint32) | np.uint32(1 << 16)


def compose_all(maps, axis=None):
    maps = maps.ravel() if axis is None else np.moveaxis(maps, axis, 0)
    while len(maps) > 1:
        even = len(maps) // 2 * 2
        maps = np.concatenate([compose(maps[0:even:2], maps[1:even:2]), maps[even:]])
    return maps[0]


def scan_axis(maps, axis=0):
    result = np.moveaxis(maps.copy(), axis, 0)
    for distance in 2 ** np.arange(len(result).bit_length()):
        result[distance:] = compose(result[:-distance], result[distance:])
    return np.moveaxis(result, 0, axis)


def scan_segments(maps, offsets):
    """Items outside the segments stay as they are."""
    result, place = maps.copy(), np.zeros(len(maps), int)
    place[offsets[0] : offsets[-1]] = np.arange(offsets[0], offsets[-1]) - np.repeat(offsets[:-1], np.diff(offsets))
    for distance in 2 ** np.arange(int(place.max(initial=0)).bit_length()):
        later = np.flatnonzero(place >= distance)
        result[later] = compose(result[later - distance], result[later])
    return result


DISTRIBUTIONS = {
    "all 1": lambda rng, n: np.full(n, 1),
    "all 4": lambda rng, n: np.full(n // 4, 4),
    "all 512": lambda rng, n: np.full(n // 512, 512),
    "few long": lambda rng, n: np.full(3, n // 3),
    "poisson": lambda rng, n: rng.poisson(5, n // 5),
    "zipf": lambda rng, n: np.minimum(rng.zipf(1.8, n // 20), n // 4),
    "mostly empty": lambda rng, n: (rng.random(n) < 0.01) * rng.integers(0, 200, n),
    "bimodal": lambda rng, n: rng.choice([2, 700], n // 72, p=[0.9, 0.1]),
    "one giant": lambda rng, n: np.insert(rng.integers(0, 3, n // 4), n // 8, n // 2),
}


def random_offsets(rng, name, n):
    """For about n items, beginning at 3."""
    return np.cumsum(np.concatenate([[3], DISTRIBUTIONS[name](rng, n)]))
