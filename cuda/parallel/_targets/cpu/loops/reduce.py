"""Reductions on the CPU."""

from typing import Any

from ...._ir import BAD_OFFSETS
from .folds import BLOCK, fold_any, pair_up

CHUNK, MOST_CHUNKS = 1 << 15, 1024
LEAST_SHARED = 1 << 18  # fewer items would go to one thread anyway


def count_chunks(num_items: int) -> int:
    """Chunks depend on the length alone, so that the bits do not depend on the number of threads."""
    return min(num_items // CHUNK, MOST_CHUNKS) if num_items >= LEAST_SHARED else 1


def chunk_start(num_items: int, chunks: int, chunk: int) -> int:
    return num_items if chunk == chunks else num_items // chunks // BLOCK * BLOCK * chunk


def join_saved(k: Any, first: int, count: int, stride: int) -> Any:
    """Combines values that lie `stride` apart in the scratch, pairwise."""
    step = stride
    while step < count * stride:
        for i in range(first, first + count * stride - step, 2 * step):
            k.save(i, k.combine(k.saved(i), k.saved(i + step)))
        step *= 2
    return k.saved(first)


def whole(k: Any, stage: int, first: int, last: int) -> None:
    chunks = count_chunks(k.num_items)
    total = k.nothing()
    if stage == 1:
        total = join_saved(k, 0, chunks, 1)
    elif k.num_items:
        for chunk in range(first, last):
            total = k.fold(k, chunk_start(k.num_items, chunks, chunk), chunk_start(k.num_items, chunks, chunk + 1))
            if chunks > 1:
                k.save(chunk, total)
    if stage == 1 or chunks == 1:
        k.finish(0, k.num_items, total)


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
        total = fold_any(k, item, end) if item < end else k.nothing()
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
    carried = 0  # by how many of the shares just before
    for share in range(shares):
        if carried and k.noted(2 * share) >= 0:
            earlier = join_saved(k, 2 * (share - carried) + 1, carried, 2)
            k.finish(k.noted(2 * share), 1, k.combine(earlier, k.saved(2 * share)))
            carried = 0
        carried += k.noted(2 * share + 1) > 0


def count_strips(num_groups: int, inner: int, columns: int) -> int:
    return num_groups // inner * ((inner + columns - 1) // columns)


def strip_of(k: Any, strip: int) -> tuple[int, int, int]:
    """Up to `k.columns` neighbouring columns: their place along the outer axis, the first, and how many there are."""
    inner = max(k.inner, 1)
    outer, column = divmod(strip, (inner + k.columns - 1) // k.columns)
    return outer, column * k.columns, min(inner - column * k.columns, k.columns)


def count_pieces(num_items: int, num_groups: int) -> int:
    """Long columns are cut, for the threads' sake."""
    return max(1, min(num_items // num_groups // 4096, MOST_CHUNKS))


def fold_strip(k: Any, totals: Any, row: int, count: int, column: int, width: int) -> None:
    """Leaves the columns' totals over at least one row at the front of `totals`, which is a stack of such rows."""
    end, depth, chains = row + count, 0, 0
    while row < end:
        at, stop = depth * width, min(row + k.chain, end)
        for x in range(width):
            k.put(totals, at + x, k.load_cell(row * k.inner + column + x, row, column + x))
        for below in range(row + 1, stop):
            for x in range(width):
                item = k.load_cell(below * k.inner + column + x, below, column + x)
                k.put(totals, at + x, k.combine(k.get(totals, at + x), item))
        row, chains = stop, chains + 1
        depth = pair_up(k, totals, depth, chains if row < end else 0, width, 0)


def columns(k: Any, stage: int, first: int, last: int) -> None:
    length, pieces = k.num_items // k.num_groups, count_pieces(k.num_items, k.num_groups)
    if stage == 1:
        for group in range(k.num_groups):
            k.finish(group, 1, join_saved(k, group * pieces, pieces, 1))
        return
    totals = k.buffer(k.pending_columns)
    for task in range(first, last):
        strip, piece = divmod(task, pieces)
        outer, column, width = strip_of(k, strip)
        top, group = length * piece // pieces, outer * k.inner + column
        fold_strip(k, totals, outer * length + top, length * (piece + 1) // pieces - top, column, width)
        for x in range(width):
            if pieces > 1:
                k.save((group + x) * pieces + piece, k.get(totals, x))
            else:
                k.finish(group + x, 1, k.get(totals, x))
