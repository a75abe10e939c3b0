"""The total of a stretch of items on the CPU.

Floats are combined as a tree, since in a long chain the error of a sum would grow with its length.
"""

from typing import Any

CHAIN = 8  # how many floats are combined one after another
LANES, QUARTER_BLOCK, BLOCK = 64, 256, 1024
LEVELS = 64


def serial_fold(k: Any, begin: int, end: int) -> Any:
    total = k.load(begin)
    for i in range(begin + 1, end):
        total = k.combine(total, k.load(i))
    return total


def short_fold(k: Any, begin: int, end: int) -> Any:
    """For up to LANES items."""
    total, start = k.nothing(), begin
    while start < end:
        part, i, stop = k.load(start), start, min(start + CHAIN, end)
        while (i := i + 1) < stop:
            part = k.combine(part, k.load(i))
        total, start = k.combine(total, part) if start > begin else part, stop
    return total


def fold_any(k: Any, begin: int, end: int) -> Any:
    return k.fold(k, begin, end) if end - begin >= LANES else short_fold(k, begin, end)


def _join(k: Any, parts: Any, count: int) -> Any:
    step = 1
    while step < count:
        for i in range(0, count - step, 2 * step):
            k.put(parts, i, k.combine(k.get(parts, i), k.get(parts, i + step)))
        step *= 2
    return k.get(parts, 0)


def fold_rows(k: Any, begin: int, rows: int) -> Any:
    """For large values, whose own arithmetic vectorises."""
    totals = k.buffer(16)
    for row in range(rows):
        k.put(totals, row, short_fold(k, begin + row * LANES, begin + (row + 1) * LANES))
    return _join(k, totals, rows)


def fold_lanes(k: Any, begin: int, rows: int) -> Any:
    """For operators that commute: each lane takes every LANES-th item."""
    lanes = k.buffer(LANES)
    for lane in range(LANES):
        k.put(lanes, lane, k.load(begin + lane))
    for row in range(1, rows):
        for lane in range(LANES):
            k.put(lanes, lane, k.combine(k.get(lanes, lane), k.load(begin + row * LANES + lane)))
    for lane in range(16):
        left, right = k.combine(k.get(lanes, lane), k.get(lanes, lane + 16)), k.get(lanes, lane + 32)
        k.put(lanes, lane, k.combine(left, k.combine(right, k.get(lanes, lane + 48))))
    return _join(k, lanes, 16)


def fold_tree(k: Any, begin: int, rows: int) -> Any:
    """Keeps order, and still vectorises: each step combines four neighbours."""
    wide, narrow = k.buffer(QUARTER_BLOCK), k.buffer(LANES)
    for j in range(rows * (LANES // 4)):
        i = begin + 4 * j
        k.put(wide, j, k.combine(k.combine(k.load(i), k.load(i + 1)), k.combine(k.load(i + 2), k.load(i + 3))))
    for j in range(rows * (LANES // 16)):
        left, right = k.combine(k.get(wide, 4 * j), k.get(wide, 4 * j + 1)), k.get(wide, 4 * j + 2)
        k.put(narrow, j, k.combine(left, k.combine(right, k.get(wide, 4 * j + 3))))
    for j in range(rows):
        left, right = k.combine(k.get(narrow, 4 * j), k.get(narrow, 4 * j + 1)), k.get(narrow, 4 * j + 2)
        k.put(wide, j, k.combine(left, k.combine(right, k.get(narrow, 4 * j + 3))))
    return _join(k, wide, rows)


def pair_up(k: Any, pending: Any, top: int, count: int, width: int, bottom: int) -> int:
    """`pending` is a stack of rows of totals, and row `top` the `count`-th to come. Returns the next free row.

    It joins them as a binary counter carries, so a count of 0 joins all.
    """
    while top > bottom and count % 2 == 0:
        top, count = top - 1, count // 2
        for x in range(top * width, (top + 1) * width):
            k.put(pending, x, k.combine(k.get(pending, x), k.get(pending, x + width)))
    return top + 1


def blocked_fold(k: Any, begin: int, end: int) -> Any:
    """Combines at least one item."""
    pending, depth, blocks = k.buffer(LEVELS), 0, 0
    while begin < end:
        rows = min(end - begin, BLOCK) // LANES
        k.put(pending, depth, k.fold_block(k, begin, rows) if rows else short_fold(k, begin, end))
        begin, blocks = begin + rows * LANES if rows else end, blocks + 1
        depth = pair_up(k, pending, depth, blocks if begin < end else 0, 1, 0)
    return k.get(pending, 0)
