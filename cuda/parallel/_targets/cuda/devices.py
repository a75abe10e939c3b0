"""Which GPUs there are."""

import importlib.util
import re
from functools import cache

from ..._bindings import query_int
from ..._core.errors import CudaError
from .. import faults


@cache
def has_gpu() -> bool:
    try:
        query_int("cccl_device_arch", 0)
    except CudaError:
        return False
    return True


@cache
def has_gpu_extra() -> bool:
    return importlib.util.find_spec("numba_cuda") is not None


def current() -> int:
    return query_int("cccl_current_device")


@cache
def arch_of(device: int) -> int:
    faults.devices.add(device)
    return query_int("cccl_device_arch", device)


def parse_arch(name: str) -> int:
    if not (isinstance(name, str) and (match := re.fullmatch(r"sm_([1-9]\d{1,2})", name)) and int(match[1]) >= 75):
        raise ValueError(f"the architecture is {name!r}: expected 'sm_75' or later, such as 'sm_90'")
    return int(match[1])
