"""Items by their places in the order of a range, on the CPU, by the method of nth.cuh."""

from typing import Any

import numpy as np


def _find(k: Any, begin: int, end: int, place: int) -> Any:
    counts, low, shift, equals = k.integers(256), 0, 8 * k.key_bytes, 2
    while shift and equals > 1:
        shift -= 8
        for digit in range(256):
            k.set_integer(counts, digit, 0)
        for i in range(begin, end):
            rank = np.int64(k.load(i)[0])
            digit = rank >> shift & 255
            k.set_integer(counts, digit, k.integer(counts, digit) + (np.uint64(rank ^ low) >> shift >> 8 == 0))
        digit = 0
        while place >= k.integer(counts, digit):
            place, digit = place - k.integer(counts, digit), digit + 1
        low, equals = low | digit << shift, k.integer(counts, digit)
    start, stop, own, later = np.uint64(low), np.uint64(low) + np.uint64(1 << shift), np.uint64(-1), np.uint64(-1)
    for i in range(begin, end):
        bits = np.uint64(k.load(i)[0])
        own, later = min(own, np.uint64(bits - start)), min(later, np.uint64(bits - stop))
    return np.uint64(start + own), np.uint64(start + own if place + 1 < equals else stop + later)


def ranges(k: Any, stage: int, first: int, last: int) -> None:
    for group in range(first, last):
        begin, end, count, kinds = k.offset(group), k.end(group), 0, 0
        for i in range(begin, end):
            count, kinds = count + (k.load(i)[1] != 0), kinds | int(k.load(i)[1])
        for job in range(group * k.inner, (group + 1) * k.inner):
            if count and kinds < 2:
                k.finish(job, count, _find(k, begin, end, k.wanted(job, count)))
            else:
                k.finish(job, 0, k.nothing())
