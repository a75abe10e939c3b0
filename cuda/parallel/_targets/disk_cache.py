"""The kernel cache on disk. Any failure to read or write it only costs a rebuild."""

import hashlib
import json
import logging  # noqa: F401 (see `building`)
import os
import stat
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from .. import _bindings

MOST_BYTES = 256 << 20
SUFFIX = ".kernel"
COMPILERS = (
    "numba",
    "llvmlite",
    "numba-cuda",
    "nvidia-cuda-nvrtc",
    "nvidia-nvjitlink",
    "nvidia-nvvm",
    "nvidia-cuda-nvrtc-cu12",
    "nvidia-nvjitlink-cu12",
    "nvidia-cuda-nvcc-cu12",
)

Entry = tuple[Any, bytes]  # JSON-ready facts, and code

# One build at a time, as Numba requires. A fork waits for it, or the child would inherit a half-built state.
# A build logs, so the fork must not hold logging's lock meanwhile: the handler that is registered last runs first.
building = threading.RLock()
before_fork: list[Callable[[], None]] = []  # each is called under that lock
_held_for_fork: list[Any] = []


def _before_fork() -> None:
    """Another thread may be compiling with Numba itself, too."""
    building.acquire()
    for settle in before_fork:
        settle()
    numba_lock = getattr(sys.modules.get("numba.core.compiler_lock"), "global_compiler_lock", None)
    _held_for_fork[:] = filter(None, (building, numba_lock))
    if numba_lock:
        numba_lock.acquire()


def _after_fork() -> None:
    for lock in _held_for_fork[::-1]:
        lock.release()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)


def folder() -> Path:
    if chosen := os.environ.get("CUDA_PARALLEL_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "cuda-parallel")


@cache
def compiler_versions() -> dict[str, str]:
    """Read from the names of the packages' metadata folders, since loading the compilers takes longer than a hit."""
    wanted = {name.replace("-", "_"): name for name in COMPILERS}
    versions: dict[str, str] = {}
    for place in filter(os.path.isdir, sys.path):
        with suppress(OSError):
            for entry in os.listdir(place):
                name, _, rest = entry.partition("-")
                if name in wanted and rest.endswith(".dist-info"):
                    versions.setdefault(wanted[name], rest.removesuffix(".dist-info"))
    if not any("nvrtc" in name for name in versions) and (root := _bindings.toolkit()):
        versions["toolkit"] = " ".join(sorted(path.name for path in Path(root).glob("lib*/libnvrtc.so.*")))
    return dict(sorted(versions.items()))


@cache
def _installation() -> bytes:
    """A digest of all that shapes code besides the call: our sources, library and headers, and the compilers."""
    digest = hashlib.sha256(repr((sys.version_info[:2], compiler_versions())).encode())
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    files += sorted(Path(_bindings.installed("_include/cccl_parallel")).rglob("*.*"))
    files += [Path(_bindings.installed("_include/cccl/cub/version.cuh")), Path(_bindings.library_path())]
    for file in files:
        digest.update(file.read_bytes())
    return digest.digest()


def name_of(key: object) -> str:
    return hashlib.sha256(_installation() + ascii(key).encode()).hexdigest()


def _checksum(name: str, payload: bytes) -> bytes:
    return hashlib.sha256(name.encode() + payload).digest()


def is_private(place: Path) -> bool:
    """Entries are machine code, so a folder that anyone may write to is not used."""
    return not place.stat().st_mode & stat.S_IWOTH


def load(key: object) -> Entry | None:
    name = name_of(key)
    path = folder() / (name + SUFFIX)
    try:
        content = path.read_bytes() if is_private(path.parent) else b""
    except OSError:
        return None
    checksum, payload = content[:32], content[32:]
    if checksum != _checksum(name, payload):
        return None
    with suppress(OSError):
        os.utime(path)
    facts, _, code = payload.partition(b"\0")
    return json.loads(facts), code


def store(key: object, entry: Entry) -> None:
    name, place = name_of(key), folder()
    payload = json.dumps(entry[0]).encode() + b"\0" + entry[1]
    draft = place / f"{name}.{os.urandom(8).hex()}.draft{SUFFIX}"
    with suppress(OSError):
        place.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not is_private(place):
            return
        try:
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644), "wb") as file:
                file.write(_checksum(name, payload) + payload)
            draft.replace(place / (name + SUFFIX))
        finally:
            draft.unlink(missing_ok=True)
        if name.startswith("0"):  # one write in sixteen pays for listing the folder
            trim(MOST_BYTES)


def cached(key: object, build: Callable[[], Entry]) -> Entry:
    if (entry := load(key)) is None:
        store(key, entry := build())
    return entry


def entries() -> list[tuple[os.stat_result, Path]]:
    found = []
    for path in folder().glob("*" + SUFFIX):
        with suppress(OSError):  # another process may be trimming too
            found.append((path.stat(), path))
    return found


def trim(most_bytes: int) -> None:
    """Deletes the entries used longest ago."""
    total = 0
    for status, path in sorted(entries(), key=lambda entry: -entry[0].st_mtime):
        total += status.st_size + 1
        if total > most_bytes:
            path.unlink(missing_ok=True)
