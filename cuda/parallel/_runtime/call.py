"""What a set-up asks of its call: the items' shape, the outputs, and a place in the pipeline for each kernel."""

import math
import operator
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from .._arguments.foreign import NO_LIBRARY
from .._core import modes, promotion, types
from .._core.extents import Extent
from .._core.options import integer
from .._core.shapes import ENDLESS, Axis, Shape
from .._core.types import Compound, Scalar, Type
from .._ir import (
    MOST_STATE_BYTES,
    Fixed,
    Group,
    Kernel,
    Node,
    Number,
    Pipeline,
    Port,
    Result,
    Scope,
    Sizes,
    State,
    Step,
    View,
    Walk,
    is_function,
    stored_type,
    zipped,
)
from .._ir.derived import Length
from .._ir.lazy import Exact, Flip
from .._ir.library import NUMPY, Library
from .._ir.storage import HOST, NOWHERE, SCRATCH, Array
from .._targets import Target, default_device, target_of
from .._targets.prepared import ALIGNMENT

Build = Callable[[list[Any]], Any]


class Call(Scope):
    def __init__(self, name: str, lengths: Iterable[Any], planned: bool = False) -> None:
        super().__init__(name, lengths)
        self.planned = planned  # the two-phase form, whose outputs may be longer than needed
        self.pipeline = Pipeline(name, planned, debug=os.environ.get("CUDA_PARALLEL_DEBUG", "0") not in ("", "0"))
        self.state = State()  # of the next kernel
        self.stand_in: Callable[[int], list[Axis]] | None = None
        self._gate: tuple[Node, Node] | None = None

    # Where it runs.

    @cached_property
    def device(self) -> int:
        if any(array.device == NOWHERE for array in self.arrays):
            return NOWHERE
        return int(self.arrays[0].device) if self.arrays else default_device()

    @cached_property
    def target(self) -> Target:
        """For the choice of a method."""
        return target_of(self.device)

    @property
    def library(self) -> Library:
        return self.arrays[0].library if self.arrays else NUMPY if self.device == HOST else NO_LIBRARY

    def check_one_device(self) -> None:
        def place(array: Array) -> str:
            return f"{array.name} is on " + ("the host" if array.device == HOST else f"GPU {array.device}")

        for array in self.arrays:
            if self.device not in (array.device, NOWHERE):
                first = place(self.arrays[0]) if self.arrays[0].device == self.device else "the call runs on the GPU"
                raise TypeError(f"{first}, but {place(array)}: the arrays of one call must be on one device")

    # Inputs.

    def expect(self, condition: Any, message: str) -> None:
        """For what must hold of shapes and lengths."""
        if not condition:
            raise ValueError(message)

    def returned(self, function: Node, *arguments: Type) -> Type:
        if not is_function(function):
            raise TypeError(f"{function.name} must be a function")
        return target_of(self.device).returned(function.type, arguments)

    def items(self, source: Node, num_items: Any = None, axis: Any = None) -> tuple[Shape, int]:
        """An input's shape, and how many of its items to use. It is to have `axis`."""
        check_sequence(source)
        if num_items is None:
            if source.shape is None:
                raise ValueError(f"{source.name} is endless, so num_items is needed")
            return source.shape, math.prod(source.shape)
        count = integer("num_items", num_items)
        most = ENDLESS if source.shape is None else math.prod(source.shape)
        self.expect(0 <= count <= most, f"num_items is {count}, but {source.name} has {most} items")
        return (count,) if source.shape is None else source.shape, count

    # Outputs.

    @cached_property
    def has_32_bits(self) -> bool:
        """Whether new results are no wider, as JAX's are without x64."""
        is_wide = (array.library.has_32_bits and types.alignment(array.stored) == 8 for array in self.arrays)
        return self.library.has_32_bits and not any(is_wide)

    def dtype(self, like: Type, dtype: Any, out: Node | None) -> Type:
        """The user's `dtype=`, for values like these."""
        stored = promotion.spread(like, stored_type("dtype", dtype))
        if self.has_32_bits and not out and types.alignment(stored) == 8:
            raise TypeError(f"dtype is {stored}, which JAX would cut to 32 bits: set jax_enable_x64")
        return stored

    def output(self, out: Node | None, shape: Shape, computed: Type, stored: Type | None = None) -> Node:
        """Where values of type `computed` go: to `out`, or to new arrays, of type `stored` if that is given."""
        types.check_value(computed, "the result")
        if out is None:
            stored = narrow = types.strong(stored or computed)
            if self.has_32_bits:
                narrow = types.within_32_bits(stored, is_unsigned=self.arrays[0].stored == types.SCALARS["uint32"])
            out, build = self._allocate(shape, narrow)
            self.pipeline.builders.append(build)
            out = out if narrow == stored else Exact(self, out.name, out)
        out.receive(computed)
        return out

    def item_output(self, out: Node | None, shape: Shape, source: Node) -> Node:
        """For items that are kept as they are, so 16-bit floats stay so."""
        return self.output(out, shape, source.type, types.native(source.declared or source.type))

    def index_output(self, out: Node | None, shape: Shape, largest: int, in_segments: bool = False) -> Node:
        """For indices or counts of up to `largest`. Those within segments may be -1, and are mostly far smaller."""
        out = self.output(out, shape, types.INT64, types.SCALARS["int32"] if self.has_32_bits else None)
        return Exact(self, out.name, out) if in_segments else self._check_room(out, largest)

    def count_output(self, out: Node | None, shape: Shape, largest: int) -> Node:
        """For the length of results that the data decide. One call reads it, and cuts them to it."""
        if out is None:
            out, self.pipeline.counts = self._allocate(shape, types.INT64)[0], len(self.pipeline.results) - 1
        out.receive(types.INT64)
        has_room = out.shape is None or math.prod(out.shape) >= math.prod(shape)
        self.expect(has_room, f"{out.name} has shape {out.shape}: expected room for {math.prod(shape)}")
        return self._check_room(out, largest)

    def _check_room(self, out: Node, largest: int) -> Node:
        most = types.whole_numbers(next(types.scalars(out.declared or types.INT64)))[1]
        message = f"{out.name} is {out.declared}, but may have to hold {largest}: use a wider integer type"
        self.expect(largest <= most, message)
        return out

    def _allocate(self, shape: Shape, type_: Type) -> tuple[Node, Build]:
        if self.planned:
            raise TypeError(f"an output of {self.name} is None: a plan allocates nothing")
        item, whole, results = types.array_item(type_), shape + types.array_shape(type_), self.pipeline.results
        if isinstance(item, Scalar) or (item.form == "record" and self.library.has_records):
            item = types.from_dtype(types.to_dtype(item)) if isinstance(item, Compound) else item
            node = Array(self, "the result", self.slot(), whole, None, self.library, item, self.device)
            node.absorb(type_)
            results.append(Result(whole, item))
            return node, operator.itemgetter(len(results) - 1)
        assert isinstance(type_, Compound)
        nodes, builders = zip(*(self._allocate(shape, field) for field in type_.fields), strict=True)
        make = (self.classes.get(type_.tag) or types.plain_class(type_.names))._make if type_.form == "named" else tuple
        return zipped(*nodes, name="the result"), lambda arrays: make([build(arrays) for build in builders])

    def into(self, out: Node, walk: Walk, count: int | None = None, exact: bool = False) -> Walk:
        """How to visit `out`: by `walk`, or unless `exact`, as a flat buffer for `count` items."""
        if out.shape is None or out.shape == walk.shape:
            return walk
        has_more_rows = len(out.shape) > 1 and out.shape[1:] == walk.shape[1:] and out.shape[0] > walk.shape[0]
        if self.planned and has_more_rows and not any(isinstance(part, Flip) for part in out.tree()):
            return walk
        needed, size = math.prod(walk.shape) if count is None else count, math.prod(out.shape)
        is_buffer = size == needed == 1 or (
            len(out.shape) == 1 and (size >= needed if self.planned else size == needed)
        )
        expected = walk.shape if exact or count in (None, math.prod(walk.shape)) else (count,)
        self.expect(is_buffer and not exact, f"{out.name} has shape {out.shape}, but the result has shape {expected}")
        return Walk(out.shape, None, walk.flipped)

    # The pipeline.

    def temporary(self, shape: Shape, stored: Type) -> Node:
        """A part of the scratch that one kernel writes and later ones read."""
        if isinstance(stored := types.native(types.strong(stored)), Compound):
            group = zipped(*(self.temporary(shape, field) for field in stored.fields))
            group.form, group.names, group.tag = stored.form, stored.names, stored.tag
            return group
        array = Array(self, "a temporary", SCRATCH, shape, None, NUMPY, stored, 0)
        array.start = self.pipeline.temporary_bytes
        self.pipeline.temporary_bytes += (math.prod(shape) * stored.size // ALIGNMENT + 1) * ALIGNMENT
        return array

    def bind(self, node: Node, walk: Walk | None = None) -> Node:
        """For the next kernel: a function, or a sequence that it visits one item at a time."""
        return node.bind(self._view(node, walk or Walk(node.shape or ())))

    def port(self, node: Node, walk: Walk, moved: bool = True) -> Port:
        """For the next kernel: a sequence that it visits in order."""
        leaves: list[Any] = []
        bound = node.bind(self._view(node, walk)._replace(leaves=leaves, moved=moved, stand_in=self.stand_in))
        return Port(bound, tuple(leaves))

    def _view(self, node: Node, walk: Walk) -> View:
        return View(self.state, walk, walk.shape)

    @contextmanager
    def only_if(self, flag: Node | None, value: int = 1) -> Iterator[None]:
        """The kernels that are added meanwhile do nothing unless an earlier one has left this in a temporary byte.

        The host may read that, so it must come before all temporaries whose sizes follow the lengths.
        """
        assert not isinstance(getattr(flag, "start", 0), Extent)
        self._gate = (flag, Length(self, value)) if flag else None
        yield
        self._gate = None

    def launch(self, kernel: Kernel, sizes: Sizes) -> None:
        """Adds a kernel, with all that was bound since the one before."""
        kernel.gate = self._gate and (self.bind(self._gate[0]), self.bind(self._gate[1]))
        state, self.state = self.state, State()
        kernel.mode |= state.mode | modes.GATED * bool(kernel.gate)
        if state.size > MOST_STATE_BYTES:
            raise ValueError(
                f"the arguments and captured values of {self.name} take {state.size} bytes, and the limit is "
                f"{MOST_STATE_BYTES}: put long lists of numbers in an array"
            )
        if state.effects > sum(node.is_effect for node in kernel.input.node.tree()) * kernel.loads_once:
            raise TypeError(
                f"atomic_add is used where {self.name} may not run it exactly once for each item: "
                "use it in the function of transform, in a predicate, or in map="
            )
        kernel.numbers_at, kernel.state_bytes = state.numbers_at, state.size
        self.pipeline.steps.append(Step(kernel, sizes, state))


class Sketch(Call):
    """A plan's samples have types, but their lengths and devices mean nothing. So every axis gets one length."""

    is_sketch, length = True, 2

    def shape(self) -> Shape:
        return tuple(extent or 1021 for extent in super().shape())  # too many to be taken for an item's axis

    def expect(self, condition: Any, message: str) -> None:
        pass

    def items(self, source: Node, num_items: Any = None, axis: Any = None) -> tuple[Shape, int]:
        check_sequence(source)
        axes = [integer("axis", n) for n in (axis if isinstance(axis, tuple) else (axis,)) if axis is not None]
        ndim = max(len(source.shape or ()), *(max(number + 1, -number) for number in axes), 1)
        return (self.length,) * ndim, self.length**ndim

    def _view(self, node: Node, walk: Walk) -> View:
        if node.shape is not None and node.shape != walk.shape:
            walk = Walk(node.shape, None, walk.flipped, walk.width and math.prod(node.shape[1:]))
        return super()._view(node, walk)


def check_sequence(source: Node) -> None:
    def is_only_numbers(node: Node) -> bool:
        return isinstance(node, Number) or (isinstance(node, Group) and all(map(is_only_numbers, node.children)))

    if is_function(source) or isinstance(source, Fixed) or is_only_numbers(source):
        raise TypeError(f"{source.name} must be an array or an iterator")
