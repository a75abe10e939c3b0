"""Windows on the CPU, by the method of window.cuh. Two short chains stand for a long one, for the sake of floats."""

from typing import Any

from .items import CHUNK


def _find_suffixes(k: Any, suffixes: Any, low: int, high: int) -> None:
    """Of the items from `low` up to `high`, by their distance from the last."""
    for start in range(0, high - low, k.chain):
        part, later = k.nothing(), k.get(suffixes, max(start - 1, 0))
        for back in range(start, min(start + k.chain, high - low)):
            item = k.load(high - 1 - back)
            part = k.combine(item, part) if back > start else item
            k.put(suffixes, back, k.combine(part, later) if start else part)


def spans(k: Any, stage: int, first: int, last: int) -> None:
    span, reach, suffixes = k.inner, k.num_groups, k.buffer(k.longest_span)
    for number in range(first * (CHUNK // span), min(last * (CHUNK // span), (k.num_items + span - 1) // span)):
        begin = number * span
        low, high, end = max(begin - reach, 0), begin + span - reach if reach else 0, min(begin + span, k.num_items)
        _find_suffixes(k, suffixes, low, high)
        has_gap = reach > span and number > 0
        gap, total = k.initial(number) if has_gap else k.nothing(), k.nothing()
        for start in range(begin, end, k.chain):
            part, earlier = k.nothing(), total
            for i in range(start, min(start + k.chain, end)):
                part = k.combine(part, k.load(i)) if i > start else k.load(i)
                total = k.combine(earlier, part) if start > begin else part
                rest = k.combine(gap, total) if has_gap else total
                back = min(begin + span - i, high - low) - 1
                k.finish(i, 1, k.combine(k.get(suffixes, back), rest) if back >= 0 else rest)
