"""What a target supplies, and the caches of types and programs that all of them share."""

from __future__ import annotations

import logging
import tempfile
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from .._core import types
from .._core.errors import Messages
from .._core.types import Type
from .._ir import Kernel, Step
from . import disk_cache

if TYPE_CHECKING:
    from .._compiler.backend import Backend


@dataclass(frozen=True, eq=False)
class Program:
    """A kernel, compiled and loaded."""

    run: Callable[..., int]
    handle: int
    faults: Messages  # empty if it cannot fail
    changed: Sequence[int] = ()  # the slots of the captured arrays that it adds to
    owner: Any = None
    has_loops: bool = False  # in an operator, so that even one item may take any time


@dataclass(frozen=True)
class Target:
    """Those that share their code are equal."""

    device: int = field(compare=False)
    # For reductions by label: the bytes of one table for all labels, and of one for a part of them; and the fewest
    # items that are worth a table, in all and for each slot.
    table_bytes: ClassVar[int]
    part_bytes: ClassVar[int]
    table_items: ClassVar[int]
    slot_items: ClassVar[int]
    has_tally: ClassVar[bool] = False
    tries_small_table: ClassVar[bool] = False  # in `unique`. A GPU's many threads fill one before they can give up
    sorting_slots: ClassVar[int] = 0  # of scratch for each item of a short group, each for the item and an index

    def compiler(self) -> Backend:
        """For types alone. It is loaded only when the cache cannot answer."""
        raise NotImplementedError

    def choose(self, step: Step) -> Step:
        """The same work by the pattern that suits the sizes."""
        return step

    def build(self, kernel: Kernel, debug: bool) -> Program:
        raise NotImplementedError

    def prepared(self, *arguments: Any) -> Any:
        """Makes this target's kind of `Prepared`."""
        raise NotImplementedError

    def copy_of(self, host: Any) -> Any:
        """A small NumPy array where this target can read it."""
        return host

    def returned(self, function: Type, arguments: tuple[Type, ...]) -> Type:
        return _returned(self, function, arguments)

    def program(self, kernel: Kernel, debug: bool) -> Program:
        return _find_program(_Request((kernel.key, debug, self), kernel))


@lru_cache(4096)
def _returned(target: Target, function: Type, arguments: tuple[Type, ...]) -> Type:
    def infer() -> disk_cache.Entry:
        result = target.compiler().returned(function, arguments)
        types.check_value(result, "the function's result")
        return types.to_json(result), b""

    with disk_cache.building:
        return types.from_json(disk_cache.cached(("returned", function, arguments), infer)[0])


@dataclass(unsafe_hash=True)
class _Request:
    key: tuple[Any, bool, Target]
    kernel: Kernel | None = field(compare=False)


_programs = weakref.WeakValueDictionary[str, Program]()


@lru_cache(256)
def _find_program(request: _Request) -> Program:
    kernel, request.kernel, (_, debug, target) = request.kernel, None, request.key
    assert kernel
    name = ascii(request.key)  # slower than the key, but equal for equal functions from different places
    with disk_cache.building:
        if (program := _programs.get(name)) is None:
            program = _programs[name] = target.build(kernel, debug)
        return program


def keep_sources(kernel: Kernel, sources: dict[str, str]) -> None:
    """For CUDA_PARALLEL_DEBUG=1."""
    folder = Path(tempfile.mkdtemp(prefix="cuda-parallel-"))
    for suffix, text in sources.items():
        path = folder / (kernel.pattern + suffix)
        path.write_text(text)
        logging.getLogger("cuda.parallel").warning("generated source: %s", path)
