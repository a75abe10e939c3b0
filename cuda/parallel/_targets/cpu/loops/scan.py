"""Scans and selections on the CPU: sum up each chunk, carry from chunk to chunk, then go through the chunks again.

With one chunk only the last stage runs.
"""

from typing import Any

from ...._ir import BAD_OFFSETS
from .folds import fold_any
from .reduce import chunk_start, count_chunks, strip_of
from .running import carry, total_before


def _bounds(k: Any, chunk: int) -> tuple[int, int]:
    chunks = count_chunks(k.num_items)
    return chunk_start(k.num_items, chunks, chunk), chunk_start(k.num_items, chunks, chunk + 1)


def _sum_up(k: Any, chunk: int, start: int, end: int, heads: int) -> None:
    """Saves the total from the chunk's last head, or from its start, and the number of its heads."""
    k.save(chunk, k.sum_up(k, start, end - start, heads > 0))
    k.note(chunk, heads)


def segment_of(k: Any, item: int) -> int:
    """The last segment that begins at or before an item; -1 before the first, and num_groups after the last."""
    low, high = -1, k.num_groups + 1
    while high - low > 1:
        middle = (low + high) // 2
        if k.offset(middle) > item:
            high = middle
        else:
            low = middle
    return low


def check_offsets(k: Any, part: int, parts: int, length: int) -> None:
    is_bad = False
    for i in range((k.num_groups + 1) * part // parts, (k.num_groups + 1) * (part + 1) // parts):
        is_bad |= (k.offset(i) < k.offset(max(i - 1, 0))) | (k.offset(i) < 0) | (k.offset(i) > length)
    if is_bad:
        raise ValueError(BAD_OFFSETS)


def by_offsets(k: Any, stage: int, first: int, last: int) -> None:
    chunks = count_chunks(k.num_items)
    if stage == 1:
        carry(k)
        return
    for chunk in range(first, last):
        i, end = _bounds(k, chunk)
        if stage == 0:
            check_offsets(k, chunk, chunks, k.num_items)
        if stage == 0 and chunks > 1:
            segment = segment_of(k, end - 1)
            k.note(chunk, 1)
            if 0 <= segment < k.num_groups:
                _sum_up(k, chunk, max(k.offset(segment), i), end, int(k.offset(segment) >= i))
            continue
        segment = segment_of(k, i)
        while i < end:
            stop = min(k.offset(segment + 1), end) if segment < k.num_groups else end
            if not 0 <= segment < k.num_groups:
                for j in range(i, stop):
                    k.copy(j)
            elif i < stop:
                k.scan(k, i, stop - i, 1, 0 if i == k.offset(segment) else chunk)
            i, segment = stop, segment + 1


def columns_by_offsets(k: Any, stage: int, first: int, last: int) -> None:
    """A task takes a strip of the segments that begin in a chunk of the rows."""
    length, chunks = k.num_items // (k.outer * k.inner), count_chunks(k.num_items)
    if stage == 0:
        check_offsets(k, 0, 1, length)
        return
    for task in range(first, last):
        strip, chunk = divmod(task, chunks)
        outer, column, width = strip_of(k, strip)
        top, end = length * chunk // chunks, length * (chunk + 1) // chunks
        origin = outer * length * k.inner + column
        for begin, stop in ((top, min(k.offset(0), end)), (max(k.offset(k.num_groups), top), end)):
            for row in range(begin, stop):
                for x in range(width):
                    k.copy(origin + row * k.inner + x)
        for segment in range(segment_of(k, top - 1) + 1, min(segment_of(k, end - 1) + 1, k.num_groups)):
            if k.offset(segment) < k.offset(segment + 1):
                k.scan_strip(k, origin + k.offset(segment) * k.inner, k.offset(segment + 1) - k.offset(segment), width)


def _count_flags(k: Any, part: int, begin: int, end: int) -> int:
    count = 0
    for i in range(begin, end):
        count += k.flag(part, i)
    return count


def _sum_up_flagged(k: Any, chunk: int) -> None:
    begin, end = _bounds(k, chunk)
    heads, start = _count_flags(k, 0, begin, end), end - 1
    while heads and not k.flag(0, start):
        start -= 1
    _sum_up(k, chunk, start if heads else begin, end, heads)


def _end_of_run(k: Any, start: int, end: int) -> int:
    stop = start + 1
    while stop < end and not k.flag(0, stop):
        stop += 1
    return stop


def scan_flagged(k: Any, chunk: int) -> None:
    start, end = _bounds(k, chunk)
    inherits = start < end and not k.flag(0, start)
    while start < end:
        stop = _end_of_run(k, start, end)
        k.scan(k, start, stop - start, 1, chunk if inherits else 0)
        start, inherits = stop, False


def total_flagged(k: Any, chunk: int) -> None:
    start, end = _bounds(k, chunk)
    group, total = k.noted(chunk - 1) if chunk else 0, total_before(k, chunk) if chunk else k.nothing()
    inherits = start < end and not k.flag(0, start)
    while start < end:
        stop = _end_of_run(k, start, end)
        part = fold_any(k, start, stop)
        if inherits:
            total = k.combine(total, part)
        else:
            if group:
                k.finish(group - 1, 1, total)
            k.keep(0, group, k.pick(start))
            group, total = group + 1, part
        start, inherits = stop, False
    if end == k.num_items:
        if group:
            k.finish(group - 1, 1, total)
        k.count(0, group)


def by_flags(k: Any, stage: int, first: int, last: int) -> None:
    if stage == 1:
        carry(k)
        return
    for chunk in range(first, last):
        if stage == 0 and count_chunks(k.num_items) > 1:
            _sum_up_flagged(k, chunk)
        else:
            k.go_through(k, chunk)


def _keep_flagged(k: Any, part: int, begin: int, end: int, position: int) -> int:
    """By way of a bit mask, so that no branch depends on a single flag."""
    for block in range(begin, end, 64):
        flags = 0
        for bit in range(min(64, end - block)):
            flags |= k.flag(part, block + bit) << bit
        if (~flags & (~flags - 1)) & ((~flags & (~flags - 1)) - 1) == 0:  # at most two are dropped
            start, gaps = block, ~flags
            while start < block + 64:
                stop = block + (k.lowest_bit(gaps) if gaps else 64)
                for i in range(start, stop):
                    k.keep(part, position + i - start, k.pick(i))
                position, start, gaps = position + stop - start, stop + 1, gaps & (gaps - 1)
            continue
        while flags:
            k.keep(part, position, k.pick(block + k.lowest_bit(flags)))
            position, flags = position + 1, flags ^ 1 << k.lowest_bit(flags)
    return position


def select(k: Any, stage: int, first: int, last: int) -> None:
    chunks = count_chunks(k.num_items)
    for part in range(k.num_groups):
        slots = part * chunks
        if stage == 1:
            for slot in range(slots + 1, slots + chunks):
                k.note(slot, k.noted(slot - 1) + k.noted(slot))
            continue
        for chunk in range(first, last):
            begin, end = _bounds(k, chunk)
            if stage == 0 and chunks > 1:
                k.note(slots + chunk, _count_flags(k, part, begin, end))
            else:
                count = _keep_flagged(k, part, begin, end, k.noted(slots + chunk - 1) if chunk else 0)
                if end == k.num_items:
                    k.count(part, count)
