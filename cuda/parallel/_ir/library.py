"""What the other layers need of an array library. This base is NumPy; the rest are in `_arguments`."""

import contextlib
import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np

from .._core import types
from .._core.shapes import Shape

Layout = tuple[Any, ...]
Allocate = Callable[[Layout, int], Any]  # also given the stream
word_at, OBJECT_HEADER = ctypes.c_size_t.from_address, object.__basicsize__


class Library:
    name = "NumPy"
    counts_strides_in_items = False
    has_records = has_unsigned_arithmetic = True
    has_stream = True  # whether work on its arrays may be pending
    is_foreign = False  # known through a protocol: its stream is always honoured, and results begin as ours
    frees_early = False  # whether it may reuse an array's memory while another library's stream still reads it
    has_32_bits = False  # whether its results are no wider, unless an argument is
    note_writes: Callable[[tuple[Any, ...]], None] | None = None  # is told of the arrays that a call writes
    publish: Callable[[Any], Any] | None = None  # turns what `allocator` made into the library's own array

    def layout(self, shape: Shape, type_: types.Type) -> Layout:
        return shape, types.to_dtype(type_)

    def allocator(self, device: int) -> Allocate:
        return lambda layout, stream: np.empty(*layout)

    def scratch_allocator(self, device: int) -> Allocate:
        return self.allocator(device)

    @staticmethod
    def address(array: Any) -> int:
        # `data` is the first field of a PyArrayObject, in NumPy's stable ABI. `array.ctypes` is ten times slower.
        return word_at(id(array) + OBJECT_HEADER).value

    def current_stream(self, device: int) -> int:
        return 0

    def allocating_for(self, stream: int, device: int) -> Any:
        return contextlib.nullcontext()

    # The same as source for a shortcut, where a call would cost too much.

    has_shortcuts = True
    get_stream: Any = None
    stream_source, strides_source = "get_stream(device)", "strides"

    def guard(self, x: str, node: Any, constant: Callable[[Any], str]) -> tuple[str, str]:
        """Tests whether `x` is usable as `node` was, and dense if that was; and gives its address."""
        flags = {(True, True): "carray", (True, False): "c_contiguous", (False, True): "writeable"}
        flag = flags.get((node.is_dense, not node.read_only))
        return f"{x}.flags.{flag}" if flag else "", f"{constant(word_at)}(id({x}) + {OBJECT_HEADER}).value"

    def guard_once(self, constant: Callable[[Any], str]) -> str:
        """Tests what all its arrays depend on."""
        return ""

    def __reduce__(self) -> Any:
        return Library, ()  # only a plan's samples are pickled, and they stand for any library


NUMPY = Library()
