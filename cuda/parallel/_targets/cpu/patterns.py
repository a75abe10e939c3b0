"""Each pattern on the CPU: its loop, the constants that the loop reads from `k`, its stages and its scratch."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ..._core import modes, types
from ..._ir import Kernel, Sizes, Step
from .loops import folds, items, labels, long_sort, nth, ranges, reduce, running, scan, sort, windows
from .threads import Stage

Plan = tuple[list[Stage], int]  # and how many slots of scratch


def _columns(kernel: Kernel) -> int:
    """How many a thread takes side by side. It keeps LEVELS rows of them on its stack."""
    return min(4096 // types.slot_bytes(kernel.value), 256)


def _folding(kernel: Kernel) -> dict[str, Any]:
    shared = {"columns": _columns(kernel), "pending_columns": folds.LEVELS * _columns(kernel)}
    # LLVM vectorises a serial loop over integers by itself. Over floats it may not, as that changes the rounding.
    if not types.has_floats(kernel.value):
        return shared | {"fold": folds.serial_fold, "chain": 1 << 62}
    block = folds.fold_lanes if kernel.commutative else folds.fold_tree
    return shared | {
        "fold": folds.blocked_fold,
        "fold_block": block if types.slot_bytes(kernel.value) <= 32 else folds.fold_rows,
        "chain": folds.CHAIN if kernel.mode & modes.ROUNDS else 1 << 62,
    }


def _of_ranges(kernel: Kernel) -> dict[str, Any]:
    flat = {"fold_strip": ranges.fold_line, "columns": 1, "pending_columns": 1}
    return _folding(kernel) | ({"fold_strip": reduce.fold_strip} if kernel.has_lines else flat)


def _scanning(kernel: Kernel) -> dict[str, Any]:
    rounds, monotone = bool(kernel.mode & modes.ROUNDS), bool(kernel.mode & modes.MONOTONE)
    return _folding(kernel) | {
        "has_init": bool(kernel.mode & modes.HAS_INIT),
        "exclusive": bool(kernel.mode & modes.EXCLUSIVE),
        "monotone": monotone,
        "sum_up": running.sum_monotone if monotone else running.sum_in_any_order,
        "scan": running.scan_monotone if monotone else running.scan_as_tree if rounds else running.scan_serially,
        "scan_strip": running.scan_strip_as_tree if rounds else running.scan_strip_serially,
        "go_through": scan.total_flagged if kernel.pattern == "select" else scan.scan_flagged,
    }


def _sorting(kernel: Kernel) -> dict[str, Any]:
    shared = {"first_only": bool(kernel.mode & modes.FIRST_ONLY), "stashes": _stash_slots(kernel)}
    if kernel.mode & modes.BY_LESS:
        return shared | {"precedes": sort.by_less, "long_sort": sort.merge_sort}
    return shared | {"precedes": sort.by_rank, "long_sort": sort.radix_sort, "key_bytes": kernel.key_bytes}


def _stash_slots(kernel: Kernel) -> int:
    """For each item: in place, what it carries must be read before any is written."""
    return -(-types.slot_bytes(kernel.kept) // slot_bytes(kernel.value)) if kernel.kept and kernel.in_place else 0


def _plan_transform(kernel: Kernel, sizes: Sizes) -> Plan:
    return [Stage(-(-sizes.num_items // items.CHUNK), sizes.num_items)], 0


def _plan_histogram(kernel: Kernel, sizes: Sizes) -> Plan:
    count, bins = sizes.num_items, sizes.num_groups
    copies, each = items.count_copies(count, bins), bins + items.APART
    stages = [Stage(copies, count), Stage(-(-bins // items.CHUNK), copies * bins)]
    # As many counts as any call with fewer bins has, three to a slot.
    most = min(items.count_copies(count, 1) * each, 2 * count + items.MOST_COPIES * items.APART)
    return stages, max(copies * each, most) // 3 + 1


def _plan_whole(kernel: Kernel, sizes: Sizes) -> Plan:
    chunks = reduce.count_chunks(sizes.num_items)
    return [Stage(chunks, sizes.num_items), *[Stage(1, 0)] * (chunks > 1)], chunks * (chunks > 1)


def _plan_segments(kernel: Kernel, sizes: Sizes) -> Plan:
    count, groups, inner, _ = sizes
    parts = shares = reduce.count_shares(count, groups)
    first = Stage(shares, count + 4 * groups)
    if kernel.pattern == "column_reduce":
        parts = reduce.count_pieces(count, groups)
        first = Stage(reduce.count_strips(groups, inner, _columns(kernel)) * parts, count)
    # Strides decide between segments and columns, so each asks for what either needs.
    return [first, *[Stage(1, 0)] * (parts > 1)], max(2 * shares, count // 4096 if inner else 0)


def _plan_ranges(kernel: Kernel, sizes: Sizes) -> Plan:
    count, groups, inner, outer = sizes
    lines = max(outer, 1) * max(inner, 1)
    strips, leaves = reduce.count_strips(lines, max(inner, 1), _columns(kernel)), ranges.count_leaves(count // lines)
    each_range = Stage(ranges.count_shares(groups) * strips, count + 4 * groups * lines, 1024 * groups * lines)
    nodes = 2 * min(count // lines // ranges.LEAF, ranges.MOST_LEAVES)
    if not leaves:
        return [each_range], nodes * lines
    tree = [Stage(min(leaves, 1024) * strips, count), Stage(strips, 16 * leaves * lines)]
    return [Stage(1, nodes), each_range, *tree, each_range], nodes * lines


def _plan_scan(kernel: Kernel, sizes: Sizes) -> Plan:
    count, groups, inner, outer = sizes
    chunks = reduce.count_chunks(count)
    slots = chunks * (chunks > 1) * (groups if kernel.pattern == "select" else 1)
    if kernel.pattern == "column_scan" and kernel.has_segments:
        strips = reduce.count_strips(outer * inner, inner, _columns(kernel))
        return [Stage(1, groups), Stage(strips * chunks, count)], slots
    if kernel.pattern == "column_scan":
        return [Stage(reduce.count_strips(groups, inner, _columns(kernel)), count)], slots
    return [Stage(chunks, count), Stage(1, 0), Stage(chunks, count)][: 3 if chunks > 1 else 1], slots


def _plan_sort(kernel: Kernel, sizes: Sizes) -> Plan:
    count, groups, ranks, _ = sizes
    sorting = Stage(reduce.count_shares(count, groups), 8 * count if groups > 1 else 0, 32 * count + groups * ranks)
    return [Stage(1, count + groups), sorting], (2 + _stash_slots(kernel)) * count


def _long_sorting(kernel: Kernel) -> dict[str, Any]:
    is_small = types.slot_bytes(kernel.kept or types.INT64) <= 8  # then it travels in place of the index
    return {"key_bytes": kernel.key_bytes, "moves_kept": is_small, "stashes": 0 if is_small else _stash_slots(kernel)}


def _plan_long_sort(kernel: Kernel, sizes: Sizes) -> Plan:
    count, chunks = sizes.num_items, long_sort.count_parts(sizes.num_items)
    each, one = Stage(chunks, 2 * count), Stage(1, 0)
    return [each, one, *[each, one, each] * kernel.key_bytes, each], long_sort.FRONT + _plan_sort(kernel, sizes)[1]


def _tabling(kernel: Kernel) -> dict[str, Any]:
    return {"levels": labels.LEVELS if kernel.mode & modes.ROUNDS else 1}


def _plan_tables(kernel: Kernel, sizes: Sizes) -> Plan:
    count, tables, slots, _ = sizes
    tasks = min(tables, labels.MOST_TABLES)
    return [Stage(tasks, 2 * count + tables * slots)], tasks * slots * _tabling(kernel)["levels"]


def _windowing(kernel: Kernel) -> dict[str, Any]:
    longest = (16 << 10) // types.slot_bytes(kernel.value)
    return {"longest_span": longest, "chain": 64 if kernel.mode & modes.ROUNDS else longest}


def _plan_windows(kernel: Kernel, sizes: Sizes) -> Plan:
    return [Stage(-(-sizes.num_items // (items.CHUNK // sizes.inner * sizes.inner)), 4 * sizes.num_items)], 0


def _plan_nth(kernel: Kernel, sizes: Sizes) -> Plan:
    count, groups, each, _ = sizes
    return [Stage(groups, 8 * each * (count + 256 * groups), 8 * count * groups * kernel.has_segments)], 0


class Pattern(NamedTuple):
    loop: Callable[..., None]  # of `k`, the stage, and its first and last task
    plan: Callable[[Kernel, Sizes], Plan]
    constants: Callable[[Kernel], dict[str, Any]] = lambda kernel: {}


PATTERNS = {
    ("transform", 0): Pattern(items.transform, _plan_transform),
    ("histogram", 0): Pattern(items.histogram, _plan_histogram),
    ("reduce", 0): Pattern(reduce.whole, _plan_whole, _folding),
    ("segmented_reduce", 0): Pattern(reduce.segments, _plan_segments, _folding),
    ("column_reduce", 0): Pattern(reduce.columns, _plan_segments, _folding),
    ("range_reduce", 0): Pattern(ranges.reduce_ranges, _plan_ranges, _of_ranges),
    ("scan", 0): Pattern(scan.by_offsets, _plan_scan, _scanning),
    ("scan", modes.BY_FLAGS): Pattern(scan.by_flags, _plan_scan, _scanning),
    ("column_scan", 0): Pattern(running.columns, _plan_scan, _scanning),
    ("column_scan", modes.BY_OFFSETS): Pattern(scan.columns_by_offsets, _plan_scan, _scanning),
    ("select", 0): Pattern(scan.select, _plan_scan),
    ("select", modes.BY_FLAGS): Pattern(scan.by_flags, _plan_scan, _scanning),
    ("sort", 0): Pattern(sort.groups, _plan_sort, _sorting),
    ("long_sort", 0): Pattern(long_sort.whole, _plan_long_sort, _long_sorting),
    ("table", 0): Pattern(labels.tables, _plan_tables, _tabling),
    ("window", 0): Pattern(windows.spans, _plan_windows, _windowing),
    ("nth", 0): Pattern(nth.ranges, _plan_nth, lambda kernel: {"key_bytes": kernel.key_bytes}),
}


def choose(step: Step) -> Step:
    """All threads share the sort of one long sequence."""
    others = modes.BY_OFFSETS | modes.BY_ROWS | modes.BY_LESS | modes.FIRST_ONLY
    if step.kernel.pattern == "sort" and not step.kernel.mode & others and step.sizes.num_items >= reduce.LEAST_SHARED:
        step.kernel.pattern = "long_sort"
    return step


def pattern_of(kernel: Kernel) -> Pattern:
    return (
        PATTERNS.get((kernel.pattern, kernel.mode & (modes.BY_FLAGS | modes.BY_OFFSETS))) or PATTERNS[kernel.pattern, 0]
    )


def slot_bytes(value: types.Type) -> int:
    """A slot of the scratch holds an integer and then a value."""
    return 8 + types.slot_bytes(value)


def plan(kernel: Kernel, sizes: Sizes) -> tuple[list[Stage], int]:
    """The loop's stages, and its bytes of scratch."""
    stages, slots = pattern_of(kernel).plan(kernel, sizes)
    return stages, slots * slot_bytes(kernel.value)
