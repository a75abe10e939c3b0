"""Tables by label on the CPU. A slot's integer counts its items, so floats can go up a level after each chain."""

from typing import Any

MOST_TABLES, LEVELS, CHAIN_BITS = 32, 4, 5


def _digit(k: Any, count: int, level: int) -> int:
    """How many totals of the level below a level holds."""
    return count >> CHAIN_BITS * level & ((1 << CHAIN_BITS) - 1 if level < k.levels - 1 else -1)


def _carry(k: Any, at: int, count: int) -> None:
    level = 1
    while level < k.levels and not _digit(k, count + 1, level - 1):
        total, above = k.saved(at), at + k.inner
        k.save(above, k.combine(k.saved(above), total) if _digit(k, count, level) else total)
        at, level = above, level + 1


def _total(k: Any, at: int) -> Any:
    count, total, has_items = k.noted(at), k.saved(at), _digit(k, k.noted(at), 0) != 0
    for level in range(1, k.levels):
        if _digit(k, count, level):
            earlier = k.saved(at + level * k.inner)
            total, has_items = k.combine(earlier, total) if has_items else earlier, True
    return total


def tables(k: Any, stage: int, first: int, last: int) -> None:
    tasks, own = max(min(k.num_groups, MOST_TABLES), 1), first * k.levels * k.inner
    for table in range(k.num_groups * first // tasks, k.num_groups * last // tasks):
        for at in range(own, own + k.inner):
            k.note(at, 0)
        for i in range(k.offset(table), k.offset(table + 1)):
            slot = k.label(i)
            if slot >= 0:
                count, item = k.noted(own + slot), k.load(i)
                k.save(own + slot, k.combine(k.saved(own + slot), item) if _digit(k, count, 0) else item)
                k.note(own + slot, count + 1)
                _carry(k, own + slot, count)
        for slot in range(k.inner):
            k.finish(table * k.inner + slot, k.noted(own + slot), _total(k, own + slot))
