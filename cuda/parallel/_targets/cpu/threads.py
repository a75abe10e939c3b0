"""How many threads there are, and how a loop's stages are shared among them."""

import ctypes
import math
import os
import threading
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from ... import _bindings
from ..target import Program

ITEMS_A_THREAD = 1 << 17  # fewer take less time than waking a thread
ITEMS_A_MOMENT = 1 << 21  # fewer are done before anyone would press Ctrl-C
CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


class Stage(NamedTuple):
    """One step of a loop: independent tasks, which threads share if they cover enough items."""

    tasks: int
    items: int
    most_work: int = 0  # in items, where it may be far more


def _quota_of(group: Path) -> float:
    """In cores. Version 2 of cgroups has one file for it, and version 1 two."""
    files = [group / name for name in ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    quota, period = " ".join(file.read_text() for file in files if os.access(file, os.R_OK)).split() or ("max", "")
    return int(quota) / int(period) if quota.isdigit() else math.inf


@cache
def _quota() -> float:
    """The least of our control group's and those above it. A container sees its own as the root."""
    lines = OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else []
    entries = [line.split(":", 2)[1:] for line in lines]
    own = [(kinds, Path(path.lstrip("/"))) for kinds, path in entries if {"", "cpu"} & {*kinds.split(",")}]
    groups = [CGROUPS / kinds / group for kinds, path in own for group in (path, *path.parents)]
    return min(map(_quota_of, groups), default=math.inf)


def num_threads() -> int:
    setting = os.environ.get("NUMBA_NUM_THREADS", "")
    if setting and not (setting.isdigit() and int(setting)):
        raise ValueError(f"NUMBA_NUM_THREADS is {setting!r}: expected a positive integer")
    return int(setting or math.ceil(min(len(os.sched_getaffinity(0)), _quota())))


@cache
def _watched_run() -> tuple[Any, _bindings.Watch]:
    """Called with the GIL, which it gives up itself. So ctypes raises what a signal's handler has raised meanwhile."""
    api, run = ctypes.pythonapi, ctypes.PyDLL(_bindings.library_path()).cccl_host_run
    run.argtypes = _bindings.SIGNATURES["cccl_host_run"]
    hooks = api.PyEval_SaveThread, api.PyEval_RestoreThread, api.PyErr_CheckSignals
    return run, _bindings.Watch(*(ctypes.cast(hook, ctypes.c_void_p) for hook in hooks))


class Schedule:
    """How a call's stages are shared among threads."""

    def __init__(self, program: Program, stages: list[Stage]) -> None:
        self.loop, weight = program.run, 16 if program.has_loops else 1
        rows = [_bindings.Stage(tasks, min(weight * items // ITEMS_A_THREAD, tasks)) for tasks, items, _ in stages]
        self.stages, self.is_shared = (_bindings.Stage * len(rows))(*rows), any(row.threads > 1 for row in rows)
        self.is_long = program.has_loops or any(stage.items + stage.most_work > ITEMS_A_MOMENT for stage in stages)
        self.is_one_call, self.tasks = len(rows) == 1 and not (self.is_shared or self.is_long), rows[0].tasks

    def run(self, packed: bytes, is_serial: bool) -> int:
        """Returns the status of a task that failed, or 0."""
        run, watch = _bindings.get_bindings().cccl_host_run, None
        if self.is_long and threading.get_ident() == threading.main_thread().ident:  # no other handles signals
            run, watch = _watched_run()
        threads, fault = num_threads() if self.is_shared and not is_serial else 1, ctypes.c_int()
        _bindings.check(run(self.loop, packed, self.stages, len(self.stages), threads, watch, fault))
        return fault.value
