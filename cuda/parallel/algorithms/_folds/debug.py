"""With CUDA_PARALLEL_DEBUG=1, an operator is tested on a sample of the items."""

from collections.abc import Callable

import numpy as np

from ..._core import types
from ..._ir import Emitter, Value

SAMPLES = 1024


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
