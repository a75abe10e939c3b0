"""Reductions on the CPU. Numba compiles these functions; `k` is described in _compiler/cpu.py."""

from typing import Any

LANES, QUARTER_BLOCK, BLOCK = 64, 256, 1024
CHUNK, MOST_CHUNKS = 1 << 15, 1024
COLUMNS = 256
BAD_OFFSETS = "the offsets must not fall, be negative or pass the end of the input"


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


def _fold_any(k: Any, begin: int, end: int) -> Any:
    if end - begin >= LANES:
        return k.fold(k, begin, end)
    total = k.load(begin)
    while (begin := begin + 1) < end:
        total = k.combine(total, k.load(begin))
    return total


def count_shares(num_items: int, num_groups: int) -> int:
    return count_chunks(num_items + 4 * num_groups)


def _cut(k: Any, share: int, shares: int) -> tuple[int, int]:
    """The segment and the item at which a share of the merged items and segment ends begins."""
    origin = k.offset(0)
    if share == 0 or share == shares:
        return (k.num_groups, k.offset(k.num_groups)) if share else (0, origin)
    if not 0 <= origin <= k.offset(k.num_groups) <= k.num_items:
        raise ValueError(BAD_OFFSETS)
    cut = (k.offset(k.num_groups) - origin + 4 * k.num_groups) // shares * share
    low, high = 0, k.num_groups
    while high - low > 1:
        middle = (low + high) // 2
        if k.offset(middle) - origin + 4 * middle > cut:
            high = middle
        else:
            low = middle
    item = origin + cut - 4 * low
    return (low, item) if item < k.offset(high) else (high, k.offset(high))


def _reduce_share(k: Any, share: int, shares: int) -> None:
    """Leaves in the scratch its part of a segment that began earlier, and its part of one that it does not end."""
    first, item = _cut(k, share, shares)
    last, item_end = _cut(k, share + 1, shares)
    if not (0 <= k.offset(first) <= item <= item_end <= k.num_items and first <= last):
        raise ValueError(BAD_OFFSETS)
    inherits = item > k.offset(first)
    k.note(2 * share, first if inherits and first < last else -1)
    k.note(2 * share + 1, 0)
    for segment in range(first, last + 1):
        end = k.offset(segment + 1) if segment < last else item_end
        if not item <= end <= item_end:
            raise ValueError(BAD_OFFSETS)
        total = _fold_any(k, item, end) if item < end else k.nothing()
        if segment == last:
            k.save(2 * share + 1, total)
            k.note(2 * share + 1, end - item)
        elif inherits and segment == first:
            k.save(2 * share, total)
        else:
            k.finish(segment, end - item, total)
        item = end


def segments(k: Any, stage: int, first: int, last: int) -> None:
    shares = count_shares(k.num_items, k.num_groups)
    if stage == 0:
        for share in range(first, last):
            _reduce_share(k, share, shares)
        return
    carry, carries = k.nothing(), False
    for share in range(shares):
        if carries and k.noted(2 * share) >= 0:
            k.finish(k.noted(2 * share), 1, k.combine(carry, k.saved(2 * share)))
            carries = False
        if k.noted(2 * share + 1):
            carry = k.combine(carry, k.saved(2 * share + 1)) if carries else k.saved(2 * share + 1)
            carries = True


def ranges(k: Any, stage: int, first: int, last: int) -> None:
    shares = count_shares(k.num_items, k.num_groups)
    for group in range(k.num_groups * first // shares, k.num_groups * last // shares):
        begin, end = k.offset(group), k.end(group)
        if not 0 <= begin <= end <= k.num_items:
            raise ValueError(BAD_OFFSETS)
        k.finish(group, end - begin, _fold_any(k, begin, end) if begin < end else k.nothing())


def count_strips(num_groups: int, inner: int) -> int:
    return num_groups // inner * ((inner + COLUMNS - 1) // COLUMNS)


def strip_of(k: Any, strip: int) -> tuple[int, int, int]:
    """Up to COLUMNS neighbouring columns: the first one's number, its first item, and how many there are."""
    outer, column = divmod(strip, (k.inner + COLUMNS - 1) // COLUMNS)
    column *= COLUMNS
    first_item = outer * (k.num_items // k.num_groups) * k.inner + column
    return outer * k.inner + column, first_item, min(k.inner - column, COLUMNS)


def count_pieces(num_items: int, num_groups: int) -> int:
    """Long columns are cut, for the threads' sake and to keep the error of a float sum small."""
    return max(1, min(num_items // num_groups // 4096, MOST_CHUNKS))


def columns(k: Any, stage: int, first: int, last: int) -> None:
    length, pieces = k.num_items // k.num_groups, count_pieces(k.num_items, k.num_groups)
    if stage == 1:
        for group in range(k.num_groups):
            k.finish(group, 1, join_saved(k, group * pieces, pieces))
        return
    totals = k.buffer(COLUMNS)
    for task in range(first, last):
        strip, piece = divmod(task, pieces)
        group, index, width = strip_of(k, strip)
        top = length * piece // pieces
        for x in range(width):
            k.put(totals, x, k.load(index + top * k.inner + x))
        for row in range(top + 1, length * (piece + 1) // pieces):
            for x in range(width):
                k.put(totals, x, k.combine(k.get(totals, x), k.load(index + row * k.inner + x)))
        for x in range(width):
            if pieces > 1:
                k.save((group + x) * pieces + piece, k.get(totals, x))
            else:
                k.finish(group + x, 1, k.get(totals, x))
