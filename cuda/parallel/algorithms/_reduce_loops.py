"""Reductions on the CPU. Numba compiles these functions; `k` is described in _compiler/cpu.py."""

from typing import Any

LANES, QUARTER_BLOCK, BLOCK = 64, 256, 1024
CHUNK, MOST_CHUNKS = 1 << 15, 1024


def count_chunks(num_items: int) -> int:
    """Chunks depend on the length alone, so that the bits do not depend on the number of threads."""
    return max(1, min(num_items // CHUNK, MOST_CHUNKS))


def chunk_start(num_items: int, chunks: int, chunk: int) -> int:
    return num_items if chunk == chunks else num_items // chunks // BLOCK * BLOCK * chunk


def serial_fold(k: Any, begin: int, end: int) -> Any:
    total = k.load(begin)
    for i in range(begin + 1, end):
        total = k.combine(total, k.load(i))
    return total


def serial_block(k: Any, begin: int, rows: int) -> Any:
    """For large values, whose own arithmetic vectorises."""
    return serial_fold(k, begin, begin + rows * LANES)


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
    total = k.get(lanes, 0)
    for lane in range(1, 16):
        total = k.combine(total, k.get(lanes, lane))
    return total


def fold_tree(k: Any, begin: int, rows: int) -> Any:
    """Keeps order, and still vectorises: each step combines four neighbours."""
    wide, narrow = k.buffer(QUARTER_BLOCK), k.buffer(LANES)
    for j in range(rows * (LANES // 4)):
        i = begin + 4 * j
        k.put(wide, j, k.combine(k.combine(k.load(i), k.load(i + 1)), k.combine(k.load(i + 2), k.load(i + 3))))
    for j in range(rows * (LANES // 16)):
        left, right = k.combine(k.get(wide, 4 * j), k.get(wide, 4 * j + 1)), k.get(wide, 4 * j + 2)
        k.put(narrow, j, k.combine(left, k.combine(right, k.get(wide, 4 * j + 3))))
    total = k.nothing()
    for j in range(rows):
        left, right = k.combine(k.get(narrow, 4 * j), k.get(narrow, 4 * j + 1)), k.get(narrow, 4 * j + 2)
        part = k.combine(left, k.combine(right, k.get(narrow, 4 * j + 3)))
        total = k.combine(total, part) if j else part
    return total


def blocked_fold(k: Any, begin: int, end: int) -> Any:
    """Combines at least one item. Floats go by blocks, which are paired up as in NumPy to keep the error small."""
    pending, depth, blocks = k.buffer(64), 0, 0
    while begin < end:
        rows = min(end - begin, BLOCK) // LANES
        if rows == 0:
            part, begin = serial_fold(k, begin, end), end
        else:
            part = k.fold_block(k, begin, rows)
            begin += rows * LANES
        blocks += 1
        carries = blocks
        while depth and (carries % 2 == 0 or begin == end):
            depth, carries = depth - 1, carries // 2
            part = k.combine(k.get(pending, depth), part)
        k.put(pending, depth, part)
        depth += 1
    return k.get(pending, 0)


def join_saved(k: Any, first: int, count: int) -> Any:
    """Combines neighbouring values in the scratch, pairwise."""
    step = 1
    while step < count:
        for i in range(first, first + count - step, 2 * step):
            k.save(i, k.combine(k.saved(i), k.saved(i + step)))
        step *= 2
    return k.saved(first)


def whole(k: Any, stage: int, first: int, last: int) -> None:
    chunks = count_chunks(k.num_items)
    total = k.nothing()
    if stage == 1:
        total = join_saved(k, 0, chunks)
    elif k.num_items:
        for chunk in range(first, last):
            total = k.fold(k, chunk_start(k.num_items, chunks, chunk), chunk_start(k.num_items, chunks, chunk + 1))
            if chunks > 1:
                k.save(chunk, total)
    if stage == 1 or chunks == 1:
        k.finish(0, k.num_items, total)
