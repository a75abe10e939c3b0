"""Each pattern on a GPU: which kernel suits the sizes, the functions that it calls, and the faults that it raises."""

from ..._core import modes, types
from ..._core.errors import Messages
from ..._ir import BAD_OFFSETS, Group, Kernel, Node, Step
from ..._ir.storage import Array

MOST_MERGED = 2**20  # a longer row fills a GPU by itself, and its radix sort takes fewer passes
# By the size of a key: the largest k that the streaming kernel takes, and also a row that fits a merge sort's tile.
MOST_SELECTED = {4: 2304, 8: 1792, 16: 768}
LEAST_TILE, LEAST_WIDE = 256, 64
BAD_ORDER = "less contradicts itself, as `a < b` does with NaN: the result is not in order"


def choose(step: Step) -> Step:
    kernel, (count, groups, inner, _), _ = step
    if kernel.pattern == "segmented_reduce" and not kernel.has_segments and 0 < count <= 4 * groups:
        kernel.pattern = "column_reduce"  # a thread can take a very short row whole, as it would a column
    elif kernel.pattern == "range_reduce" and inner >= LEAST_WIDE:
        kernel.mode |= modes.WIDE
    elif kernel.pattern == "sort":
        kernel.pattern = _sort_for(kernel, count, groups, inner)
        kernel.mode |= modes.DIRECT * (kernel.pattern == "sort" and _is_direct(kernel))
    return step


def _most_for(size: int) -> int:
    return next((most for limit, most in MOST_SELECTED.items() if size <= limit), 0)


def _sort_for(kernel: Kernel, count: int, groups: int, k: int) -> str:
    """A whole sequence or a long row goes by radix; shorter rows, segments and `less=` go by merging."""
    if kernel.has_segments or kernel.mode & modes.BY_LESS or not groups:
        return "merge_sort"
    is_whole, length = not kernel.mode & modes.BY_ROWS, count // groups
    # Short rows share a block of the merge sort. They must fit its tile, so that they need no scratch.
    tile = _most_for(max(kernel.key_bytes, types.slot_bytes(kernel.value))) or LEAST_TILE
    if 0 < k <= _most_for(kernel.key_bytes) and (is_whole or length > tile) and length < 2**32 - 1:
        return "top_k"
    return "sort" if is_whole or length > MOST_MERGED else "merge_sort"


def _is_direct(kernel: Kernel) -> bool:
    """Whether the arrays can serve as the sort's own buffers."""

    def is_plain(node: Node) -> bool:
        if not isinstance(node, Array) or not isinstance(stored := node.stored, types.Scalar):
            return False
        return node.leaf is not None and node.layout == stored.size == node.align >= 4 and not stored.swapped

    if not (kernel.output and isinstance(kernel.output.node, Group)) or (kernel.key_bytes % 2 and kernel.in_place):
        return False
    pairs = zip(kernel.input.node.children, kernel.output.node.children, strict=True)
    return all(is_plain(a) and is_plain(b) and a.declared == b.declared for a, b in pairs)


def functions(kernel: Kernel) -> list[str]:
    def given(bit: int, names: str, otherwise: str = "") -> str:
        return names if kernel.mode & bit else otherwise

    scan = f"load combine store {given(modes.HAS_INIT, 'initial')} {given(modes.BY_FLAGS, 'flag')}"
    sort = f"load place {given(modes.BY_LESS, 'less', 'rank')} {'carry' * bool(kernel.kept)}"
    names = {
        "transform": "load store",
        **dict.fromkeys(("histogram", "tally"), "load count"),
        "table": "label load combine finish offset",
        "window": "load combine finish initial",
        "nth": "load finish offset end wanted",
        "segmented_reduce": "load combine finish offset",
        "range_reduce": f"{given(modes.WIDE, 'load_cell', 'load')} combine finish offset end",
        "select": f"flag pick keep count {given(modes.BY_FLAGS, 'load combine finish')}",
        **dict.fromkeys(("reduce", "column_reduce"), "load combine finish"),
        **dict.fromkeys(("scan", "column_scan"), f"{scan} {given(modes.BY_OFFSETS, 'offset copy')}"),
        **dict.fromkeys(("sort", "merge_sort", "top_k"), f"{sort} {given(modes.BY_OFFSETS, 'offset count')}"),
    }
    return f"{names[kernel.pattern]} {given(modes.GATED, 'needed')}".split()


def links_cub(kernel: Kernel) -> bool:
    return "combine" in functions(kernel) and kernel.pattern not in ("range_reduce", "column_scan", "table", "window")


def faults(kernel: Kernel) -> Messages:
    """By their statuses in operators.cuh."""
    raised = [(kernel.has_segments, BAD_OFFSETS), (kernel.mode & modes.BY_LESS, BAD_ORDER)]
    return {str((1 << 29) + i): ["ValueError", message] for i, (may, message) in enumerate(raised) if may}
