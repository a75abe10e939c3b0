"""PyTorch operators made of our algorithms, for autograd, `torch.compile` and CUDA graphs."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.utils import _pytree as pytree

__all__ = ["custom_op"]

Function = Callable[..., Any]


def custom_op(
    name: str, *, backward: Function | None = None, fake: Function | None = None
) -> Callable[[Function], Any]:
    """Turns a function into the `torch.library` operator `name`, "namespace::name", for CPU and CUDA tensors.

    The function has type annotations, leaves its arguments unchanged, and returns a new tensor or a tuple of them.

    `backward(grad, result, *arguments)` returns a gradient, or None, for each positional argument; `grad` is a tuple
    if the result is. PyTorch traces it, so it may use our algorithms only through operators, this one included.

    `fake(*arguments)` returns empty tensors like the results, for tracing. Without it each result has the shape,
    type and device of the first tensor argument, and a call that returns anything else is a `ValueError`.

    >>> import torch
    >>> from cuda.parallel.torch import custom_op
    >>> def backward(grad, result, x, reverse):
    ...     return running_sum(grad, not reverse), None
    >>> @custom_op("demo::running_sum", backward=backward)
    ... def running_sum(x: torch.Tensor, reverse: bool) -> torch.Tensor:
    ...     return par.inclusive_scan(x, np.add, reverse=reverse, axis=-1)
    >>> x = torch.ones(3, requires_grad=True)
    >>> running_sum(x, False).sum().backward()
    >>> x.grad
    tensor([3., 2., 1.])
    """
    if not (isinstance(name, str) and name.count("::") == 1):
        raise TypeError(f'name is {name!r}: expected "namespace::name", as in @custom_op("mine::scan")')
    for label, given in (("backward", backward), ("fake", fake)):
        if not (given is None or callable(given)):
            raise TypeError(f"{label} is {given!r}: expected a function")

    def define(function: Function) -> Any:
        schema = torch.library.infer_schema(function, mutates_args=())
        body = function if fake else _checked(name, function)
        op = torch.library.custom_op(name, body, mutates_args=(), device_types=("cpu", "cuda"), schema=schema)
        op.register_fake(fake or functools.partial(_like_first, len(op._opoverload._schema.returns)))
        if backward:
            op.register_autograd(functools.partial(_differentiate, backward), setup_context=_save)
        op.__doc__ = function.__doc__
        return op

    return define


def _first_tensor(arguments: tuple[Any, ...]) -> Any:
    for argument in arguments:
        for item in argument if isinstance(argument, list) else (argument,):
            if isinstance(item, torch.Tensor):
                return item
    raise TypeError("an operator without a tensor argument needs fake=")


def _like_first(count: int, /, *arguments: Any, **keywords: Any) -> Any:
    first = _first_tensor(arguments)
    results = tuple(first.new_empty(first.shape) for _ in range(count))
    return results[0] if count == 1 else results


def _checked(name: str, function: Function) -> Function:
    """Compiled code trusts the fake, so a wrong default must not get that far."""

    def facts(tensor: Any) -> tuple[Any, ...]:
        return tuple(tensor.shape), tensor.dtype, tensor.device

    def conform(result: Any, expected: tuple[Any, ...]) -> Any:
        found = facts(result) if isinstance(result, torch.Tensor) else type(result).__name__
        if found != expected:
            raise ValueError(f"{name} returned {found}, unlike its first tensor, {expected}: describe it with fake=")
        return result.contiguous()

    @functools.wraps(function)
    def run(*arguments: Any, **keywords: Any) -> Any:
        results, expected = function(*arguments, **keywords), facts(_first_tensor(arguments))
        if isinstance(results, tuple):
            return tuple(conform(result, expected) for result in results)
        return conform(results, expected)

    return run


def _save(ctx: Any, inputs: Any, output: Any, keyword_only_inputs: Any = None) -> None:
    """Tensors go through `save_for_backward`, which notices later changes to them and makes no reference cycle."""
    leaves, ctx.structure = pytree.tree_flatten((output, inputs, keyword_only_inputs or {}))
    ctx.others = {i: leaf for i, leaf in enumerate(leaves) if not isinstance(leaf, torch.Tensor)}
    ctx.save_for_backward(*(None if i in ctx.others else leaf for i, leaf in enumerate(leaves)))


def _differentiate(backward: Function, ctx: Any, *grads: Any) -> Any:
    leaves = [ctx.others.get(i, tensor) for i, tensor in enumerate(ctx.saved_tensors)]
    result, arguments, keywords = pytree.tree_unflatten(leaves, ctx.structure)
    gradients = backward(grads if isinstance(result, tuple) else grads[0], result, *arguments, **keywords)
    # The dispatcher drops trailing arguments that equal their defaults, and autograd wants no gradients for those.
    return gradients[: len(ctx.needs_input_grad)] if isinstance(gradients, tuple) else gradients
