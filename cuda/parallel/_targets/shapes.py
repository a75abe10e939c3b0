"""The target that runs nothing, and so answers what shapes and types a call's results would have."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core import types
from .._core.extents import Trace
from .._core.options import integer
from .._ir import Kernel, Pipeline, Step
from .._ir.library import Allocate, Library
from .cpu import Cpu
from .prepared import Prepared, Sized, Values
from .target import Program


@dataclass(frozen=True)
class ArraySpec:
    """Stands for an array with no memory. A call on one checks its arguments, runs nothing, and returns others.

    The types are those that NumPy arrays would get. A length that only the data could tell comes back as None.

    >>> par.reduce(par.ArraySpec((1000, 64), np.float16), np.add, offsets=par.ArraySpec(11, int))
    ArraySpec(shape=(10, 64), dtype=dtype('float32'))
    """

    __module__ = "cuda.parallel"
    shape: Any
    dtype: Any

    def __post_init__(self) -> None:
        extents = self.shape if isinstance(self.shape, Sequence) else (self.shape,)
        shape = tuple(None if extent is None else integer("an extent", extent) for extent in extents)
        if min(known := [extent or 0 for extent in shape], default=0) < 0 or math.prod(known) >= 2**56:
            raise ValueError(f"shape is {shape}: no array has that shape")
        dtype = np.dtype(self.dtype) if isinstance(self.dtype, list) else self.dtype
        vars(self).update(shape=shape, dtype=types.to_dtype(types.from_any_dtype(dtype)))


class Specs(Library):
    name, has_shortcuts = "ArraySpec", False

    def allocator(self, device: int) -> Allocate:
        return lambda layout, stream: ArraySpec(*layout)


SPECS = Specs()


class Unrun(Prepared):
    def measure(self, step: Step, program: Program) -> tuple[int, Any]:
        return 1, None

    def run(self, sized: Sized, values: Values, stream: Any, out: Any) -> Any:
        return self._result([self.allocate(layout, 0) for layout in sized.results], out, 0, False)

    def read_counts(self, array: Any, count: int, stream: int) -> Sequence[int]:
        return [0] * count

    def front(self, array: Any, count: int, may_copy: bool) -> Any:
        return ArraySpec((None, *array.shape[1:]), array.dtype)


class Shapes(Cpu):
    def program(self, kernel: Kernel, debug: bool) -> Program:
        return _NOTHING

    def prepared(self, pipeline: Pipeline, trace: Trace) -> Prepared:
        if pipeline.planned:
            raise TypeError("an ArraySpec can be a plan's sample, but the size of the scratch needs real arrays")
        for step in pipeline.steps:
            step.state.arrays.clear()  # what is not written cannot overlap
        for array in pipeline.arrays:
            array.library = SPECS
        pipeline.library = SPECS
        return Unrun(pipeline, self, trace)


_NOTHING = Program(int, 0, {})
