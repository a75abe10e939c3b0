"""Arithmetic on shapes and strides, whose numbers may be traced: so no sets of them, and nothing of NumPy's."""

from collections.abc import Iterable, Sequence

Shape = tuple[int, ...]
Axis = tuple[int, int]  # extent and stride
ENDLESS = 2**62  # the length of a sequence that has none


def contiguous_strides(shape: Shape, item_size: int) -> Shape:
    strides = []
    for extent in reversed(shape):
        strides.append(item_size)
        item_size *= extent
    return tuple(reversed(strides))


def collapse(axes: Sequence[Axis]) -> list[Axis]:
    """The fewest axes that visit the same offsets in the same order. None at all for one item or for no items."""
    merged: list[Axis] = []
    for extent, stride in axes:
        if extent == 0:
            return []
        if merged and merged[-1][1] == extent * stride:
            merged[-1] = merged[-1][0] * extent, stride
        elif extent > 1:
            merged.append((extent, stride))
    return merged


def distinct(shapes: Iterable[Shape | None]) -> list[Shape]:
    """Without those of endless sequences."""
    found: list[Shape] = []
    for shape in shapes:
        if shape is not None and shape not in found:
            found.append(shape)
    return found


def broadcasts(shape: Shape, to: Shape) -> bool:
    return len(shape) <= len(to) and all(n in (1, m) for n, m in zip(shape[::-1], to[::-1], strict=False))


def widest(shapes: list[Shape]) -> Shape:
    """What they broadcast to, if they do."""
    backwards = [[shape[-i] for shape in shapes if len(shape) >= i] for i in range(max(map(len, shapes)), 0, -1)]
    return tuple(next((extent for extent in extents if extent != 1), 1) for extents in backwards)
