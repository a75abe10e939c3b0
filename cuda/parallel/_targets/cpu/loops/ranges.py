"""Reduces ranges of rows, which may overlap. A long one is made of its ends and the nodes of a binary tree over blocks.

Node 1 is the root, and a node's slots hold a total for each line. Only the nodes that some range marks are made, so no
item outside the ranges is read. Slot 0 says whether any range is long.
"""

from typing import Any

from ...._ir import BAD_OFFSETS
from .folds import fold_any
from .reduce import count_strips, strip_of

LEAF, MOST_LEAVES = 1024, 1 << 22
CLEAR, SHORT_RANGES, LEAVES, INNER_NODES, LONG_RANGES = range(5)


def _leaf(length: int) -> int:
    return max(LEAF, length // MOST_LEAVES + 1)


def count_leaves(length: int) -> int:
    return length // _leaf(length) if length >= 8 * LEAF else 0


def count_shares(num_groups: int) -> int:
    return max(1, min(num_groups // 16, 256))


def fold_line(k: Any, totals: Any, row: int, count: int, column: int, width: int) -> None:
    k.put(totals, 0, fold_any(k, row, row + count))


def _is_needed(k: Any, node: int) -> bool:
    while node and not k.noted(node):
        node //= 2
    return node > 0


def _mark(k: Any, low: int, high: int) -> None:
    k.note(0, 1)
    while low < high:
        if low % 2:
            k.note(low, 1)
        if high % 2:
            k.note(high - 1, 1)
        low, high = (low + 1) // 2, high // 2


def _join_nodes(k: Any, low: int, high: int, lines: int, line: int) -> Any:
    """The total of the leaves from node `low` up to `high`, of which there is at least one."""
    left = right = k.nothing()
    has_left = has_right = False
    while low < high:
        if low % 2:
            node = k.saved(low * lines + line)
            left, has_left = k.combine(left, node) if has_left else node, True
        if high % 2:
            node = k.saved((high - 1) * lines + line)
            right, has_right = k.combine(node, right) if has_right else node, True
        low, high = (low + 1) // 2, high // 2
    return k.combine(left, right) if has_left and has_right else left if has_left else right


def _grow(k: Any, stage: int, task: int, lines: int, length: int) -> None:
    leaves, strips, inner = count_leaves(length), count_strips(lines, max(k.inner, 1), k.columns), max(k.inner, 1)
    share, strip = divmod(task, strips)
    outer, column, width = strip_of(k, strip)
    line, shares, totals = outer * inner + column, min(leaves, 1024), k.buffer(k.pending_columns)
    if stage == LEAVES:
        for leaf in range(leaves * share // shares, leaves * (share + 1) // shares):
            if _is_needed(k, leaves + leaf):
                k.fold_strip(k, totals, outer * length + leaf * _leaf(length), _leaf(length), column, width)
                for x in range(width):
                    k.save((leaves + leaf) * lines + line + x, k.get(totals, x))
        return
    for node in range(leaves - 1, 0, -1):
        for x in range(line, line + width * _is_needed(k, node)):
            k.save(node * lines + x, k.combine(k.saved(2 * node * lines + x), k.saved((2 * node + 1) * lines + x)))


def _long_range(k: Any, stage: int, begin: int, end: int, strip: int, result: int, lines: int) -> None:
    length = k.num_items // lines
    leaves, leaf, (outer, column, width) = count_leaves(length), _leaf(length), strip_of(k, strip)
    low, high = begin // leaf + 1, (end - 1) // leaf  # both ends keep at least one row
    if stage == SHORT_RANGES:
        _mark(k, leaves + low, leaves + high)
        return
    front, back = k.buffer(k.pending_columns), k.buffer(k.pending_columns)
    for side in range(2):
        first, last = (high * leaf, end) if side else (begin, low * leaf)
        k.fold_strip(k, back if side else front, outer * length + first, last - first, column, width)
    for x in range(width):
        middle = _join_nodes(k, leaves + low, leaves + high, lines, outer * max(k.inner, 1) + column + x)
        k.finish(result + x, 1, k.combine(k.combine(k.get(front, x), middle), k.get(back, x)))


def _each_range(k: Any, stage: int, task: int, lines: int, length: int) -> None:
    inner, shares, totals = max(k.inner, 1), count_shares(k.num_groups), k.buffer(k.pending_columns)
    share, strip = divmod(task, count_strips(lines, inner, k.columns))
    outer, column, width = strip_of(k, strip)
    width = width if k.columns > 1 else 1  # as a constant
    most_short = 2 * _leaf(length) + 1 if count_leaves(length) else length
    for group in range(k.num_groups * share // shares, k.num_groups * (share + 1) // shares):
        begin, end, result = k.offset(group), k.end(group), (outer * k.num_groups + group) * inner + column
        if not 0 <= begin <= end <= length:
            raise ValueError(BAD_OFFSETS)
        if end - begin > most_short:
            _long_range(k, stage, begin, end, strip, result, lines)
        elif stage == SHORT_RANGES:
            if begin < end:
                k.fold_strip(k, totals, outer * length + begin, end - begin, column, width)
            for x in range(width):
                k.finish(result + x, end - begin, k.get(totals, x) if begin < end else k.nothing())


def reduce_ranges(k: Any, stage: int, first: int, last: int) -> None:
    lines = max(k.outer, 1) * max(k.inner, 1)
    length = k.num_items // lines
    stage = stage if count_leaves(length) else SHORT_RANGES
    if stage == CLEAR:
        for node in range(2 * count_leaves(length)):
            k.note(node, 0)
    elif stage == SHORT_RANGES or k.noted(0):
        for task in range(first, last):
            if LEAVES <= stage <= INNER_NODES:
                _grow(k, stage, task, lines, length)
            else:
                _each_range(k, stage, task, lines, length)
