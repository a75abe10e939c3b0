"""The package's own exceptions."""

import builtins

Messages = dict[str, list[str]]  # by a fault's status: the name of a built-in exception, and the message
Release = tuple[int, int]
# The wheel that holds each compiler, by CUDA's major version.
WHEELS = {
    "NVRTC": {12: "nvidia-cuda-nvrtc-cu12", 13: "nvidia-cuda-nvrtc"},
    "NVVM": {12: "nvidia-cuda-nvcc-cu12", 13: "nvidia-nvvm"},
}


class CompileError(TypeError):
    """An operator could not be compiled. The message begins with the line at fault.

    >>> par.reduce(np.arange(3), lambda a, b: open(a))  # doctest: +IGNORE_EXCEPTION_DETAIL
    Traceback (most recent call last):
    CompileError: ...
    """

    __module__ = "cuda.parallel"


class CudaError(RuntimeError):
    """The CUDA driver, NVRTC or nvJitLink failed or is missing.

    >>> issubclass(par.CudaError, RuntimeError)
    True
    """

    __module__ = "cuda.parallel"


def fault(status: int, messages: Messages, call: str) -> Exception:
    kind, message = messages.get(str(status), ("RuntimeError", "the operator raised an exception"))
    return getattr(builtins, kind)(f"{call}: {message}")  # type: ignore[no-any-return]


def missing_gpu_dependency(cause: object) -> CudaError:
    return CudaError(
        f'GPU support is not installed ({cause}). In the project\'s folder, run: pip install ".[cu13]" '
        "(or cu12, for a CUDA 12 driver)"
    )


def mismatched_compilers(releases: dict[str, Release]) -> CudaError | None:
    """nvJitLink reads no code from a later release. The cure leaves it alone, since PyTorch pins it."""
    major, minor = linker = releases["nvJitLink"]
    wrong = {name: releases[name] for name in WHEELS if releases[name] > linker}
    if releases["NVRTC"][0] < major:
        wrong["NVRTC"] = releases["NVRTC"]
    if not wrong:
        return None
    command = "pip install " + " ".join(f'"{WHEELS[name][major]}=={major}.{minor}.*"' for name in wrong)
    if major == 12 and (found_first := [WHEELS[name][13] for name in wrong if wrong[name][0] > major]):
        command = f"pip uninstall -y {' '.join(found_first)} && {command}"
    names = " and ".join(f"{name} {release[0]}.{release[1]}" for name, release in wrong.items())
    return CudaError(f"nvJitLink {major}.{minor} cannot link the code of {names}. Run: {command}")
