"""The loops that take each item by itself."""

from typing import Any

from .reduce import chunk_start, count_chunks

CHUNK, MOST_COPIES = 1 << 14, 32


def transform(k: Any, stage: int, first: int, last: int) -> None:
    for i in range(first * CHUNK, min(last * CHUNK, k.num_items)):
        k.store(i, k.load(i))


def count_copies(num_items: int, bins: int) -> int:
    """Each share of the items is counted in bins of its own."""
    return max(1, min(count_chunks(num_items), num_items // (4 * bins), MOST_COPIES))


def histogram(k: Any, stage: int, first: int, last: int) -> None:
    bins, copies = k.num_groups, count_copies(k.num_items, k.num_groups)
    if stage == 1:
        for slot in range(bins):
            total = 0
            for copy in range(copies):
                total += k.noted(copy * bins + slot)
            k.count(slot, total)
        return
    for copy in range(first, last):
        for slot in range(copy * bins, (copy + 1) * bins):
            k.note(slot, 0)
        for i in range(chunk_start(k.num_items, copies, copy), chunk_start(k.num_items, copies, copy + 1)):
            found = k.load(i)
            if found >= 0:
                k.note(copy * bins + found, k.noted(copy * bins + found) + 1)
