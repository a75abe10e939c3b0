"""Faults of kernels that outlive their call. One stores it in mapped host memory, and any later call raises it."""

import atexit
import ctypes
import os
import sys
import threading
from contextlib import suppress
from typing import Any, NamedTuple

from .. import _bindings
from .._core import errors

SLOTS_A_PAGE = 512


class Slot(NamedTuple):
    """Where the kernels of one thread report."""

    word: ctypes.c_uint64
    address: int
    thread: threading.Thread

    def take(self) -> Exception | None:
        if not (report := self.word.value):
            return None
        self.word.value = 0
        return errors.fault(report & 0xFFFFFFFF, messages, _calls[report >> 32])


class _Own(threading.local):
    slot: Slot | None = None


slots: list[Slot] = []  # empty until a kernel that can fail has run, so that other programs never poll
devices: set[int] = set()
_own, _lock = _Own(), threading.Lock()
_unused: list[int] = []
messages: errors.Messages = {}  # of all kernels so far: a status means the same in each
_calls: list[str] = []
_tags: dict[Any, int] = {}
os.register_at_fork(after_in_child=slots.clear)  # a child cannot read mapped memory


def _new_slot(device: int) -> Slot:
    with _lock:
        if not _unused:  # take back those of threads that have ended, before asking for more
            ended = [slot for slot in slots if not (slot.thread.is_alive() or slot.word.value)]
            _unused.extend(slot.address for slot in reversed(ended))
            slots[:] = [slot for slot in slots if slot.address not in _unused]
        if not _unused:
            page = ctypes.c_void_p()
            _bindings.check(_bindings.get_bindings().cccl_allocate_faults(device, SLOTS_A_PAGE, page))
            _unused.extend((page.value or 0) + 8 * i for i in range(SLOTS_A_PAGE))
        address = _unused.pop()
        _own.slot = slot = Slot(ctypes.c_uint64.from_address(address), address, threading.current_thread())
        slots.append(slot)
    return slot


def arm(device: int, name: str) -> tuple[int, int]:
    """The address that a kernel reports to, and the tag that will name the user's call."""
    frame: Any = sys._getframe(2)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("cuda.parallel"):
        frame = frame.f_back
    site = name, frame.f_code.co_filename, frame.f_lineno
    if (tag := _tags.get(site)) is None:
        with _lock:
            _calls.append(f"{name}, called at {site[1]}:{site[2]}")
            tag = _tags[site] = len(_calls) - 1
    return (_own.slot or _new_slot(device)).address, tag


def poll() -> None:
    if (slot := _own.slot) and slot.word.value and (fault := slot.take()):
        raise fault


def _wait_for_devices() -> None:
    for device in tuple(devices):
        _bindings.check(_bindings.get_bindings().cccl_synchronize(device))


def synchronize() -> None:
    """Waits for all GPU work, then raises any fault of this thread's calls, or of a thread that has ended.

    It does nothing if no call has used a GPU.

    >>> par.synchronize()
    """
    _wait_for_devices()
    if slots:
        poll()
    for slot in slots:
        if not slot.thread.is_alive() and (fault := slot.take()):
            raise fault


@atexit.register
def _print_unread() -> None:
    if slots:
        with suppress(errors.CudaError):  # a device that has been reset runs nothing any more
            _wait_for_devices()
    for slot in slots:
        if fault := slot.take():
            print(f"cuda.parallel: a fault was never raised. {type(fault).__name__}: {fault}", file=sys.stderr)


os.register_at_fork(after_in_child=devices.clear)
