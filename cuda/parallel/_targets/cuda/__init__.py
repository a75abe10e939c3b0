"""The CUDA target: the C library links a kernel's functions into its pattern's header, and launches it on a stream."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..._core.extents import Trace
from ..._ir import Kernel, Pipeline, Step
from ..prepared import Prepared
from ..target import Program, Target
from . import devices, patterns, programs
from .device_array import DeviceArray
from .launch import OnGpu

if TYPE_CHECKING:
    from ..._compiler.backend import Backend


@dataclass(frozen=True)
class Cuda(Target):
    arch: int = 0  # 0 until a program is needed, since a plan's samples may name any device
    table_bytes, part_bytes, table_items, slot_items, has_tally = 24 << 10, 12 << 10, 1 << 12, 16, True

    def __repr__(self) -> str:
        return f"sm_{self.arch}"

    def compiler(self) -> Backend:
        programs.start_warp_ir()
        return programs.compiler()

    def choose(self, step: Step) -> Step:
        return patterns.choose(step)

    def build(self, kernel: Kernel, debug: bool) -> Program:
        return programs.build(kernel, debug, self.arch)

    def copy_of(self, host: Any) -> Any:
        return DeviceArray.copy_of(host, self.device)

    def prepared(self, pipeline: Pipeline, trace: Trace) -> Prepared:
        return OnGpu(pipeline, Cuda(self.device, devices.arch_of(self.device)), trace)
