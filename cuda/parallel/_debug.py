"""What CUDA_PARALLEL_DEBUG=1 adds to a build."""

from __future__ import annotations

import logging
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from . import _types as types

if TYPE_CHECKING:
    from collections.abc import Callable

    from ._compiler.emitter import Emitter, Value
    from ._kernel import Kernel

SAMPLES = 1024


def keep_sources(kernel: Kernel, sources: dict[str, str]) -> None:
    folder = Path(tempfile.mkdtemp(prefix="cuda-parallel-"))
    for suffix, text in sources.items():
        path = folder / (kernel.algorithm + suffix)
        path.write_text(text)
        logging.getLogger("cuda.parallel").warning("generated source: %s", path)


def _is_far(left: float, right: float, scale: float, tolerance: float) -> bool:
    return bool(np.isfinite(scale) and abs(left - right) > tolerance * scale)


def check_associative(g: Emitter, combine: Callable[..., Value], a: Value, b: Value, c: Value) -> None:
    left, right = combine(g, combine(g, a, b), c), combine(g, a, combine(g, b, c))
    # Rounding in one field may come from the size of any other, as a variance's does from the mean.
    scale = g.convert(g.constant(0.0), types.FLOAT64)
    for value in (a, b, c, left, right):
        for number in g.scalars(value):
            if g.type_of(number).kind in "fc":
                scale = scale + g.call(abs, number)
    for x, y in zip(g.scalars(left), g.scalars(right), strict=True):
        scalar = g.type_of(x)
        if scalar.kind in "fc":
            agree = ~g.call(_is_far, x, y, scale, 1e-5 if types.alignment(scalar) == 4 else 1e-10)
        else:
            agree = x.equals(y)
        g.check(agree, ValueError, "the operator is not associative: op(op(a, b), c) != op(a, op(b, c)) for some items")
