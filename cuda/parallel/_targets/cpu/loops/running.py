"""The running totals of a stretch of items on the CPU, and of neighbouring columns.

Floats are combined as a tree. In a `monotone` scan each item adds what precedes it level by level, from the nearest,
for the reason given in running_sum.cuh. Other operators join those levels first, which takes fewer calls.
"""

from typing import Any

from .folds import CHAIN, LEVELS, pair_up
from .reduce import MOST_CHUNKS, count_chunks, strip_of

INHERITED = MOST_CHUNKS.bit_length()  # the levels that are kept for earlier chunks
BLOCK = CHAIN * CHAIN


def _has_head(k: Any, end: int, size: int) -> bool:
    """Whether a group begins in the `size` chunks before `end`."""
    return bool(k.noted(end - 1) > (k.noted(end - size - 1) if end > size else 0))


def carry(k: Any) -> None:
    """Turns the chunks' numbers of heads into running ones, and their totals into a Fenwick tree that heads cut."""
    for chunk in range(1, count_chunks(k.num_items)):
        k.note(chunk, k.noted(chunk - 1) + k.noted(chunk))
        size = 1
        while (chunk + 1) % (2 * size) == 0 and not _has_head(k, chunk + 1, size):
            k.save(chunk, k.combine(k.saved(chunk - size), k.saved(chunk)))
            size *= 2


def _farther(k: Any, chunk: int) -> int:
    """The next node of that tree after `chunk - 1`, plus one; 0 at the start of the group."""
    return 0 if _has_head(k, chunk, chunk & -chunk) else chunk & (chunk - 1)


def total_before(k: Any, chunk: int) -> Any:
    """Of the group that runs on into a chunk."""
    total, chunk = k.saved(chunk - 1), _farther(k, chunk)
    while chunk:
        total, chunk = k.combine(k.saved(chunk - 1), total), _farther(k, chunk)
    return total


def _first_item(k: Any, index: int, is_head: bool) -> Any:
    item = k.load(index)
    return k.combine(k.initial(index), item) if k.has_init and is_head else item


def scan_serially(k: Any, first: int, count: int, step: int, chunk: int) -> None:
    """Scans `count` items, `step` apart. They go on from what precedes `chunk`, or begin a group if that is 0."""
    earlier = total_before(k, chunk) if chunk else k.initial(first)
    total = k.combine(earlier, k.load(first)) if chunk or k.has_init else k.load(first)
    k.store(first, earlier if k.exclusive else total)
    for i in range(1, count):
        earlier, total = total, k.combine(total, k.load(first + i * step))
        k.store(first + i * step, earlier if k.exclusive else total)


def _scan_chains(k: Any, sums: Any, first: int, count: int, step: int, is_head: bool) -> None:
    """Loads up to BLOCK items, and scans each CHAIN of them by itself."""
    for i in range(count):
        k.put(sums, i, k.load(first + i * step))
    if k.has_init and is_head:
        k.put(sums, 0, k.combine(k.initial(first), k.get(sums, 0)))
    for place in range(1, CHAIN):
        for i in range(place, count, CHAIN):
            k.put(sums, i, k.combine(k.get(sums, i - 1), k.get(sums, i)))


def scan_as_tree(k: Any, first: int, count: int, step: int, chunk: int) -> None:
    """As `scan_serially`. `joined` holds each level of `pending` with all that precedes it."""
    if count <= CHAIN:
        scan_serially(k, first, count, step, chunk)
        return
    sums, befores, pending, joined = k.buffer(BLOCK), k.buffer(BLOCK), k.buffer(LEVELS), k.buffer(LEVELS)
    previous, depth = total_before(k, chunk) if chunk else k.initial(first), int(chunk > 0)
    k.put(joined, 0, previous)
    for start in range(0, count, BLOCK):
        index, size = first + start * step, min(count - start, BLOCK)
        _scan_chains(k, sums, index, size, step, start == 0 and chunk == 0)
        total, before = k.get(sums, min(size, CHAIN) - 1), k.get(joined, max(depth - 1, 0))
        for chain in range(0, size, CHAIN):
            earlier = (k.combine(before, total) if depth else total) if chain else before
            for i in range(CHAIN):
                k.put(befores, chain + i, earlier)
            total = k.combine(total, k.get(sums, min(chain + CHAIN, size) - 1)) if chain else total
        for i in range(0 if depth else CHAIN, size):
            k.put(sums, i, k.combine(k.get(befores, i), k.get(sums, i)))
        previous = _store_block(k, sums, index, size, step, previous)
        k.put(pending, depth, total)
        depth = pair_up(k, pending, depth, start // BLOCK + 1, 1, int(chunk > 0))
        total = k.get(pending, depth - 1)
        k.put(joined, depth - 1, k.combine(k.get(joined, depth - 2), total) if depth > 1 else total)


def _store_block(k: Any, sums: Any, first: int, count: int, step: int, previous: Any) -> Any:
    for i in range(count):
        k.store(first + i * step, (k.get(sums, i - 1) if i else previous) if k.exclusive else k.get(sums, i))
    return k.get(sums, count - 1)


def sum_in_any_order(k: Any, first: int, count: int, is_head: bool) -> Any:
    total = k.fold(k, first, first + count)
    return k.combine(k.initial(first), total) if k.has_init and is_head else total


def _sum_block(k: Any, sums: Any, first: int, count: int, step: int, is_head: bool) -> Any:
    """In one pass, which for an addition takes half the time of `_scan_chains` and a second one."""
    before = result = k.nothing()
    for start in range(0, count, CHAIN):
        total = _first_item(k, first + start * step, is_head and start == 0)
        for i in range(start, min(start + CHAIN, count)):
            if i > start:
                total = k.combine(total, k.load(first + i * step))
            result = k.combine(before, total) if start else total
            k.put(sums, i, result)
        before = result
    return result


def sum_monotone(k: Any, first: int, count: int, is_head: bool) -> Any:
    """With the very bits of the last result of `scan_monotone`."""
    sums, pending, depth = k.buffer(BLOCK), k.buffer(LEVELS), 0
    for start in range(0, count, BLOCK):
        size = min(count - start, BLOCK)
        k.put(pending, depth, _sum_block(k, sums, first + start, size, 1, is_head and start == 0))
        depth = pair_up(k, pending, depth, start // BLOCK + 1 if start + size < count else 0, 1, 0)
    return k.get(pending, 0)


def scan_monotone(k: Any, first: int, count: int, step: int, chunk: int) -> None:
    """As `scan_serially`."""
    if count <= CHAIN and chunk == 0:
        scan_serially(k, first, count, step, 0)
        return
    sums, pending = k.buffer(BLOCK), k.buffer(LEVELS)
    is_head, bottom, depth = chunk == 0, INHERITED, INHERITED
    previous = k.initial(first) if is_head else total_before(k, chunk)
    while chunk:
        bottom -= 1
        k.put(pending, bottom, k.saved(chunk - 1))
        chunk = _farther(k, chunk)
    for start in range(0, count, BLOCK):
        index, size = first + start * step, min(count - start, BLOCK)
        k.put(pending, depth, _sum_block(k, sums, index, size, step, is_head and start == 0))
        for level in range(depth - 1, bottom - 1, -1):
            earlier = k.get(pending, level)
            for i in range(BLOCK):  # whole vectors: it does no harm to add to what lies past the last item
                k.put(sums, i, k.combine(earlier, k.get(sums, i)))
        previous = _store_block(k, sums, index, size, step, previous)
        depth = pair_up(k, pending, depth, start // BLOCK + 1, 1, INHERITED)


def scan_strip_serially(k: Any, first: int, length: int, width: int) -> None:
    totals = k.buffer(k.columns)
    for x in range(width):
        k.put(totals, x, _first_item(k, first + x, True))
        k.store(first + x, k.initial(first + x) if k.exclusive else k.get(totals, x))
    for index in range(first + k.inner, first + length * k.inner, k.inner):
        for x in range(width):
            earlier = k.get(totals, x)
            total = k.combine(earlier, k.load(index + x))
            k.put(totals, x, total)
            k.store(index + x, earlier if k.exclusive else total)


def _join_levels(k: Any, pending: Any, depth: int, nearest: Any, at: int, results: Any, width: int) -> None:
    """Adds the rows of `pending` below `depth` to the row of `nearest` that starts `at`."""
    for x in range(width):
        k.put(results, x, k.get(nearest, at + x))
    for level in range(depth - 1, -1, -1):
        for x in range(width):
            k.put(results, x, k.combine(k.get(pending, level * width + x), k.get(results, x)))


def scan_strip_as_tree(k: Any, first: int, length: int, width: int) -> None:
    if k.inner < CHAIN < length:  # too few columns to fill a vector
        for x in range(width):
            k.scan(k, first + x, length, k.inner, 0)
        return
    pending, depth = k.buffer(k.pending_columns), 0
    own, joined, results = k.buffer(k.columns), k.buffer(k.columns), k.buffer(k.columns)
    for row in range(length):
        index = first + row * k.inner
        if row % CHAIN:
            for x in range(width):
                k.put(own, x, k.combine(k.get(own, x), k.load(index + x)))
        else:
            for x in range(width):
                k.put(own, x, _first_item(k, index + x, row == 0))
        for x in range(width if k.exclusive else 0):
            k.store(index + x, k.get(results, x) if row else k.initial(index + x))
        _join_levels(
            k, pending if k.monotone else joined, depth if k.monotone else min(depth, 1), own, 0, results, width
        )
        for x in range(0 if k.exclusive else width):
            k.store(index + x, k.get(results, x))
        if row % CHAIN == CHAIN - 1:
            for x in range(width):
                k.put(pending, depth * width + x, k.get(own, x))
            depth = pair_up(k, pending, depth, row // CHAIN + 1, width, 0)
            if not k.monotone:
                _join_levels(k, pending, depth - 1, pending, (depth - 1) * width, joined, width)


def columns(k: Any, stage: int, first: int, last: int) -> None:
    for strip in range(first, last):
        outer, column, width = strip_of(k, strip)
        length = k.num_items // k.num_groups
        k.scan_strip(k, outer * length * k.inner + column, length, width)
