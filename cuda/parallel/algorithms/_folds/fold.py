"""What reductions and scans share: an associative operator, its accumulator, and its initial value."""

import math
from typing import Any

from ..._core import modes, shapes, types
from ..._core.builtins import BUILTINS
from ..._core.options import flag
from ..._core.shapes import Shape
from ..._ir import Emitter, Fixed, Kernel, Node, Number, Value, Walk, stored_type
from ..._ir.derived import Masked
from ..._ir.lazy import Gather, Map, StoreMap
from ..._ir.storage import Array, arrays_in
from ..._runtime import Arguments, Call, check_sequence
from .._composing import check_mask
from .._groups import Cuts
from . import debug
from .operators import NO_ITEMS, Operator, Skipping, operator_of


class Folding(Kernel):
    operator: Operator
    init: Node | None
    out: Node
    cuts = Cuts(0, ())
    may_be_empty = False  # a group, other than a segment
    sample_at: int | None  # where the state says which items to test the operator on, when debugging

    def combine(self, g: Emitter, a: Value, b: Value) -> Value:
        return self.operator.combine(g, a, b)

    def load(self, g: Emitter, index: Value) -> Value:
        item = self.operator.take(g, self.item(g, index))
        if self.sample_at is not None:
            g.leaves = None
            with g.when((index < g.number(self.sample_at)) & (index % g.number(self.sample_at + 1)).equals(0)):
                later = (self.operator.take(g, self.item(g, index + i)) for i in (1, 2))
                debug.check_associative(g, self.combine, item, *later)
        return item

    def start(self, g: Emitter, group: Value) -> Value:
        """What a group begins with, and so what an empty one gives."""
        return self.operator.hold(g, self.init.load(g, group)) if self.init else self.operator.identity(g)

    def finish(self, g: Emitter, group: Value, has_items: Value, total: Value) -> None:
        operator = self.operator
        if self.init:
            start = self.start(g, group)
            total = g.branch(has_items.differs(0), lambda: operator.combine(g, start, total), lambda: start)
        elif operator.has_identity:
            total = g.select(has_items.differs(0), total, self.start(g, group))
        elif self.has_segments:
            g.check(has_items.differs(0), ValueError, "a segment is empty, and there is no initial value to give")
        elif self.may_be_empty:
            g.check(has_items.differs(0), ValueError, NO_ITEMS)
        self.out.store(g, group, operator.release(g, total))


def _prefer_columns(given: Arguments) -> None:
    """A built-in on sub-arrays means what it would on carried axes, whose kernels are quicker to build and to run."""
    rows = given.x.inner if isinstance(given.x, Gather) else given.x
    builtin = BUILTINS.get(given.op.value) if isinstance(given.op, Fixed) else None
    if not (given.offsets and given.axis is given.num_items is given.map is given.finish is given.where is None):
        return
    if not (builtin and builtin.is_by_field and isinstance(rows, Array) and len(rows.shape) == 1 < len(rows.axes)):
        return
    is_plain = given.out is None or (
        isinstance(given.out, Array) and given.out.shape[1:] == types.array_shape(rows.type)
    )
    is_plain &= given.dtype is None or not stored_type("dtype", given.dtype).fields
    is_number = given.init is None or (isinstance(given.init, Number) and not given.init.type.fields)
    if (
        is_plain
        and is_number
        and len(given.x.shape or ()) == 1
        and rows.item_size == types.array_item(rows.stored).size
    ):
        rows.release_item_axes()


class Fold:
    """Settles the types of a reduction or a scan, and then makes the parts of its kernel."""

    def __init__(self, call: Call, given: Arguments, out: Node | None) -> None:
        x, init, finish, dtype = given.x, given.init, given.finish, given.dtype
        check_sequence(x)
        _prefer_columns(given)
        self.call, self.given, self.init, self.finish = call, given, init, finish
        self.source = Map(call, x.name, x, given.map) if given.map else x
        item = self.source.type
        types.check_value(item, f"an item of {x.name}")
        for node in (init, None if finish else out):
            if node:
                node.absorb(item)
        if init:
            types.check_value(init.type, init.name)
        self.stored = None if dtype is None else call.dtype(item, dtype, out or finish)
        is_narrow = all(types.alignment(array.stored) < 8 for array in arrays_in(self.source))
        has_32_bits = call.has_32_bits and is_narrow and not (out or finish)
        declared = out.declared if out and not finish else None
        self.operator = operator_of(
            call, given.op, item, init.type if init else None, self.stored, declared, has_32_bits
        )
        self.total, self.mode = self.operator.total, modes.ROUNDS * self.operator.rounds
        self.commutes = flag("commutative", given.commutative) or self.operator.commutes
        if init:
            init.narrow(self.total)

    def leave_out(self, mask: Node | None, shape: Shape) -> None:
        """For `where=`."""
        if mask:
            check_mask(self.call, mask, shape)
            self.source, self.operator = Masked(self.source, mask), Skipping(self.operator)

    def output(self, out: Node | None, shape: Shape) -> Node:
        if self.finish is None:
            return self.call.output(out, shape, self.total, self.stored)
        out = self.call.output(out, shape, self.call.returned(self.finish, self.total))
        return StoreMap(self.call, out.name, out, self.finish)

    def parts(self, count: int, groups: Walk, starts: bool = True) -> dict[str, Any]:
        """Binds what the next kernel needs to be a `Folding`, where `groups` visits one initial value for each."""
        call, init = self.call, self.init if starts else None
        if init and init.shape is not None:
            message = f"{init.name} has shape {init.shape}: expected one item, or one for each group, {groups.shape}"
            call.expect(math.prod(init.shape) == 1 or shapes.broadcasts(init.shape, groups.shape), message)
            groups = (
                Walk((1,) * (len(init.shape) - len(groups.shape)) + groups.shape)
                if len(init.shape) > len(groups.shape)
                else groups
            )
        samples = call.pipeline.debug and count and not (self.operator.has_identity or self.source.has_effects)
        return {
            "value": self.operator.held,
            "operator": self.operator.bind(call),
            "init": init and call.bind(init, groups),
            "commutative": self.commutes,
            "fastmath": flag("fastmath", self.given.fastmath),
            "sample_at": call.state.keep(count - 2, max(count // debug.SAMPLES, 1)) if samples else None,
        }
