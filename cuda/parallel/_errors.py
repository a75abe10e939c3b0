"""The package's own exceptions."""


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


def missing_gpu_dependency(cause: object) -> CudaError:
    return CudaError(
        f'GPU support is not installed ({cause}). In the project\'s folder, run: pip install ".[cu13]" '
        "(or cu12, for a CUDA 12 driver)"
    )
