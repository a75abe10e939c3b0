"""`python -m cuda.parallel`: what this installation finds, and what it lacks."""

import argparse
import importlib.metadata
import itertools
import os
import platform
from collections.abc import Callable

from . import __version__, _bindings
from ._core.errors import CudaError, mismatched_compilers, missing_gpu_dependency
from ._targets import disk_cache
from ._targets.cpu import threads
from ._targets.cuda import programs

OPTIONAL = ("torch", "jax", "awkward", "dask")


def _version(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


def _gpus() -> list[str]:
    found: list[str] = []
    while True:
        device = len(found)
        try:
            found.append(f"GPU {device}: sm_{_bindings.query_int('cccl_device_arch', device)}")
        except (CudaError, ValueError) as error:
            return found or [f"none, so calls run on the CPU ({error})"]


def _gpu_compilers() -> list[str]:
    paths = programs.load_compilers()
    if missing := [package for package in ("numba-cuda", "cuda-core") if not _version(package)]:
        raise missing_gpu_dependency(f"no {' or '.join(missing)}")
    releases = programs.compiler_releases()
    if mismatch := mismatched_compilers(releases):
        raise mismatch
    return [", ".join(f"{name} {major}.{minor}" for name, (major, minor) in releases.items()), *paths]


def _optional() -> list[str]:
    return [f"{name} " + (_version(name) or f'is not installed: pip install ".[{name}]"') for name in OPTIONAL]


def _cache_size() -> str:
    entries = disk_cache.entries()
    return f"{len(entries)} entries, {sum(status.st_size for status, _ in entries) / 2**20:.1f} MiB"


def _cache_state() -> list[str]:
    place = disk_cache.folder()
    if not place.exists():
        return [f"{place} (not made yet)"]
    if not disk_cache.is_private(place):
        return [str(place), "not used, since anyone may write to it: run chmod o-w on it"]
    limit = f"of at most {disk_cache.MOST_BYTES >> 20} MiB" if os.access(place, os.W_OK) else "(read-only)"
    return [str(place), f"{_cache_size()} {limit}"]


SECTIONS: dict[str, Callable[[], list[str]]] = {
    "cuda.parallel": lambda: [f"{__version__}, on Python {platform.python_version()} and NumPy {_version('numpy')}"],
    "library": lambda: [_bindings.library_path()],
    "CPU": lambda: [f"{platform.machine()}, {threads.num_threads()} threads"],
    "GPUs": _gpus,
    "toolkit": lambda: [_bindings.toolkit() or "none, and none is needed with the cu12 or cu13 extra"],
    "headers": lambda: [os.fsdecode(flag).removeprefix("-I") for flag in _bindings.get_paths()],
    "compilers": lambda: [f"{name} {version}" for name, version in disk_cache.compiler_versions().items()],
    "GPU compilers": _gpu_compilers,
    "optional": _optional,
    "cache": _cache_state,
}


def report() -> None:
    for title, find in SECTIONS.items():
        try:
            lines = find()
        except (CudaError, ImportError, OSError, ValueError) as error:  # a broken part must not hide the others
            lines = [str(error)]
        for label, line in itertools.zip_longest([title], lines, fillvalue=""):
            print(f"{label:15}{line}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m cuda.parallel", description="Reports on this installation.")
    parser.add_argument("--clear-cache", action="store_true", help="delete the compiled kernels instead")
    if not parser.parse_args().clear_cache:
        return report()
    size = _cache_size()
    try:
        disk_cache.trim(0)
    except OSError as error:
        parser.exit(1, f"cannot clear {disk_cache.folder()}: {error.strerror}\n")
    print(f"removed {size} from {disk_cache.folder()}")


if __name__ == "__main__":
    main()
