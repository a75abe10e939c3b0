"""A radix sort that all threads share. It passes only over the bytes in which keys differ.

The scratch holds a mask of those bytes, counts for each part of the items, and two stretches of items.
"""

from typing import Any

from .reduce import count_chunks

MOST_PARTS = 64
FRONT = 1 + 256 * MOST_PARTS


def count_parts(num_items: int) -> int:
    return min(count_chunks(num_items), MOST_PARTS)


def _stretch(k: Any, byte: int) -> int:
    """Where the items lie before the pass over a byte."""
    passes = 0
    for earlier in range(byte):
        passes += k.noted(0) >> earlier & 1
    return FRONT + passes % 2 * k.num_items  # type: ignore[no-any-return]


def _digit(k: Any, slot: int, byte: int) -> int:
    return k.rank(k.saved(slot), byte >> 3) >> 8 * (byte & 7) & 255  # type: ignore[no-any-return]


def _load(k: Any, part: int, begin: int, end: int) -> None:
    first, mask = k.load(0), 0
    for i in range(begin, end):
        k.save(FRONT + i, k.load(i))
        if k.moves_kept:
            k.stash(FRONT + i, k.carry(i))
        else:
            k.note(FRONT + i, i)
        if k.stashes:
            k.stash(FRONT + 2 * k.num_items + i * k.stashes, k.carry(i))
    for limb in range((k.key_bytes + 7) // 8):
        differences = 0
        for i in range(begin, end):
            differences |= k.rank(k.saved(FRONT + i), limb) ^ k.rank(first, limb)
        for byte in range(8):
            mask |= (differences >> 8 * byte & 255 != 0) << 8 * limb + byte
    k.note(1 + part, mask)


def _pass(k: Any, part: int, begin: int, end: int, byte: int, moves: bool) -> None:
    places, here = k.integers(256), _stretch(k, byte)
    for digit in range(256):
        k.set_integer(places, digit, k.noted(1 + 256 * part + digit) if moves else 0)
    for i in range(here + begin, here + end):
        digit = _digit(k, i, byte)
        place = k.integer(places, digit)
        k.set_integer(places, digit, place + 1)
        if moves:
            k.save(place, k.saved(i))
            k.note(place, k.noted(i))
    for digit in range(256):
        k.note(1 + 256 * part + digit, k.integer(places, digit))


def _place(k: Any, begin: int, end: int) -> None:
    here = _stretch(k, k.key_bytes)
    for i in range(begin, end):
        if k.moves_kept or k.stashes:
            kept = k.stashed(FRONT + 2 * k.num_items + k.noted(here + i) * k.stashes if k.stashes else here + i)
        else:
            kept = k.carry(k.noted(here + i))
        k.place(0, 0, i, k.saved(here + i), kept)


def whole(k: Any, stage: int, first: int, last: int) -> None:
    parts, (byte, step) = count_parts(k.num_items), divmod(stage - 2, 3)
    is_pass = 0 <= byte < k.key_bytes
    if stage == 1:
        k.note(0, 0)
        for part in range(parts):
            k.note(0, k.noted(0) | k.noted(1 + part))
    elif is_pass and not k.noted(0) >> byte & 1:
        return
    elif is_pass and step == 1:
        place = _stretch(k, byte + 1)
        for digit in range(256):
            for slot in range(1 + digit, 1 + 256 * parts, 256):
                count = k.noted(slot)
                k.note(slot, place)
                place += count
    else:
        for part in range(first, last):
            begin, end = k.num_items * part // parts, k.num_items * (part + 1) // parts
            if is_pass:
                _pass(k, part, begin, end, byte, step == 2)
            elif stage:
                _place(k, begin, end)
            else:
                _load(k, part, begin, end)
