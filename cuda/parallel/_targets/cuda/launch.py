"""Running a prepared call on a GPU: its stream, the other libraries' streams, and where faults go."""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

from ..._bindings import check, get_bindings, query_int
from ..._core.extents import Trace, apply
from ..._core.options import stream_handle
from ..._ir import Pipeline, Step
from .. import faults
from ..prepared import HEADER, Direct, Prepared, Sized, Values
from ..target import Program, Target
from .device_array import LEGACY_STREAM

_NO_SCRATCH = bytes(32)  # the rest of a cccl_call


def _scratch_bytes(run: Callable[[bytes], int], *header: int) -> int:
    size = ctypes.c_size_t()
    if status := run(HEADER.pack(*header, ctypes.addressof(size), 0) + _NO_SCRATCH):
        check(status)
    return size.value


class OnGpu(Prepared):
    def __init__(self, pipeline: Pipeline, target: Target, trace: Trace) -> None:
        super().__init__(pipeline, target, trace)
        library, libraries = self.library, {array.library: None for array in pipeline.arrays}
        self.current_stream = library.current_stream
        # The first library's stream is ours, or was set aside by `stream=`. A protocol's is always honoured.
        others = [other for other in libraries if other.has_stream and (other is not library or other.is_foreign)]
        self.other_streams = [other.current_stream for other in others]
        # JAX would hand a dropped input's memory to its next operation while our kernel is still reading it.
        self.waits = pipeline.debug or any(other.frees_early for other in libraries)
        if library.is_foreign and not self.planned:
            self.other_streams.append(lambda device: LEGACY_STREAM)  # the stream of a DeviceArray
        for program in self.programs:
            faults.messages |= program.faults
        self.can_fail = any(program.faults for program in self.programs)
        self.launches = [program.run for program in self.programs]
        if self.is_one_launch and not (self.other_streams or self.waits):
            self.direct = Direct(library.stream_source, "*arm(device, name)" if self.can_fail else "0, 0")

    def measure(self, step: Step, program: Program) -> tuple[int, Any]:
        return apply(_scratch_bytes, program.run, program.handle, self.device, *step.sizes), None

    def run(self, sized: Sized, values: Values, stream: Any, out: Any) -> Any:
        device = self.device
        handle = self.current_stream(device) if stream is None else stream_handle(stream)
        if self.only_measures:
            return sized.nbytes
        if faults.slots:
            faults.poll()
        if self.other_streams and stream is None:
            handle = self._follow_capture(handle)
        arrays = []
        if self.allocates and stream is None:
            arrays = self._allocate(sized, values, handle)
        elif self.allocates:
            with self.library.allocating_for(handle, device):
                arrays = self._allocate(sized, values, handle)
        if self.can_fail:
            packed = self._pack(sized, values, handle, *faults.arm(device, self.pipeline.name))
        else:
            packed = self._pack(sized, values, handle)
        others = self.other_streams and {get(device) or LEGACY_STREAM for get in self.other_streams} - {
            handle or LEGACY_STREAM
        }
        for other in others:
            check(get_bindings().cccl_stream_wait(device, handle, other))
        launches: Any = zip(self.launches, packed)  # noqa: B905 (strict= is slow)
        if self.gates and not self.planned:  # it waits for a count anyway, and even an idle launch takes time
            launches = ((self.launches[number], packed[number]) for number in self._needed(values, handle))
        for launch, call in launches:
            if status := launch(call):
                check(status)
        for other in others:
            check(get_bindings().cccl_stream_wait(device, other, handle))
        if self.waits:
            check(get_bindings().cccl_stream_synchronize(device, handle))
            faults.poll()
        return sized.nbytes if self.planned else self._result(arrays, out, handle, stream is None)

    def fail(self, status: int, step: int = 0) -> None:
        check(status)

    def _follow_capture(self, own: int) -> int:
        """If only another library's stream is being captured, the graph would lack a launch on ours."""
        streams = own, *(get(self.device) for get in self.other_streams)
        captured = (s for s in streams if s > LEGACY_STREAM and query_int("cccl_stream_is_captured", self.device, s))
        if (chosen := next(captured, own)) != own and self.allocates:
            name = self.pipeline.name
            raise ValueError(f"{name} cannot allocate from {self.library.name} in another's graph: use a plan")
        return chosen

    def read_flag(self, address: int, stream: int) -> int:
        check(get_bindings().cccl_copy_to_host(self.device, stream, flag := (ctypes.c_uint8 * 1)(), address, 1))
        return flag[0]  # type: ignore[no-any-return]

    def read_counts(self, array: Any, count: int, stream: int) -> Sequence[int]:
        counts = (ctypes.c_int64 * count)()
        check(get_bindings().cccl_copy_to_host(self.device, stream, counts, self.address(array), 8 * count))
        faults.poll()
        return counts[:]
