"""Transform: a function of each item, with broadcasting."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from .. import _promotion
from .. import _types as types
from .._algorithm import Plan, one_call, one_num_items
from .._call import Call
from .._kernel import Kernel, Sizes, Stage
from .._nodes import Node, StarMap
from .._options import flag
from ._groups import broadcasts, memory_order

if TYPE_CHECKING:
    from .._compiler.emitter import Emitter, Value

CHUNK = 1 << 14


def _loop(k: Any, stage: int, first: int, last: int) -> None:
    for i in range(first * CHUNK, min(last * CHUNK, k.num_items)):
        k.store(i, k.load(i))


class Transform(Kernel):
    algorithm = "transform"
    loop = staticmethod(_loop)
    functions = ("load", "store")
    any_length = in_place = True

    def store(self, g: Emitter, index: Value, value: Value) -> None:
        assert self.output
        self.output.node.store(g, index, value)

    def cpu_plan(self, sizes: Sizes) -> tuple[list[Stage], int]:
        return [Stage(-(-sizes.num_items // CHUNK), sizes.num_items)], 0


def _setup(
    call: Call, init: None, xs: Node, out: Node | None, f: Node, num_items: Any, dtype: Any, fastmath: Any
) -> tuple[Kernel, Sizes]:
    if not xs.children:
        raise TypeError("transform needs at least one input")
    if f is None:
        raise TypeError("f must be a function")
    types.check_value(xs.type, "an item of the inputs")
    source = StarMap(call, xs.name, xs, f)
    value, stored = types.strong(source.type), None
    if dtype is not None:
        stored = call.dtype(value, dtype, out)
        _promotion.check_storable(value, stored, "dtype")
        value = types.strong(types.loaded(stored)) if out else value
    if out:
        out.absorb(value)
    # An output has a say in the shape, as in NumPy, unless it is a flat buffer for the items.
    fills_out = out and out.shape is not None and num_items is None and broadcasts(xs.shape or (), out.shape)
    shape, count = (out.shape, math.prod(out.shape)) if fills_out else call.items(xs, num_items)  # type: ignore[union-attr, arg-type]
    assert shape is not None
    is_whole = count == math.prod(shape)
    out = call.output(out, shape if is_whole else (count,), value, stored)
    out_shape = call.check_shape(out, shape, count)
    order, flipped = memory_order(out, shape) if is_whole and out_shape == shape else (None, False)
    ports = {"input": call.port(source, shape, order, flipped), "output": call.port(out, out_shape, order, flipped)}
    return Transform(value=value, fastmath=flag("fastmath", fastmath), **ports), Sizes(count)


_transform = one_call("transform", _setup, "xs out f")


def transform(
    f: Any,
    *xs: Any,
    out: Any = None,
    dtype: Any = None,
    num_items: int | None = None,
    fastmath: bool = False,
    stream: Any = None,
) -> Any:
    """Returns `f` of each item of the arrays, iterators and numbers `xs`, which broadcast as in NumPy.

    The result's type is `dtype`, or else what `f` returns. `out` may be exactly one of the inputs. CuPy calls this an
    `ElementwiseKernel`, and CUB `DeviceTransform`.

    >>> par.transform(lambda x, y: 0.5 * x + y, np.float32([2, 4]), 1)
    array([2., 3.], dtype=float32)
    """
    return _transform.call(stream, out, num_items, (dtype, fastmath), None, None, xs, out, f)


class TransformPlan(Plan):
    name, setup, labels = "transform", _setup, ["d_in", "d_out", "op"]

    def __call__(self, temp_storage: Any, *arguments: Any, num_items: int | None = None, stream: Any = None) -> int:
        inputs = len(self._samples[1].type.fields)
        if len(arguments) == inputs + 2:
            num_items = one_num_items(arguments[-1], num_items)
        elif len(arguments) != inputs + 1:
            raise TypeError(f"this plan takes temp_storage, {inputs} input(s), an output and num_items")
        return self._run(temp_storage, stream, num_items, None, arguments[:inputs], arguments[inputs])


def transform_into(*arguments: Any, dtype: Any = None, fastmath: bool = False) -> TransformPlan:
    """Plans `transform`: `transform_into(inputs..., d_out, op)`.

    Call it as `plan(temp_storage, inputs..., d_out, num_items)`.

    >>> x, out = np.arange(3), np.empty(3, int)
    >>> plan = par.transform_into(x, out, lambda x: x * x)
    >>> _ = plan(np.empty(plan(None, x, out, 3), np.uint8), x, out, 3)
    >>> out
    array([0, 1, 4])
    """
    if len(arguments) < 3:
        raise TypeError("transform_into takes at least one input, an output and a function")
    return TransformPlan((dtype, fastmath), None, (arguments[:-2], arguments[-2]), arguments[-1:])
