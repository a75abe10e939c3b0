"""Transform: a function of each item, with broadcasting."""

import math
from typing import Any

from .._core import promotion, shapes, types
from .._core.options import flag
from .._ir import Sizes, Walk, stored_type
from .._ir.lazy import StarMap
from .._ir.raw import expect_result
from .._runtime import Arguments, Call, Plan, algorithm, split_num_items
from ._composing import Transform
from ._groups import memory_order


def _set_up(call: Call, given: Arguments) -> None:
    xs, out, dtype = given.xs, given.out, given.dtype
    if not xs.children:
        raise TypeError("transform needs at least one input")
    types.check_value(xs.type, "an item of the inputs")
    declared = out and out.declared if dtype is None else stored_type("dtype", dtype)
    expect_result(given.f, declared if declared and all(types.scalars(declared)) else None)
    source = StarMap(call, xs.name, xs, given.f)
    value, stored = types.strong(source.type), None
    if dtype is not None:
        stored = call.dtype(value, dtype, out)
        promotion.check_storable(value, stored, "dtype")
        value = types.strong(types.loaded(stored)) if out else value
    if out:
        out.absorb(value)
    # An output has a say in the shape, as in NumPy, unless it is a flat buffer for the items.
    if out and out.shape is not None and given.num_items is None and shapes.broadcasts(xs.shape or (), out.shape):
        shape, count = call.items(out)
    else:
        shape, count = call.items(xs, given.num_items)
    is_whole = count == math.prod(shape)
    out = call.output(out, shape if is_whole else (count,), value, stored)
    walk = memory_order(out, shape) if is_whole else Walk(shape)
    ports = {"input": call.port(source, walk), "output": call.port(out, call.into(out, walk, count))}
    call.launch(Transform(value=value, fastmath=flag("fastmath", given.fastmath), **ports), Sizes(count))


@algorithm(_set_up)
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


class TransformPlan(Plan, of="transform"):
    def __call__(self, temp_storage: Any, *arguments: Any, num_items: int | None = None, stream: Any = None) -> int:
        inputs = len(self._types["xs"].fields)
        num_items = split_num_items(arguments, inputs + 1, num_items, "the inputs, an output")
        return self.run(temp_storage, arguments[:inputs], arguments[inputs], num_items, stream)


def transform_into(*arguments: Any, dtype: Any = None, fastmath: bool = False) -> Plan:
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
    return TransformPlan(xs=arguments[:-2], out=arguments[-2], f=arguments[-1], dtype=dtype, fastmath=fastmath)
