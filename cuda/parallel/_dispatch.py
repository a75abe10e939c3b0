"""Finds the prepared launch for a call's arguments.

The general way describes the arguments and looks the descriptions up. A call on plain one-dimensional arrays then
gets a shortcut: a generated function that checks the same facts with no calls in between, for any length.
"""

from __future__ import annotations

import builtins
import struct
from collections.abc import Callable
from functools import lru_cache
from sys import modules
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from . import _faults, _gpu, _storage
from . import _types as types
from ._describe import READERS, describe, describe_init
from ._kernel import Program
from ._launch import Prepared
from ._libraries import LazyArgument, is_in_torch_compile
from ._nodes import Description, Fixed, Group
from ._options import frozen, quick_key, thorough_key

MOST_PREPARED, MOST_PROGRAMS, MOST_SHORTCUTS = 2048, 256, 4
UNUSED_SCRATCH = 16  # any address but null, which would only ask for the size


class Dispatcher:
    """`prepare(num_items, options, temp, init, *arguments)` takes descriptions. `call` takes what the user gave.

    So does `defer`, which stands in for `call` when preparing meets a Dask array. No other call pays for that.
    """

    def __init__(self, prepare: Callable[..., Prepared], defer: Callable[..., Any] | None = None) -> None:
        self._prepare, self._defer = prepare, defer
        self._prepared: dict[Any, Prepared] = {}
        self._programs: set[Program] = set()  # that those keep loaded
        self._shortcuts: list[Callable[[Any, Any], Any]] = []
        self.call: Callable[..., Any] = self._look_up

    def _look_up(
        self, stream: Any, out: Any, num_items: Any, options: Any, temp: Any, init: Any, *arguments: Any
    ) -> Any:
        if "torch._dynamo" in modules and is_in_torch_compile():
            eagerly = modules["torch"].compiler.disable(self._look_up)  # nothing that follows can be traced
            return eagerly(stream, out, num_items, options, temp, init, *arguments)
        values: list[Any] = [UNUSED_SCRATCH] if temp is None else []
        try:
            key: list[Any] = [quick_key(num_items, *options)]
        except TypeError:
            key = []
        if not key:
            num_items, options = settings = frozen((num_items, options))
            key.append(thorough_key(settings))
        key.append(None if temp is None else describe(temp, values))
        key.append(None if init is None else describe_init(init, values))
        for argument in arguments:
            key.append(None if argument is None else READERS[type(argument)](argument, values))
        prepared = self._prepared.get(whole_key := tuple(key))
        if prepared is None or (prepared.has_no_array and prepared.device != _gpu.default_device()):
            prepared = None
            try:
                prepared = self._prepare(num_items, options, *key[1:])
            except LazyArgument:
                if not self._defer:
                    raise
            if prepared is None:
                return self._defer(stream, out, num_items, options, init, *arguments)  # type: ignore[misc]
            if len(self._prepared) >= MOST_PREPARED or len(self._programs) >= MOST_PROGRAMS:
                self._prepared, self._programs = {}, set()
            self._programs.add(prepared.program)
            self._prepared[whole_key] = prepared
        if prepared.flat:
            # Now and then, since other shortcuts may have pushed this one out.
            if prepared.look_ups % 32 == 0:
                self._add_shortcut(_Shortcut(prepared, options, (temp, init, *arguments), key[1:]).write())
            prepared.look_ups += 1
        result = prepared.run(values, stream, out)
        if prepared.noted_writes:
            for slot, note_writes in prepared.noted_writes.items():
                note_writes((values[slot].owner,))
        return result

    def _add_shortcut(self, shortcut: Callable[[Any, Any], Any] | None) -> None:
        if shortcut:
            self._shortcuts = shortcuts = [*self._shortcuts[1 - MOST_SHORTCUTS :], shortcut]
            call = self._look_up
            for link in shortcuts:
                call = link(call, self._look_up)
            self.call = call


_TEMPLATE = """
def shortcut({parameters}):
    if "torch._dynamo" in modules and modules["torch"].compiler.is_dynamo_compiling():
        return look_up({parameters})
    try:
        sized = {guards} and (known.get((shape, num_items)) or resize(shape, num_items))
    except Exception:
        sized = None
    if not sized:
        return fallback({parameters})
    if sized.is_direct and stream is None and not faults:
        handle = {stream}
        try:
            if not launch(pack(sized.head, handle, 0, 0, {packed}, tail)):
                {note_writes}
                return {result}
        except PackingError:
            pass  # a failure launches nothing, and `run` will explain it
    result = sized.run([{values}], stream, out)
    {note_writes}
    return result
"""
_NEW_SCRATCH = "address(scratch := sized.allocate_scratch(handle)) if sized.allocate_scratch else {}"


@lru_cache(256)
def _compile(source: str) -> CodeType:
    module = compile(source, "<cuda.parallel shortcut>", "exec")
    return next(constant for constant in module.co_consts if isinstance(constant, CodeType))


class _Shortcut:
    """Writes a shortcut. Its source holds only our own names: what came from the user is passed in as constants."""

    def __init__(self, prepared: Prepared, options: Any, arguments: Any, descriptions: Any) -> None:
        self.prepared, self.constants = prepared, dict[str, Any]()
        self.guards = [f"options[{i}] is {self.constant(option)}" for i, option in enumerate(options)]
        self.guards.append("(num_items is None or type(num_items) is int)")
        self.array_guards: list[str] = []
        self.writes: dict[Any, str] = {}  # the arrays to tell each library of
        self.values = [] if descriptions[0] else [str(UNUSED_SCRATCH)]
        self.slot, self.lengths, self.is_possible = len(self.values), 0, True
        self.names = [f"a{i}" for i in range(len(arguments))]
        for name, argument, description in zip(self.names, arguments, descriptions, strict=True):
            self.read(name, argument, description, describe_init if name == "a1" else describe)

    def constant(self, value: Any) -> str:
        self.constants[name := f"c{len(self.constants)}"] = value
        return name

    def read(self, x: str, argument: Any, description: Description | None, reader: Any) -> None:
        constant, kind = self.constant, description and description[0]
        if not description or (kind is Fixed and description[1] is argument):
            self.guards.append(f"{x} is {constant(argument)}" if description else f"{x} is None")
        elif kind is _storage.array and description[1].guard:
            self.read_array(x, argument, description)
        elif type(argument) is tuple and reader is describe:
            self.guards.append(f"type({x}) is tuple and len({x}) == {len(argument)}")
            for i, item in enumerate(argument):
                self.read(f"{x}[{i}]", item, description[4 + i], reader)
        elif type(argument) is FunctionType and kind is Group and not description[2]:
            same = f"{x}.__code__ is {constant(argument.__code__)} and not ({x}.__defaults__ or {x}.__kwdefaults__)"
            self.guards.append(f"type({x}) is {constant(FunctionType)} and {same}")
        elif kind is _storage.HostValue and len(description) == 3:
            same = f"{x}.dtype is {constant(argument.dtype)} and {x}.shape == {constant(argument.shape)}"
            self.guards.append(f"type({x}) is {constant(np.ndarray)} and {same}")
            self.values.append(f"{x}.tobytes()")
            self.slot += 1
        else:
            read: list[Any] = []
            reader(argument, read)
            # An iterator's own arrays or length would tie down ours.
            self.is_possible &= not hasattr(argument, "_describe")
            self.is_possible &= self.prepared.noted_writes.keys().isdisjoint(range(self.slot, self.slot + len(read)))
            self.guards.append(
                f"{constant(reader)}({x}, v{self.slot}_{len(self.guards)} := []) == {constant(description)}"
            )
            self.values.append(f"*v{self.slot}_{len(self.guards) - 1}")
            self.slot += len(read)

    def read_array(self, x: str, argument: Any, description: Description) -> None:
        node, address = self.prepared.arrays[self.slot], f"p{self.slot}"
        self.is_possible &= node.is_contiguous and (
            node.device == _storage.HOST or node.align == types.alignment(node.stored)
        )
        if node.walked is None:
            shape = f"{x}.shape == {self.constant(argument.shape)}"
        else:
            shape = f"{x}.shape == shape" if self.lengths else f"(shape := {x}.shape)"
            self.lengths += 1
            self.is_possible &= len(argument.shape) == 1
        facts, address_of = node.library.guard(x, node, self.constant)
        same_type = f"type({x}) is {self.constant(type(argument))} and {x}.dtype is {self.constant(argument.dtype)}"
        self.array_guards += [same_type, shape, facts, f"not ({address} := {address_of}) & {node.align - 1}"]
        self.values.append(address)
        if self.slot in self.prepared.noted_writes:
            self.writes[node.library.note_writes] = self.writes.get(node.library.note_writes, "") + f"{x}, "
        self.slot += 1

    def write(self) -> Callable[[Any, Any], Any] | None:
        prepared = self.prepared
        if not self.is_possible or self.lengths != sum(array.walked is not None for array in prepared.arrays.values()):
            prepared.flat = False
            return None
        libraries = {array.library: None for array in prepared.arrays.values()}
        self.guards += filter(None, (library.guard_once(self.constant) for library in libraries))
        known: dict[Any, Prepared] = {}

        def resize(shape: Any, num_items: Any) -> Prepared | None:
            (length,) = shape
            if sized := prepared.resized(length, length if num_items is None else num_items):
                if len(known) >= 64:
                    known.clear()
                known[shape, num_items] = sized
            return sized

        note_writes = "; ".join(f"{self.constant(note)}(({arrays}))" for note, arrays in self.writes.items())
        scope = self.constants | {"known": known, "resize": resize, "faults": _faults.slots, "__name__": __name__}
        scope |= {name: getattr(prepared, name) for name in ("launch", "pack", "tail", "device", "address")}
        scope |= {"__builtins__": builtins, "modules": modules}
        scope |= {"PackingError": struct.error, "get_stream": prepared.library.get_stream}
        packed = self.values.copy()
        if not prepared.planned:
            packed[0] = _NEW_SCRATCH.format(packed[0])
            packed += ["address(result := sized.allocators[0](handle))"] * bool(prepared.results)
        source = _TEMPLATE.format(
            parameters=", ".join(["stream, out, num_items, options", *self.names]),
            guards=" and ".join(self.guards + self.array_guards),
            note_writes=note_writes,
            stream=prepared.library.stream_source,
            packed=", ".join(packed),
            values=", ".join(self.values),
            result="sized.nbytes" if prepared.planned else "result" if prepared.results else "out",
        )
        code = _compile(source)

        # A copy of the code, since the interpreter specialises it for one set of globals.
        def link(fallback: Any, look_up: Any) -> Any:
            shortcut: Any = FunctionType(code.replace(), scope | {"fallback": fallback, "look_up": look_up})
            shortcut._torchdynamo_disable = True  # it would look for these globals in our module
            return shortcut

        return link
