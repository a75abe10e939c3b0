"""Finds what was prepared for a call's arguments, or prepares it."""

from collections.abc import Callable
from typing import Any

from .._arguments.describe import READERS, describe, describe_init
from .._arguments.libraries import LazyArgument
from .._arguments.values import Values
from .._core.extents import Trace
from .._core.options import frozen, integer, quick_key, thorough_key
from .._ir import Description
from .._targets import default_device
from .._targets.prepared import Prepared, Sized
from .arguments import LENGTHS, NODES
from .shortcuts import UNUSED_SCRATCH, Link, Shortcut

MOST_SIZED, MOST_PREPARED, MOST_SHORTCUTS = 2048, 256, 4
Prepare = Callable[[Trace, Description | None, dict[str, Any]], Prepared]


class Dispatcher:
    """`call` takes the stream, the scratch, and then what the user gave for each of `names`.

    `prepare` takes the lengths, and the options and descriptions by name. `defer` stands in for `call` if that meets
    a Dask array, so that no other call pays for those.
    """

    def __init__(self, names: list[str], prepare: Prepare, defer: Callable[..., Any] | None = None) -> None:
        self.options = [name for name in names if name not in (*LENGTHS, *NODES)]
        self.lengths, self.nodes = ([name for name in kind if name in names] for kind in (LENGTHS, NODES))
        self.names = self.options + self.lengths + self.nodes
        self._prepare, self._defer, self._has_init = prepare, defer, "init" in names
        self._lengths_at, self._nodes_at = len(self.options), len(self.options) + len(self.lengths)
        self._init_at = len(self.names) - self._has_init
        self._out_at = self.names.index("out") if defer else None
        self.forget()

    def forget(self) -> None:
        self._prepared: dict[
            Any, list[Prepared]
        ] = {}  # by descriptions; each serves the lengths that its guards let by
        self._sized: dict[Any, tuple[Prepared, Sized]] = {}
        self._shortcuts: list[Link] = []
        self._count = 0
        self.call: Callable[..., Any] = self.look_up

    def look_up(self, stream: Any, temp: Any, *given: Any) -> Any:
        values, options = Values(), given[: self._lengths_at]
        values.lengths = lengths = given[self._lengths_at : self._nodes_at]
        for length in lengths:
            if length is not None and type(length) is not int:
                values.lengths = tuple(map(_as_length, self.lengths, lengths))
        try:
            key: list[Any] = [quick_key(*options)]
        except TypeError:
            key = []
        if not key:
            key.append(thorough_key(options := frozen(options)))
        if temp is None:
            values.append(UNUSED_SCRATCH)
        key.append(None if temp is None else describe(temp, values))
        for argument in given[self._nodes_at : self._init_at]:
            key.append(None if argument is None else READERS[type(argument)](argument, values))
        if self._has_init:
            key.append(None if given[-1] is None else describe_init(given[-1], values))
        found = self._sized.get(whole_key := (*key, values.lengths))
        if found is None or not (found[0].pipeline.arrays or found[0].device == default_device()):
            try:
                found = self._find(tuple(key), options, values.lengths)
            except LazyArgument:
                if not self._defer:
                    raise
            if found is None:
                return self._defer(stream=stream, **dict(zip(self.names, given, strict=True)))  # type: ignore[misc]
            if len(self._sized) >= MOST_SIZED:
                self._sized = {}
            self._sized[whole_key] = found
        prepared, sized = found
        # Now and then, since other shortcuts may have pushed this one out.
        if prepared.look_ups % 32 == 1 and prepared.may_have_shortcut:
            self._add(Shortcut(prepared, self.names, options, len(lengths), (temp, *given[self._nodes_at :]), key[1:]))
        prepared.look_ups += 1
        result = prepared.run(sized, values, stream, self._out_at and given[self._out_at])
        for slot, note_writes in prepared.noted_writes.items():
            note_writes((values[slot].owner,))
        return result

    def _find(self, key: tuple[Any, ...], options: tuple[Any, ...], lengths: tuple[Any, ...]) -> tuple[Prepared, Sized]:
        for prepared in self._prepared.get(key, ()):
            if (prepared.pipeline.arrays or prepared.device == default_device()) and (sized := prepared.fit(lengths)):
                return prepared, sized
        named = dict(zip(self.options + self.nodes, options + key[2:], strict=True))
        prepared = self._prepare(Trace(lengths), key[1], named)
        if self._count >= MOST_PREPARED:
            self.forget()
        self._prepared[key], self._count = [prepared, *self._prepared.get(key, ())], self._count + 1
        return prepared, prepared.sized(lengths)

    def _add(self, shortcut: Shortcut) -> None:
        if link := shortcut.write():
            self._shortcuts = links = [*self._shortcuts[1 - MOST_SHORTCUTS :], link]
            call = self.look_up
            for link in links:
                call = link(call)
            self.call = call


def _as_length(name: str, given: Any) -> int | None:
    return None if given is None else integer(name, frozen(given))
