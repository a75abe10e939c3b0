"""A shortcut is `Dispatcher.look_up` unrolled for one prepared call, so that few calls stand before the launch.

It only asks whether the arguments have the same descriptions. Whether their lengths are sound is for `Prepared.fit`.
"""

import builtins
import struct
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from .._arguments.describe import describe, describe_init
from .._arguments.values import Reader, no_values
from .._core import types
from .._core.extents import compiled
from .._ir import Description, Fixed, Group, storage
from .._targets import faults
from .._targets.prepared import Prepared, Sized

Link = Callable[[Callable[..., Any]], Callable[..., Any]]  # makes the shortcut, given what to fall back on
MOST_KNOWN = 256
UNUSED_SCRATCH = 16  # any address but null, which would only ask for the size

_LOOK_UP = """
def shortcut({parameters}):
    try:
        sized = {guards} and known[{lengths}]
    except Exception:
        sized = None
    if not sized:
        return fallback({parameters})"""
_LAUNCH = """
    head, tail, _, schedule = sized.launches[0]
    if stream is None{apart}{ready}:
        if faults:
            poll()
        handle = {handle}
        {allocate}
        try:
            status = launch(pack(head, handle, {fault}, {packed}, tail){work})
        except PackingError:
            pass  # `run` will explain it
        else:
            if status:
                fail(status)
            {note_writes}
            return {result}"""
_RUN = """
    result = run(sized, [{values}], stream, {out})
    {note_writes}
    return result
"""


class _Known(dict[Any, Sized | None]):
    def __init__(self, prepared: Prepared) -> None:
        self.fit = prepared.fit

    def __missing__(self, lengths: tuple[Any, ...]) -> Sized | None:
        if len(self) >= MOST_KNOWN:
            self.clear()
        sized = self[lengths] = self.fit(lengths)
        return sized


class Shortcut:
    """Its source holds only our own names: what came from the user is passed in as constants."""

    def __init__(
        self, prepared: Prepared, names: list[str], options: Any, num_lengths: int, arguments: Any, descriptions: Any
    ) -> None:
        self.prepared, self.names, self.constants = prepared, names, dict[str, Any]()
        self.arrays = {array.slot: array for array in prepared.pipeline.arrays}
        self.lengths = names[len(options) : len(options) + num_lengths]
        self.guards = [f"{name} is {self.constant(option)}" for name, option in zip(names, options, strict=False)]
        self.guards += [f"({name} is None or type({name}) is int)" for name in self.lengths]
        self.writes: dict[Any, str] = {}  # the arrays to tell each library of
        self.values, self.is_possible = [] if descriptions[0] else [str(UNUSED_SCRATCH)], bool(self.arrays)
        for parts in zip(["temp", *names[len(options) + num_lengths :]], arguments, descriptions, strict=True):
            self.read(*parts, describe_init if parts[0] == "init" else describe)

    def constant(self, value: Any) -> str:
        self.constants[name := f"c{len(self.constants)}"] = value
        return name

    def read(self, x: str, argument: Any, description: Description | None, reader: Reader) -> None:
        constant, kind = self.constant, description and description[0]
        if not description or (kind is Fixed and description[1] is argument):
            self.guards.append(f"{x} is {constant(argument)}" if description else f"{x} is None")
        elif kind is storage.array:
            self.read_array(x, argument)
        elif type(argument) is tuple and reader is describe:
            self.guards.append(f"type({x}) is tuple and len({x}) == {len(argument)}")
            for i, item in enumerate(argument):
                self.read(f"{x}[{i}]", item, description[4 + i], reader)
        elif type(argument) is FunctionType and kind is Group and not description[2]:
            same = f"{x}.__code__ is {constant(argument.__code__)} and not ({x}.__defaults__ or {x}.__kwdefaults__)"
            self.guards.append(f"type({x}) is {constant(FunctionType)} and {same}")
        elif kind is storage.HostValue and len(description) == 3:
            same = f"{x}.dtype is {constant(argument.dtype)} and {x}.shape == {constant(argument.shape)}"
            self.guards.append(f"type({x}) is {constant(np.ndarray)} and {same}")
            self.values.append(f"{x}.tobytes()")
        else:
            reader(argument, read := no_values())
            name, first = f"v{len(self.guards)}", len(self.values)
            fresh = f"{constant(no_values)}()" if read.lengths else "[]"
            self.guards.append(f"{constant(reader)}({x}, {name} := {fresh}) == {constant(description)}")
            self.values += [f"{name}[{i}]" for i in range(len(read))]
            self.lengths += [f"*{name}.lengths"] * bool(read.lengths)
            for slot in range(first, len(self.values)):
                self.note_write(slot, f"{self.values[slot]}.owner")

    def read_array(self, x: str, argument: Any) -> None:
        node, address = self.arrays[slot := len(self.values)], f"p{slot}"
        # It would also take aligned arrays, and give them the slower kernel.
        self.is_possible &= node.device == storage.HOST or node.align == types.alignment(node.stored)
        facts, address_of = node.library.guard(x, node, self.constant)
        same_type = f"type({x}) is {self.constant(type(argument))} and {x}.dtype is {self.constant(argument.dtype)}"
        is_aligned = (
            f"not ({address} := {address_of}) & {node.align - 1}" if node.align > 1 else f"({address} := {address_of})"
        )
        self.guards += filter(None, (same_type, facts, is_aligned))
        self.lengths += [f"{x}.shape", "None" if node.is_dense else f"{x}.{node.library.strides_source}"]
        self.values.append(address)
        self.note_write(slot, x)

    def note_write(self, slot: int, x: str) -> None:
        if note := self.prepared.noted_writes.get(slot):
            self.writes[note] = self.writes.get(note, "") + f"{x}, "

    def _direct(self, scope: dict[str, Any]) -> dict[str, str]:
        prepared, values = self.prepared, [*self.values, "fresh"]
        assert prepared.direct
        scope |= {name: getattr(prepared, name) for name in ("address", "allocate", "allocate_scratch", "fail")}
        scope |= {"launch": prepared.programs[0].run, "pack": prepared.packers[0].pack, "PackingError": struct.error}
        scope |= {"faults": faults.slots, "poll": faults.poll, "arm": faults.arm, "name": prepared.pipeline.name}
        scope |= {"get_stream": prepared.library.get_stream}
        pairs = enumerate(prepared.overlaps)
        apart = [f" and sized.overlaps[{i}].allows({values[b]} - {values[a]})" for i, (a, b, *_) in pairs]
        if prepared.allocate_scratch:
            values[0] = "address(scratch := allocate_scratch(sized.scratch, handle))"
        return prepared.direct._asdict() | {
            "allocate": "fresh = address(result := allocate(sized.results[0], handle))"
            * len(prepared.pipeline.results),
            "apart": "".join(apart),
            "packed": ", ".join(values[slot] for slot in prepared.packers[0].slots),
            "result": "sized.nbytes" if prepared.planned else "result" if prepared.pipeline.results else "out",
        }

    def write(self) -> Link | None:
        prepared = self.prepared
        prepared.may_have_shortcut = self.is_possible
        if not self.is_possible:
            return None
        libraries = {array.library: None for array in self.arrays.values()}
        self.guards += filter(None, (library.guard_once(self.constant) for library in libraries))
        note_writes = "; ".join(f"{self.constant(note)}(({arrays}))" for note, arrays in self.writes.items())
        scope: dict[str, Any] = self.constants | {
            "known": _Known(prepared),
            "run": prepared.run,
            "device": prepared.device,
        }
        scope |= {"__builtins__": builtins, "__name__": __name__}
        direct = self._direct(scope) if prepared.direct else {}
        source = (_LOOK_UP + _LAUNCH * bool(direct) + _RUN).format(
            parameters=", ".join(["stream", "temp", *self.names]),
            guards=" and ".join(self.guards),
            lengths=", ".join(self.lengths) + ",",
            note_writes=note_writes,
            values=", ".join(self.values),
            out=None if prepared.planned else "out",
            **direct,
        )
        exec(compiled(source), scope)
        code = scope.pop("shortcut").__code__
        # A copy of the code, since the interpreter specialises it for one set of globals.
        return lambda fallback: FunctionType(code.replace(), scope | {"fallback": fallback})
