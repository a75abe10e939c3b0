"""The loops that take each item by itself."""

from typing import Any

from .reduce import chunk_start, count_chunks

CHUNK, MOST_COPIES = 1 << 14, 32
APART = 16  # counts between copies, so that threads share no line of the cache


def transform(k: Any, stage: int, first: int, last: int) -> None:
    for i in range(first * CHUNK, min(last * CHUNK, k.num_items)):
        k.store(i, k.load(i))


def count_copies(num_items: int, bins: int) -> int:
    """Each share of the items is counted in 32-bit bins of its own."""
    return max((num_items >> 31) + 1, min(count_chunks(num_items), 2 * num_items // bins, MOST_COPIES))


def histogram(k: Any, stage: int, first: int, last: int) -> None:
    bins, copies = k.num_groups, count_copies(k.num_items, k.num_groups)
    each = bins + APART
    if stage == 1:
        for slot in range(first * CHUNK, min(last * CHUNK, bins)):
            total = 0
            for copy in range(copies):
                total += k.tally(copy * each + slot)
            k.count(slot, total)
        return
    for copy in range(first, last):
        for slot in range(copy * each, copy * each + bins):
            k.set_tally(slot, 0)
        for i in range(chunk_start(k.num_items, copies, copy), chunk_start(k.num_items, copies, copy + 1)):
            found = k.load(i)
            if found >= 0:
                k.set_tally(copy * each + found, k.tally(copy * each + found) + 1)
