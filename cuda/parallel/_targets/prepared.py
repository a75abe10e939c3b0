"""A prepared call: what follows from the descriptions is done once, so that running only packs and launches."""

from __future__ import annotations

import math
import operator
import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._core import types
from .._core.extents import Trace, apply, value_of
from .._ir import Pipeline, Step
from .._ir.library import Layout
from .._ir.storage import SCRATCH, Array
from . import overlap
from .target import Program, Target

Values = list[Any]
HEADER = struct.Struct("=QqqqqqQQ")  # the fields of cccl_call before `stream`
ALIGNMENT = 256  # of temporaries


# The head, the state's numbers, the bytes to add to addresses by their places in the state, and the target's schedule.
Launch = tuple[bytes, bytes, tuple[tuple[int, int], ...], Any]


@dataclass(slots=True)
class Sized:
    """All that follows from the lengths."""

    launches: tuple[Launch, ...]
    nbytes: int
    results: tuple[Layout, ...]
    scratch: Layout | None  # if the call allocates it
    overlaps: tuple[overlap.Pair, ...]


class Packer(NamedTuple):
    slots: list[int]
    pick: Callable[[Values], tuple[Any, ...]]
    pack: Callable[..., bytes]  # of the head, the stream, the fault's place and tag, what was picked, and the tail

    @classmethod
    def of(cls, step: Step) -> Packer:
        slots = [SCRATCH, *(field.slot for field in step.state.fields)]
        formats = "".join(field.format for field in step.state.fields)
        tail = step.state.size - step.state.numbers_at
        return cls(slots, operator.itemgetter(*slots), struct.Struct(f"={HEADER.size}sQQQQ{formats}{tail}s").pack)


class Direct(NamedTuple):
    """A run that is one launch and little else, as source for a shortcut."""

    handle: str = "0"  # of the stream
    fault: str = "0, 0"
    ready: str = ""  # a further condition
    work: str = ""  # further arguments


class TooShort(Exception):
    """Holds the length that a result turned out to need. Nothing was written to it."""


class Prepared:
    direct: Direct | None = None
    look_ups = 0

    def __init__(self, pipeline: Pipeline, target: Target, trace: Trace) -> None:
        self.pipeline, self.device, self.library = pipeline, target.device, pipeline.library
        self.steps = steps = [target.choose(step) for step in pipeline.steps]
        self.programs = [target.program(step.kernel, pipeline.debug) for step in steps]
        changed = {slot for program in self.programs for slot in program.changed}
        for array in (*pipeline.arrays, *(array for step in steps for array in step.state.arrays)):
            array.written |= array.slot in changed
        overlaps = overlap.pairs(steps)
        self.packers = [Packer.of(step) for step in steps]
        self.allocate, self.allocate_scratch = self.library.allocator(self.device), None
        self.address, self.planned, temp = self.library.address, pipeline.planned, pipeline.temp
        self.only_measures = self.planned and not temp

        needs = [self.measure(step, program) for step, program in zip(steps, self.programs, strict=True)]
        own = apply(max, *(size for size, _ in needs)) if needs[1:] else needs[0][0]
        self.gates = [*map(_gate_of, steps)] if any(step.kernel.gate for step in steps) else []
        self.has_temporaries = bool(pipeline.temporary_bytes)
        nbytes = own + pipeline.temporary_bytes + ALIGNMENT * self.has_temporaries
        if temp:
            _check_scratch(temp, nbytes)
            overlaps += overlap.with_scratch(temp, pipeline.arrays) if nbytes > 1 else []
        elif not self.planned and nbytes > 1:
            self.allocate_scratch = self.library.scratch_allocator(self.device)
        sized = Sized(
            tuple(self._launch(*parts, own) for parts in zip(steps, self.programs, needs, strict=True)),
            nbytes,
            tuple(self.library.layout(*result) for result in pipeline.results),
            self.allocate_scratch and self.library.layout((nbytes,), types.UINT8),
            tuple(overlaps),
        )
        self.allocates = bool(sized.results or sized.scratch)
        self.overlaps = overlaps
        is_plain = len(pipeline.results) <= 1 and pipeline.counts is None and not self.only_measures
        self.is_one_launch = is_plain and len(steps) == 1 and not (self.has_temporaries or sized.launches[0][2])
        written = [array for array in pipeline.arrays if (array.written or array is temp) and not self.only_measures]
        self.noted_writes = {array.slot: note for array in written if (note := array.library.note_writes)}
        self.may_have_shortcut = all(array.library.has_shortcuts for array in pipeline.arrays)
        self.sized: Callable[[tuple[Any, ...]], Any] = trace.function(sized)

    def _launch(self, step: Step, program: Program, need: tuple[int, Any], nbytes: int) -> Launch:
        numbers = step.state.numbers
        tail = struct.Struct("=" + "".join("qQ"[value_of(number) >= 2**63] for number in numbers))
        shifts = [self.pipeline.temporary_bytes, *(field.shift for field in step.state.fields)]
        return (
            apply(HEADER.pack, program.handle, self.device, *step.sizes, 0, nbytes),
            apply(tail.pack, *numbers),
            tuple((place, shift) for place, shift in enumerate(shifts) if shift),
            need[1],
        )

    def fit(self, lengths: tuple[Any, ...]) -> Sized | None:
        """None leaves these lengths to the full checks."""
        try:
            return self.sized(lengths)  # type: ignore[no-any-return]
        except (ArithmeticError, TypeError, ValueError, struct.error):
            return None

    def measure(self, step: Step, program: Program) -> tuple[int, Any]:
        """The bytes of scratch, and the launch's schedule."""
        raise NotImplementedError

    def run(self, sized: Sized, values: Values, stream: Any, out: Any) -> Any:
        """Returns the size of the scratch for a plan, and else the result."""
        raise NotImplementedError

    def fail(self, status: int, step: int = 0) -> None:
        raise NotImplementedError

    def read_counts(self, array: Any, count: int, stream: int) -> Sequence[int]:
        raise NotImplementedError

    def read_flag(self, address: int, stream: int) -> int:
        raise NotImplementedError

    def _needed(self, values: Values, stream: int) -> Iterator[int]:
        """The steps to run. A flag is read again only after a step that may have changed it."""
        base, flags = values[SCRATCH] + ALIGNMENT - 1 & -ALIGNMENT, dict[int, int]()
        for number, (start, wanted, used) in enumerate(self.gates):
            if start is not None and start not in flags:
                flags[start] = self.read_flag(base + start, stream)
            if start is None or flags[start] == wanted:
                flags = {start: flag for start, flag in flags.items() if start not in used}
                yield number

    def _allocate(self, sized: Sized, values: Values, stream: int) -> list[Any]:
        """Returns the new results, then the scratch."""
        arrays = []
        for layout in sized.results:
            arrays.append(array := self.allocate(layout, stream))
            values.append(self.address(array))
        if self.allocate_scratch and sized.scratch:
            arrays.append(array := self.allocate_scratch(sized.scratch, stream))
            values[SCRATCH] = self.address(array)
        return arrays

    def _pack(self, sized: Sized, values: Values, stream: int, fault: int = 0, tag: int = 0) -> list[bytes]:
        """A cccl_call and its state for each step. Nothing is launched until all of them are known to be sound."""
        for pair in sized.overlaps:
            if not pair.allows(values[pair.other] - values[pair.output]):
                raise ValueError(pair.message)
        if self.has_temporaries:
            values = [values[SCRATCH] + ALIGNMENT - 1 & -ALIGNMENT, *values[1:]]
        packed = []
        for (_, pick, pack), (head, tail, shifts, _) in zip(self.packers, sized.launches):  # noqa: B905 (it is slow)
            picked: Any = pick(values)
            if shifts:
                picked = [*picked]
                for place, shift in shifts:
                    picked[place] += shift
            try:
                packed.append(pack(head, stream, fault, tag, *picked, tail))
            except struct.error:
                where = f"given to {self.pipeline.name}, or captured by its operator"
                raise OverflowError(f"a Python integer {where}, does not fit its type") from None
        return packed

    def _result(self, arrays: list[Any], out: Any, stream: int, may_copy: bool) -> Any:
        pipeline, result = self.pipeline, out
        if builders := pipeline.builders:
            publish = self.library.publish
            public = [*map(publish, arrays[: len(pipeline.results)])] if publish else arrays
            result = tuple([build(public) for build in builders]) if builders[1:] else builders[0](public)
        if pipeline.counts is None:
            return result
        count = math.prod(pipeline.results[pipeline.counts].shape)
        counts = self.read_counts(arrays[pipeline.counts], count, stream)
        if builders and counts[0] > arrays[0].shape[0]:
            raise TooShort(counts[0])
        return self._cut(result, pipeline.cuts, counts, may_copy and out is None)

    def _cut(self, result: Any, cuts: Any, counts: Sequence[int], may_copy: bool) -> Any:
        if isinstance(result, tuple):
            each = cuts if isinstance(cuts, tuple) else (cuts,) * len(result)
            parts = [self._cut(*pair, counts, may_copy) for pair in zip(result, each, strict=True)]
            return getattr(type(result), "_make", tuple)(parts)
        return result if cuts is None else self.front(result, counts[cuts], may_copy)

    def front(self, array: Any, count: int, may_copy: bool) -> Any:
        kept = array[:count]
        # A view of a small part would keep the whole buffer alive.
        copy = getattr(kept, "clone", None) or getattr(kept, "copy", None)
        return copy() if may_copy and copy and count < len(array) // 4 else kept


def _gate_of(step: Step) -> tuple[int | None, int, set[int]]:
    """Its flag's place and value, and the places of the temporaries that it may write, if those are fixed."""
    gate: Any = step.kernel.gate
    others = (array for array in step.state.arrays if array.slot == SCRATCH and not (gate and array is gate[0]))
    used = {array.start for array in others if type(array.start) is int}
    return (gate[0].start, gate[1].number, used) if gate else (None, 0, used)


def _check_scratch(temp: Array, nbytes: int) -> None:
    if temp.read_only:
        raise TypeError("temp_storage is read-only or immutable")
    if not temp.is_dense:
        raise ValueError("temp_storage must be contiguous")
    if (size := temp.item_size * math.prod(temp.shape)) < nbytes:
        raise ValueError(f"temp_storage has {size} bytes, but this call needs {nbytes}")
