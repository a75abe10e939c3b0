"""PyTorch's tensors, and all the private names that we use of it for them. It is loaded when a call first meets one."""

from collections.abc import Callable
from typing import Any

import torch
from torch.autograd import forward_ad
from torch.utils import _python_dispatch as modes

from .._core import types
from .._core.shapes import Shape, contiguous_strides
from .._core.types import Type
from .._ir import Description, refused
from .._ir.library import Allocate, Layout, Library
from .._ir.storage import HOST, array
from .._targets.cuda.device_array import LEGACY_STREAM
from .values import Reader, Values, owned

_MAKE_OPERATOR = "make an operator with cuda.parallel.torch.custom_op"
_is_jit_tracing = torch._C._is_tracing
# Past this an address is no mere offset into a storage without memory, which spares a call the test.
_SURELY_MEMORY = 1 << 40


def _refuse_stand_in(x: Any, values: Values) -> Description:
    """A fake tensor gives an address as any other does, but has no memory there."""
    return refused, f"is a {type(x).__name__}, a traced or wrapped tensor: pass a plain one, or {_MAKE_OPERATOR}"


def _is_making_a_graph() -> bool:
    proxy = torch._C._TorchDispatchModeKey.PROXY
    return bool(torch._C._get_dispatch_mode(proxy) or torch._ops._get_dispatch_mode_pre_dispatch(proxy))


def _fault(x: Any, dtype: Any) -> str | None:
    if x.requires_grad and torch.is_grad_enabled():
        return f"needs a gradient, which this call would not record: pass x.detach(), or {_MAKE_OPERATOR}"
    if _is_jit_tracing() or (modes._is_in_torch_dispatch_mode and _is_making_a_graph()):
        return f"is being traced, and the graph would lack this call: {_MAKE_OPERATOR}"
    if forward_ad._current_level >= 0 and forward_ad.unpack_dual(x).tangent is not None:
        return "has a tangent, which this call would not carry forward: pass x.detach()"
    if x.is_neg() or (dtype.is_complex and x.is_conj()):
        return "is a lazily negated or conjugated tensor: pass x.resolve_conj().resolve_neg()"
    return None if x.is_cuda or x.is_cpu else f"is on the device {x.device}: expected the CPU or a CUDA GPU"


class Torch(Library):
    name = "PyTorch"
    counts_strides_in_items, strides_source = True, "stride()"
    has_records = has_unsigned_arithmetic = False

    def __init__(self) -> None:
        self.address = torch.Tensor.data_ptr  # type: ignore[method-assign]
        self.get_stream = getattr(torch._C, "_cuda_getCurrentRawStream", None)
        self.current_stream = self.get_stream  # type: ignore[method-assign]
        self.note_writes = torch._C._increment_version  # so that autograd knows when a saved tensor has changed

    def read(self, x: Any, values: Values) -> Description:
        if fault := _fault(x, dtype := x.dtype):
            return refused, fault
        try:
            address, strides = x.data_ptr(), None if x.is_contiguous() else x.stride()
            shape = x.shape
        except RuntimeError:
            return refused, f"is a sparse, nested or traced tensor: pass a dense one, or to trace it, {_MAKE_OPERATOR}"
        if address < _SURELY_MEMORY and address == x.storage_offset() * x.element_size() and x.numel():
            return refused, f"has no memory: its storage was freed, or it is traced, for which you {_MAKE_OPERATOR}"
        values.append(owned(address, x))
        values.lengths += shape, strides
        return array, self, dtype, x.get_device(), address & 7

    def guard(self, x: str, node: Any, constant: Callable[[Any], str]) -> tuple[str, str]:
        facts = [f"{x}.is_cpu" if node.device == HOST else f"{x}.get_device() == device"]
        facts += [f"{x}.is_contiguous()"] * (node.is_dense and not node.is_single)
        if (kind := next(types.scalars(node.stored)).kind) in "fc":
            facts += [f"not {x}.requires_grad", f"not {x}.is_neg()", *[f"not {x}.is_conj()"] * (kind == "c")]
        has_memory = f"(at := {x}.data_ptr()) >= {_SURELY_MEMORY} or at != {x}.storage_offset() * {node.item_size}"
        return " and ".join([*facts, f"({has_memory})"]), "at"

    def guard_once(self, constant: Callable[[Any], str]) -> str:
        is_in_mode = f"{constant(modes)}._is_in_torch_dispatch_mode"
        return f"{constant(forward_ad)}._current_level < 0 and not ({is_in_mode} or {constant(_is_jit_tracing)}())"

    def layout(self, shape: Shape, type_: Type) -> Layout:
        return shape, contiguous_strides(shape, 1), getattr(torch, str(type_))

    def allocator(self, device: int) -> Allocate:
        # What torch.compile's own output calls. It takes a third of the time, and no mode makes a fake tensor of it.
        guards = torch._C._dynamo.guards
        if device == HOST:
            return lambda layout, stream: guards._empty_strided_cpu(*layout)
        empty, get_device = guards._empty_strided_cuda, torch._C._cuda_getDevice

        def allocate(layout: Layout, stream: int) -> Any:
            if get_device() == device:
                return empty(*layout)
            with torch.cuda.device(device):
                return empty(*layout)

        return allocate

    def allocating_for(self, stream: int, device: int) -> Any:
        cuda = torch.cuda
        return cuda.stream(
            cuda.ExternalStream(stream, device) if stream > LEGACY_STREAM else cuda.default_stream(device)
        )


TORCH = Torch()


def reader_for(cls: Any) -> Reader:
    is_plain = cls.__torch_dispatch__ is torch.Tensor.__torch_dispatch__
    return TORCH.read if is_plain else _refuse_stand_in
