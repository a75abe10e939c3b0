"""The running totals of a stretch of items on the CPU, and of neighbouring columns.

Floats are combined as a tree. In a `monotone` scan each item adds what precedes it level by level, from the nearest,
for the reason given in running_sum.cuh. Other operators join those levels first, which takes fewer calls.
"""

from typing import Any

from ._fold_loops import CHAIN, LEVELS, pair_up
from ._reduce_loops import MOST_CHUNKS, count_chunks, strip_of

INHERITED = MOST_CHUNKS.bit_length()  # the levels that are kept for earlier chunks
LONG_BLOCK = CHAIN * CHAIN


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


def _scan_block(k: Any, sums: Any, first: int, count: int, step: int, is_head: bool) -> Any:
    before = result = k.nothing()
    for start in range(0, count, CHAIN):
        total = _first_item(k, first + start * step, is_head and start == 0)
        for i in range(start, min(start + CHAIN, count)):
            if i > start:
                total = k.combine(total, k.load(first + i * step))
            result = k.combine(before, total) if k.monotone and start else total
            k.put(sums, i, result)
        before = result
    return result


def _extend(k: Any, earlier: Any, sums: Any, count: int) -> None:
    for i in range(count):
        k.put(sums, i, k.combine(earlier, k.get(sums, i)))


def sum_in_any_order(k: Any, first: int, count: int, is_head: bool) -> Any:
    total = k.fold(k, first, first + count)
    return k.combine(k.initial(first), total) if k.has_init and is_head else total


def sum_in_blocks(k: Any, first: int, count: int, is_head: bool) -> Any:
    """With the very bits of the last result of `scan_in_blocks`."""
    sums, pending, depth = k.buffer(LONG_BLOCK), k.buffer(LEVELS), 0
    for start in range(0, count, LONG_BLOCK):
        size = min(count - start, LONG_BLOCK)
        k.put(pending, depth, _scan_block(k, sums, first + start, size, 1, is_head and start == 0))
        depth = pair_up(k, pending, depth, start // LONG_BLOCK + 1 if start + size < count else 0, 1, 0)
    return k.get(pending, 0)


def scan_in_blocks(k: Any, first: int, count: int, step: int, chunk: int) -> None:
    """As `scan_serially`."""
    if count <= CHAIN and not chunk:
        return scan_serially(k, first, count, step, 0)
    sums, pending, joined = k.buffer(LONG_BLOCK), k.buffer(LEVELS), k.buffer(LEVELS)
    is_head, bottom, depth = chunk == 0, INHERITED, INHERITED
    previous = k.initial(first) if is_head else total_before(k, chunk)
    k.put(joined, depth - 1, previous)
    while chunk:
        bottom -= 1
        k.put(pending, bottom, k.saved(chunk - 1))
        chunk = _farther(k, chunk)
    block = LONG_BLOCK if k.monotone else CHAIN
    for start in range(0, count, block):
        index, size = first + start * step, min(count - start, block)
        k.put(pending, depth, _scan_block(k, sums, index, size, step, is_head and start == 0))
        if k.monotone:
            for level in range(depth - 1, bottom - 1, -1):
                _extend(k, k.get(pending, level), sums, LONG_BLOCK)
        elif depth > bottom:
            _extend(k, k.get(joined, depth - 1), sums, size)
        for i in range(size):
            k.store(index + i * step, (k.get(sums, i - 1) if i else previous) if k.exclusive else k.get(sums, i))
        previous = k.get(sums, size - 1)
        depth = pair_up(k, pending, depth, start // block + 1, 1, INHERITED)
        if not k.monotone:
            top = k.get(pending, depth - 1)
            k.put(joined, depth - 1, k.combine(k.get(joined, depth - 2), top) if depth - 1 > bottom else top)
    return None


def _extend_row(k: Any, earlier: Any, at: int, row: Any, width: int) -> None:
    for x in range(width):
        k.put(row, x, k.combine(k.get(earlier, at + x), k.get(row, x)))


def _join_levels(k: Any, pending: Any, top: int, row: Any, width: int) -> None:
    for x in range(width):
        k.put(row, x, k.get(pending, top * width + x))
    for level in range(top - 1, -1, -1):
        _extend_row(k, pending, level * width, row, width)


def _scan_strip(k: Any, first: int, length: int, width: int) -> None:
    pending, results, joined, depth = k.buffer(k.pending_columns), k.buffer(k.columns), k.buffer(k.columns), 0
    for row in range(length):
        index, at = first + row * k.inner, depth * width
        for x in range(width):
            if row % k.chain:
                total = k.combine(k.get(pending, at + x), k.load(index + x))
            else:
                total = _first_item(k, index + x, row == 0)
            k.put(pending, at + x, total)
            if k.exclusive:
                k.store(index + x, k.get(results, x) if row else k.initial(index + x))
            k.put(results, x, k.combine(k.get(joined, x), total) if depth and not k.monotone else total)
        if k.monotone:
            for level in range(depth - 1, -1, -1):
                _extend_row(k, pending, level * width, results, width)
        if not k.exclusive:
            for x in range(width):
                k.store(index + x, k.get(results, x))
        if (row + 1) % k.chain == 0:
            depth = pair_up(k, pending, depth, (row + 1) // k.chain, width, 0)
            if not k.monotone:
                _join_levels(k, pending, depth - 1, joined, width)


def columns(k: Any, stage: int, first: int, last: int) -> None:
    length = k.num_items // k.num_groups
    for strip in range(first, last):
        _, index, width = strip_of(k, strip)
        if k.inner >= CHAIN or length <= k.chain:
            _scan_strip(k, index, length, width)
        else:  # too few to fill a vector
            for x in range(width):
                k.scan(k, index + x, length, k.inner, 0)
