"""The CPU target: a kernel's functions are inlined into its pattern's loop, which the C library's threads share."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..._core import errors
from ..._core.extents import Trace, apply
from ..._core.options import stream_handle
from ..._ir import Kernel, Pipeline, Sizes, Step
from .. import faults
from ..prepared import Direct, Prepared, Sized, Values
from ..target import Program, Target
from . import patterns, programs
from .threads import Schedule

if TYPE_CHECKING:
    from ..._compiler.backend import Backend


def _plan(kernel: Kernel, program: Program, *sizes: int) -> tuple[int, Schedule]:
    stages, nbytes = patterns.plan(kernel, Sizes(*sizes))
    return max(nbytes, 1), Schedule(program, stages)


class OnHost(Prepared):
    def __init__(self, pipeline: Pipeline, target: Target, trace: Trace) -> None:
        super().__init__(pipeline, target, trace)
        if self.is_one_launch:
            self.direct = Direct(ready=" and schedule.is_one_call", work=", 0, 0, schedule.tasks")

    def measure(self, step: Step, program: Program) -> tuple[int, Any]:
        both: Any = apply(_plan, step.kernel, program, *step.sizes)
        return apply(lambda pair: pair[0], both), apply(lambda pair: pair[1], both)

    def run(self, sized: Sized, values: Values, stream: Any, out: Any) -> Any:
        if stream is not None:
            stream_handle(stream)
        if self.only_measures:
            return sized.nbytes
        if faults.slots:
            faults.poll()
        arrays = self._allocate(sized, values, 0) if self.allocates else []
        calls = self._pack(sized, values, 0)
        for number in self._needed(values, 0) if self.gates else range(len(calls)):
            packed, schedule = calls[number], sized.launches[number][-1]
            if schedule.is_one_call:
                status = schedule.loop(packed, 0, 0, schedule.tasks)
            else:
                is_in_place = (values[pair.output] == values[pair.other] for pair in sized.overlaps)
                status = schedule.run(packed, is_serial=self.steps[number].kernel.compacts and any(is_in_place))
            if status:
                self.fail(status, number)
        return sized.nbytes if self.planned else self._result(arrays, out, 0, stream is None)

    def fail(self, status: int, step: int = 0) -> None:
        raise errors.fault(status, self.programs[step].faults, self.pipeline.name)

    def read_flag(self, address: int, stream: int) -> int:
        return ctypes.c_uint8.from_address(address).value

    def read_counts(self, array: Any, count: int, stream: int) -> Sequence[int]:
        return (ctypes.c_int64 * count).from_address(self.address(array))[:]


class Cpu(Target):
    table_bytes, part_bytes, table_items, slot_items = 2 << 20, 1 << 20, 1 << 16, 4
    sorting_slots, tries_small_table = 2, True

    def __repr__(self) -> str:
        return "cpu"

    def compiler(self) -> Backend:
        from .compiler import backend

        return backend(False, False)

    def choose(self, step: Step) -> Step:
        return patterns.choose(step)

    def build(self, kernel: Kernel, debug: bool) -> Program:
        return programs.build(kernel, debug)

    def prepared(self, pipeline: Pipeline, trace: Trace) -> Prepared:
        return OnHost(pipeline, self, trace)
