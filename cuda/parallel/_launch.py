"""A prepared call: all that follows from the descriptions is done once, so that running only packs and launches."""

from __future__ import annotations

import ctypes
import math
import operator
import struct
import weakref
from functools import lru_cache
from typing import Any

from . import _cache, _cpu, _faults, _gpu, _overlap
from . import _types as types
from ._bindings import check, get_bindings, query_int
from ._call import Call
from ._device_array import LEGACY_STREAM
from ._kernel import Kernel, Program, Sizes
from ._libraries import Foreign, stream_handle
from ._storage import HOST, Array

Values = list[Any]
_FIXED_HEADER = struct.Struct("=QqqqqqQQ")  # the fields of cccl_call before `stream`

_programs = weakref.WeakValueDictionary[str, Program]()


class _Request:
    """Compares by the kernel's key."""

    def __init__(self, kernel: Kernel, *options: Any) -> None:
        self.kernel: Kernel | None = kernel
        self.key = kernel.key, options

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: Any) -> bool:
        return bool(self.key == other.key)


@lru_cache(256)
def _find_program(request: _Request) -> Program:
    kernel, (state_bytes, debug, arch) = request.kernel, request.key[1]
    assert kernel
    request.kernel = None
    name = ascii(request.key)  # slower than the key, but equal for equal functions from different places
    with _cache.building:
        if (program := _programs.get(name)) is None:
            program = _programs[name] = (
                _gpu.build(kernel, state_bytes, debug, arch) if arch else _cpu.build(kernel, state_bytes, debug)
            )
        return program


def find_program(call: Call, kernel: Kernel, arch: int | None) -> Program:
    return _find_program(_Request(kernel, call.state_bytes, call.debug, arch))


class Prepared:
    is_plain = False  # whether a run needs nothing but one launch on the current stream
    look_ups = 0

    def __init__(self, call: Call, kernel: Kernel, sizes: Sizes, temp: Array | None) -> None:
        self.name, self.device, self.debug, self.planned = call.name, call.device, call.debug, call.planned
        self.library, self.shifts, self.most_items = call.library, call.shifts, call.most_items
        self.array_overlaps = _overlaps(call, kernel)
        self.program = find_program(call, kernel, None if call.device == HOST else _gpu.arch_of(call.device))
        self.launch, self.kernel = self.program.run, kernel

        formats = "".join(format_ + "x" * (-struct.calcsize(format_) % 8) for format_ in call.formats)
        self.tail = struct.pack(f"={len(call.kept)}Q", *(number % 2**64 for number in call.kept)) + bytes(8)
        self.pack = struct.Struct(f"={_FIXED_HEADER.size}sQQQ{formats}{len(self.tail)}s").pack

        self.results, self.assemble, self.address = call.allocated, call.assemble, self.library.address
        self.counts = call.counts
        fresh = [node for *_, node in call.allocated]
        self.arrays = {array.slot: array for array in call.arrays if array not in fresh}
        self.has_no_array = not self.arrays  # then it is for the device that was current
        self.temp_bytes = _scratch_bytes(temp) if temp else None
        pairs = (_overlap.Pair.of(temp, array, False) for array in call.arrays if temp and array is not temp)
        self.temp_overlaps = [pair for pair in pairs if pair]

        walks = {(array.shape, array.is_contiguous) for array in self.arrays.values() if array.walked}
        shape = next(iter(walks))[0] if len(walks) == 1 else ()
        self.length = shape[0] if len(shape) == 1 else 0
        self.flat = kernel.any_length and self.length > 1 and sizes.num_items > 1 and not (call.kept or call.shifts)
        self._set_up(call)
        self._set_sizes(sizes, 0)
        written = [array for array in self.arrays.values() if array.written or array is temp]
        notes = {array.slot: array.library.note_writes for array in written if array.library.note_writes}
        self.noted_writes = {} if self.only_measures else notes

    def _set_sizes(self, sizes: Sizes, growth: int) -> None:
        self.nbytes = nbytes = self._measure(sizes)
        if self.temp_bytes is not None and self.temp_bytes < nbytes:
            raise ValueError(f"temp_storage has {self.temp_bytes} bytes, but this call needs {nbytes}")
        self.head = _FIXED_HEADER.pack(self.program.handle, self.device, *sizes, 0, nbytes)
        self.overlaps = self.array_overlaps + self.temp_overlaps if nbytes > 1 else self.array_overlaps
        if growth:
            self.overlaps = [pair.grown(growth) for pair in self.overlaps]
        allocator = self.library.allocator
        self.allocators = [
            allocator((sizes[:1] if self.flat and node.walked else shape) + item_shape, item, self.device)
            for shape, item_shape, item, node in self.results
        ]
        needs_scratch = nbytes > 1 and not self.planned
        self.allocate_scratch = self.library.scratch_allocator(nbytes, self.device) if needs_scratch else None
        self.allocates = bool(self.allocators or self.allocate_scratch)
        self.only_measures = self.planned and self.temp_bytes is None
        is_one_array = not self.assemble or isinstance(self.assemble, operator.itemgetter)
        self.is_direct = self.is_plain and is_one_array and not (self.overlaps or self.only_measures or self.counts)

    def resized(self, length: int, num_items: int) -> Prepared | None:
        """The same flat call on arrays of another length. None leaves it to the full checks."""
        must_fill = not self.planned and any(array.written and array.walked for array in self.arrays.values())
        if not 1 < num_items <= min(length, self.most_items) or (must_fill and num_items < length):
            return None
        other = object.__new__(type(self))
        other.__dict__ = self.__dict__.copy()
        other._set_sizes(Sizes(num_items), length - self.length)
        return other

    def _set_up(self, call: Call) -> None:
        pass

    def _measure(self, sizes: Sizes) -> int:
        raise NotImplementedError

    def run(self, values: Values, stream: Any, out: Any) -> Any:
        """Returns the size of the scratch for a plan, and else the result."""
        raise NotImplementedError

    def _allocate(self, values: Values, stream: int) -> list[Any]:
        """Returns the new results, then the scratch."""
        arrays = []
        for allocate in self.allocators:
            arrays.append(array := allocate(stream))
            values.append(self.address(array))
        if self.allocate_scratch:
            arrays.append(array := self.allocate_scratch(stream))
            values[0] = self.address(array)
        return arrays

    def _check_addresses(self, values: Values) -> Values:
        for pair in self.overlaps:
            pair.check(values)
        if self.shifts:
            values = values.copy()  # the originals may be keeping memory alive
            for slot, shift in self.shifts:
                values[slot] += shift
        return values

    def _result(self, arrays: list[Any], out: Any, stream: int) -> Any:
        if self.planned:
            return self.nbytes
        if self.assemble:
            publish = self.library.publish
            out = self.assemble([*map(publish, arrays[: len(self.allocators)])] if publish else arrays)
        return (out, self._read_counts(arrays[len(self.allocators) - 1], stream)) if self.counts else out

    def _read_counts(self, array: Any, stream: int) -> list[int]:
        assert self.counts
        counts = (ctypes.c_int64 * math.prod(self.counts.shape))()
        if self.device == HOST:
            ctypes.memmove(counts, self.address(array), ctypes.sizeof(counts))
        else:
            check(
                get_bindings().cccl_copy_to_host(
                    self.device, stream, counts, self.address(array), ctypes.sizeof(counts)
                )
            )
            _faults.poll()
        return list(counts)

    def _overflow(self) -> OverflowError:
        return OverflowError(
            f"a Python integer given to {self.name}, or captured by its operator, does not fit its type"
        )


class OnHost(Prepared):
    def _measure(self, sizes: Sizes) -> int:
        stages, scratch_values = self.kernel.cpu_plan(sizes)
        self.schedule = _cpu.Schedule(self.program, stages)
        return max(scratch_values * (8 + types.slot_bytes(self.kernel.value)), 1)

    def run(self, values: Values, stream: Any, out: Any) -> Any:
        if stream is not None:
            stream_handle(stream)
        if self.only_measures:
            return self.nbytes
        if _faults.slots:
            _faults.poll()
        arrays = self._allocate(values, 0) if self.allocates else []
        checked = self._check_addresses(values) if self.overlaps or self.shifts else values
        try:
            packed = self.pack(self.head, 0, 0, 0, *checked, self.tail)
        except struct.error:
            raise self._overflow() from None
        if self.schedule.is_one_call:
            status = self.launch(packed, 0, 0, self.schedule.tasks)
        else:
            is_serial = self.kernel.compacts and any(
                values[pair.output] == values[pair.other] for pair in self.overlaps
            )
            status = self.schedule.run(packed, is_serial)
        if status:
            raise _faults.exception(status, self.program.faults, self.name)
        return self._result(arrays, out, 0)


class OnGpu(Prepared):
    def _set_up(self, call: Call) -> None:
        library, libraries = self.library, {array.library: None for array in call.arrays}
        self.current_stream = library.current_stream
        # The first library's stream is ours, or was set aside by `stream=`. A protocol's is always honoured.
        others = [
            other for other in libraries if other.has_stream and (other is not library or isinstance(other, Foreign))
        ]
        self.other_streams = [other.current_stream for other in others]
        # JAX would hand a dropped input's memory to its next operation while our kernel is still reading it.
        self.waits = self.debug or any(other.frees_early for other in libraries)
        if isinstance(library, Foreign) and not call.planned:
            self.other_streams.append(lambda device: LEGACY_STREAM)  # the stream of a DeviceArray
        _faults.messages |= self.program.faults
        self.is_plain = not (self.program.faults or self.other_streams or self.waits)

    def _measure(self, sizes: Sizes) -> int:
        size = ctypes.c_size_t()
        check(
            self.launch(
                _FIXED_HEADER.pack(self.program.handle, self.device, *sizes, ctypes.addressof(size), 0) + bytes(32)
            )
        )
        return size.value

    def run(self, values: Values, stream: Any, out: Any) -> Any:
        handle = self.current_stream(self.device) if stream is None else stream_handle(stream)
        if self.only_measures:
            return self.nbytes
        if _faults.slots:
            _faults.poll()
        if self.other_streams and stream is None:
            handle = self._follow_capture(handle)
        arrays = []
        if self.allocates:
            if stream is None:
                arrays = self._allocate(values, handle)
            else:
                with self.library.allocating_for(handle, self.device):
                    arrays = self._allocate(values, handle)
        checked = self._check_addresses(values) if self.overlaps or self.shifts else values
        try:
            if not self.is_plain:
                self._run_with_care(checked, handle)
            elif status := self.launch(self.pack(self.head, handle, 0, 0, *checked, self.tail)):
                check(status)
        except struct.error:
            raise self._overflow() from None
        return self._result(arrays, out, handle)

    def _follow_capture(self, own: int) -> int:
        """If only another library's stream is being captured, the graph would lack a launch on ours."""
        streams = own, *(get(self.device) for get in self.other_streams)
        captured = (s for s in streams if s > LEGACY_STREAM and query_int("cccl_stream_is_captured", self.device, s))
        if (chosen := next(captured, own)) != own and self.allocates:
            raise ValueError(f"{self.name} cannot allocate from {self.library.name} in another's graph: use a plan")
        return chosen

    def _run_with_care(self, values: Values, stream: int) -> None:
        faults, device = self.program.faults, self.device
        fault = _faults.arm(device, self.name) if faults else (0, 0)
        packed = self.pack(self.head, stream, *fault, *values, self.tail)
        others = self.other_streams and {get(device) or LEGACY_STREAM for get in self.other_streams} - {
            stream or LEGACY_STREAM
        }
        for other in others:
            check(get_bindings().cccl_stream_wait(device, stream, other))
        check(self.launch(packed))
        for other in others:
            check(get_bindings().cccl_stream_wait(device, other, stream))
        if self.waits:
            check(get_bindings().cccl_stream_synchronize(device, stream))
            _faults.poll()


def _overlaps(call: Call, kernel: Kernel) -> list[_overlap.Pair]:
    fresh = [node for *_, node in call.allocated]
    given = [array for array in call.arrays if array not in fresh and array.slot]
    pairs = []
    for position, output in enumerate(given):
        if output.written:
            _overlap.check_distinct_items(output)
            others = [other for other in given[:position] if other.written]
            others += [] if kernel.reads_before_writing else [other for other in given if not other.written]
            pairs += [_overlap.Pair.of(output, other, kernel.in_place) for other in others]
    return [pair for pair in pairs if pair]


def _scratch_bytes(temp: Array) -> int:
    if temp.read_only:
        raise TypeError("temp_storage is read-only or immutable")
    if not temp.is_contiguous:
        raise ValueError("temp_storage must be contiguous")
    return temp.item_size * math.prod(temp.shape)


def prepare(call: Call, kernel: Kernel, sizes: Sizes, temp: Array | None = None) -> Prepared:
    call.check_one_device()
    return (OnHost if call.device == HOST else OnGpu)(call, kernel, sizes, temp)
