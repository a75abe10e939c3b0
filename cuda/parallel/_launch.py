"""A prepared call: all that follows from the descriptions is done once, so that running only packs and launches."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

from . import _bindings, _cache, _cpu, _faults, _gpu, _overlap
from . import _types as types
from ._bindings import check, get_bindings
from ._call import Call
from ._device_array import LEGACY_STREAM
from ._kernel import Kernel, Program, Sizes
from ._libraries import Foreign, stream_handle
from ._storage import HOST, Array

Values = list[Any]
_FIXED_HEADER = struct.Struct("=QqqqqQQ")  # the fields of cccl_call before `stream`
_UNUSED_SCRATCH = 16  # any address but null, which would only ask for the size

_programs: dict[str, Program] = {}


class _Request:
    """Compares by the kernel's key."""

    def __init__(self, kernel: Kernel, *options: Any) -> None:
        self.kernel: Kernel | None = kernel
        self.key = kernel.key, options

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: Any) -> bool:
        return bool(self.key == other.key)


@lru_cache(1024)
def _find_program(request: _Request) -> Program:
    kernel, (state_bytes, debug, arch) = request.kernel, request.key[1]
    assert kernel
    request.kernel = None
    name = ascii(request.key)  # slower than the key, but equal for equal functions from different places
    with _cache.building:
        if name not in _programs:
            _programs[name] = _gpu.build(kernel, state_bytes, debug, arch) if arch else _cpu.build(kernel, state_bytes, debug)
        return _programs[name]


def find_program(call: Call, kernel: Kernel, arch: int | None) -> Program:
    return _find_program(_Request(kernel, call.state_bytes, call.debug, arch))


class Prepared:
    nbytes: int  # of scratch

    def __init__(self, call: Call, kernel: Kernel, sizes: Sizes, temp: Array | None) -> None:
        self.name, self.device, self.debug = call.name, call.device, call.debug
        self.library = library = call.library
        self.overlaps = _overlaps(call, kernel)
        self.program = find_program(call, kernel, None if call.device == HOST else _gpu.arch_of(call.device))
        self.launch = self.program.run
        self.shifts = call.shifts

        formats = "".join(format_ + "x" * (-struct.calcsize(format_) % 8) for format_ in call.formats)
        self.tail = struct.pack(f"={len(call.kept)}Q", *(number % 2**64 for number in call.kept)) + bytes(8)
        self.pack = struct.Struct(f"={_FIXED_HEADER.size}sQQQ{formats}{len(self.tail)}s").pack
        self.nbytes = self._measure(kernel, sizes, call.state_bytes)
        self.head = _FIXED_HEADER.pack(self.program.handle, self.device, *sizes, 0, self.nbytes)

        self.allocators = [library.allocator(shape, item, self.device) for shape, item, _ in call.allocated]
        self.assemble, self.address = call.assemble, library.address
        self.allocate_scratch: Callable[[int], Any] | None = None
        if temp:
            _check_scratch(temp, self.nbytes)
            if self.nbytes > 1:
                self.overlaps += filter(None, (_overlap.Pair.of(temp, a, False) for a in call.arrays if a is not temp))
        elif self.nbytes > 1 and not call.planned:
            self.allocate_scratch = library.allocator((self.nbytes,), types.UINT8, self.device)
        self.allocates = bool(self.allocators or self.allocate_scratch)

    def _measure(self, kernel: Kernel, sizes: Sizes, state_bytes: int) -> int:
        raise NotImplementedError

    def run(self, values: Values, stream: Any = None, out: Any = None) -> Any:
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

    def _result(self, arrays: list[Any]) -> Any:
        assert self.assemble
        publish = self.library.publish
        return self.assemble([*map(publish, arrays[: len(self.allocators)])] if publish else arrays)

    def _overflow(self, values: Values) -> OverflowError:
        return OverflowError(f"a Python integer given to {self.name}, or captured by its operator, does not fit its type")


class OnHost(Prepared):
    def _measure(self, kernel: Kernel, sizes: Sizes, state_bytes: int) -> int:
        self.stages, scratch_values = kernel.cpu_plan(sizes)
        self.is_small = self.stages[:1] == self.stages and self.stages[0].items < _cpu.ITEMS_A_THREAD
        self.tasks = self.stages[0].tasks
        return max(scratch_values * types.slot_bytes(kernel.value), 1)

    def run(self, values: Values, stream: Any = None, out: Any = None) -> Any:
        if _faults.slots:
            _faults.poll()
        if stream is not None:
            stream_handle(stream)
        arrays = self._allocate(values, 0) if self.allocates else []
        checked = self._check_addresses(values) if self.overlaps or self.shifts else values
        try:
            packed = self.pack(self.head, 0, 0, 0, *checked, self.tail)
        except struct.error:
            raise self._overflow(values) from None
        status = self.launch(packed, 0, 0, self.tasks) if self.is_small else _cpu.run_stages(self.launch, self.stages, packed)
        if status:
            raise _faults.exception(status, self.program.faults, self.name)
        return self._result(arrays) if self.assemble else out


class OnGpu(Prepared):
    def __init__(self, call: Call, kernel: Kernel, sizes: Sizes, temp: Array | None) -> None:
        super().__init__(call, kernel, sizes, temp)
        library, libraries = self.library, {array.library: None for array in call.arrays}
        self.current_stream = library.current_stream
        # The first library's stream is ours, or was set aside by `stream=`. A protocol's is always honoured.
        others = [other for other in libraries if other.has_stream and (other is not library or isinstance(other, Foreign))]
        self.other_streams = [other.current_stream for other in others]
        self.holds_inputs = any(other.frees_early for other in libraries)
        if isinstance(library, Foreign) and self.allocates:
            self.other_streams.append(lambda device: LEGACY_STREAM)  # the stream of a DeviceArray
        self.is_plain = not (self.program.faults or self.other_streams or self.debug)

    def _measure(self, kernel: Kernel, sizes: Sizes, state_bytes: int) -> int:
        size = ctypes.c_size_t()
        check(self.launch(bytes(_bindings.Call(self.program.handle, self.device, *sizes, ctypes.pointer(size)))))
        return size.value

    def run(self, values: Values, stream: Any = None, out: Any = None) -> Any:
        if _faults.slots:
            _faults.poll()
        handle = self.current_stream(self.device) if stream is None else stream_handle(stream)
        if self.allocates:
            if stream is None:
                arrays = self._allocate(values, handle)
            else:
                with self.library.allocating_for(handle, self.device):
                    arrays = self._allocate(values, handle)
        checked = self._check_addresses(values) if self.overlaps or self.shifts else values
        try:
            if not self.is_plain:
                self._run_with_care(checked, values, handle)
            elif status := self.launch(self.pack(self.head, handle, 0, 0, *checked, self.tail)):
                check(status)
        except struct.error:
            raise self._overflow(values) from None
        return self._result(arrays) if self.assemble else out

    def _run_with_care(self, values: Values, owners: Values, stream: int) -> None:
        faults, device = self.program.faults, self.device
        fault = _faults.arm(device, self.name, faults) if faults else (0, 0)
        packed = self.pack(self.head, stream, *fault, *values, self.tail)
        others = self.other_streams and {get(device) or LEGACY_STREAM for get in self.other_streams} - {stream or LEGACY_STREAM}
        for other in others:
            check(get_bindings().cccl_stream_wait(device, stream, other))
        check(self.launch(packed))
        for other in others:
            check(get_bindings().cccl_stream_wait(device, other, stream))
        if self.holds_inputs:
            _reaper().submit(_release_when_done, device, owners)
        if self.debug:
            check(get_bindings().cccl_stream_synchronize(device, stream))
            _faults.poll()


@cache
def _reaper() -> Any:
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(1, "cuda.parallel reaper")


def _release_when_done(device: int, owners: Values) -> None:
    """JAX would hand a dropped input's memory to its next operation while our kernel is still reading it."""
    get_bindings().cccl_stream_synchronize(device, LEGACY_STREAM)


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


def _check_scratch(temp: Array, needed: int) -> None:
    if temp.read_only:
        raise TypeError("temp_storage is read-only or immutable")
    size = temp.item_size
    for extent in temp.shape:
        size *= extent
    if not temp.is_contiguous:
        raise ValueError("temp_storage must be contiguous")
    if size < needed:
        raise ValueError(f"temp_storage has {size} bytes, but this call needs {needed}")


def prepare(call: Call, kernel: Kernel, sizes: Sizes, temp: Array | None = None) -> Prepared:
    call.check_one_device()
    return (OnHost if call.device == HOST else OnGpu)(call, kernel, sizes, temp)
