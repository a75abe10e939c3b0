"""Sorting on the CPU. A slot of the scratch holds an item and its index; each group has two stretches of them."""

from typing import Any

import numpy as np

from .reduce import count_shares
from .scan import check_offsets

SHORT = 48


def by_rank(k: Any, a: Any, b: Any) -> bool:
    for limb in range((k.key_bytes - 1) // 8, -1, -1):
        if k.rank(a, limb) != k.rank(b, limb):
            return bool(np.uint64(k.rank(a, limb)) < np.uint64(k.rank(b, limb)))
    return False


def by_less(k: Any, a: Any, b: Any) -> bool:
    return bool(k.less(a, b))


def _move(k: Any, source: int, target: int) -> None:
    k.save(target, k.saved(source))
    k.note(target, k.noted(source))


def _insertion_sort(k: Any, begin: int, end: int) -> None:
    for i in range(begin + 1, end):
        item, index, j = k.saved(i), k.noted(i), i
        while j > begin and k.precedes(k, item, k.saved(j - 1)):
            _move(k, j - 1, j)
            j -= 1
        k.save(j, item)
        k.note(j, index)


def radix_sort(k: Any, here: int, spare: int, count: int) -> int:
    """Returns which of the two stretches holds the result."""
    positions = k.integers(256)
    for byte in range(k.key_bytes):
        for digit in range(256):
            k.set_integer(positions, digit, 0)
        for i in range(here, here + count):
            digit = k.rank(k.saved(i), byte >> 3) >> 8 * (byte & 7) & 255
            k.set_integer(positions, digit, k.integer(positions, digit) + 1)
        position, most = spare, 0
        for digit in range(256):
            size = k.integer(positions, digit)
            k.set_integer(positions, digit, position)
            position, most = position + size, max(most, size)
        if most < count:
            for i in range(here, here + count):
                digit = k.rank(k.saved(i), byte >> 3) >> 8 * (byte & 7) & 255
                _move(k, i, k.integer(positions, digit))
                k.set_integer(positions, digit, k.integer(positions, digit) + 1)
            here, spare = spare, here
    return here


def merge_sort(k: Any, here: int, spare: int, count: int) -> int:
    length = 8
    for begin in range(0, count, length):
        _insertion_sort(k, here + begin, here + min(begin + length, count))
    while length < count:
        for begin in range(0, count, 2 * length):
            middle, end = min(begin + length, count), min(begin + 2 * length, count)
            left, right = begin, middle
            for target in range(begin, end):
                if left == middle or (right < end and k.precedes(k, k.saved(here + right), k.saved(here + left))):
                    _move(k, here + right, spare + target)
                    right += 1
                else:
                    _move(k, here + left, spare + target)
                    left += 1
        here, spare, length = spare, here, 2 * length
    return here


def _sort_group(k: Any, group: int, begin: int, end: int) -> None:
    """For top_k, items that beat the k-th best so far collect until there are enough to be worth sorting."""
    if k.first_only and not k.inner:
        return
    wanted = min(k.inner, end - begin) if k.first_only else end - begin
    room = min(2 * wanted + 1024, end - begin)
    here, spare, count, is_cut = 2 * begin, 2 * begin + room, 0, False
    threshold = k.nothing()
    for i in range(begin, end):
        item = k.load(i)
        if not is_cut or k.precedes(k, item, threshold):
            k.save(here + count, item)
            k.note(here + count, i)
            if k.stashes:
                k.stash(2 * k.num_items + i * k.stashes, k.carry(i))
            count += 1
        if count == room or i == end - 1:
            if count <= SHORT:
                _insertion_sort(k, here, here + count)
            elif k.long_sort(k, here, spare, count) != here:
                here, spare = spare, here
            count, is_cut, threshold = wanted, True, k.saved(here + wanted - 1)
    for rank in range(wanted):
        i = k.noted(here + rank)
        kept = k.stashed(2 * k.num_items + i * k.stashes) if k.stashes else k.carry(i)
        k.place(group, begin, begin + rank, k.saved(here + rank), kept)
    for rank in range(wanted, k.inner):
        k.count(group, rank)


def groups(k: Any, stage: int, first: int, last: int) -> None:
    shares = count_shares(k.num_items, k.num_groups)
    if stage == 0:
        check_offsets(k, 0, 1, k.num_items)
        for begin, end in ((0, k.offset(0)), (k.offset(k.num_groups), k.num_items)):
            for i in range(begin, begin if k.first_only else end):
                k.place(-1, i + 1, i, k.load(i), k.carry(i))
        return
    for group in range(k.num_groups * first // shares, k.num_groups * last // shares):
        _sort_group(k, group, k.offset(group), k.offset(group + 1))
