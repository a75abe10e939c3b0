"""Where a pipeline runs. Each target is one package, which the device of a call's arrays selects."""

from .._ir.storage import HOST, NOWHERE
from . import cuda
from .cpu import Cpu
from .shapes import Shapes
from .target import Target


def target_of(device: int) -> Target:
    return Cpu(device) if device == HOST else Shapes(device) if device == NOWHERE else cuda.Cuda(device)


def default_device() -> int:
    """For a call that has no array."""
    return cuda.devices.current() if cuda.devices.has_gpu_extra() and cuda.devices.has_gpu() else HOST
