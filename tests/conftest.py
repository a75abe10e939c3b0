"""One suite for both targets: a test that takes `on` runs with NumPy arrays, and again with CuPy's on a GPU."""

import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest

from cuda.parallel._targets import cpu, cuda


class Cpu:
    name = "cpu"

    def __call__(self, array, dtype=None):
        return np.array(array, dtype)

    def scale(self, n):
        """Only a GPU needs its largest sizes, to fill the grid."""
        return n if self.name == "gpu" else min(n, 400_003)

    def empty(self, shape, dtype):
        """Filled with bytes that no test expects."""
        dtype = np.dtype(dtype)
        return self(np.full(int(np.prod(shape)) * dtype.itemsize, 0xAB, np.uint8).view(dtype).reshape(shape))

    def scratch(self, nbytes):
        """Off its alignment, and not zero."""
        return self(np.full(nbytes + 1, 0xFF, np.uint8))[1:]

    def unaligned(self, array):
        raw = self(np.concatenate([np.zeros(1, np.uint8), array.reshape(-1).view(np.uint8)]))
        return self.reinterpret(raw[1:], array)

    def reinterpret(self, raw, like):
        return raw.view(like.dtype).reshape(like.shape)

    def run(self, plan, *arguments, **keywords):
        return plan(self.scratch(plan(None, *arguments, **keywords)), *arguments, **keywords)


class Gpu(Cpu):
    name = "gpu"

    def __init__(self):
        self.cupy = pytest.importorskip("cupy")

    def __call__(self, array, dtype=None):
        array = np.array(array, dtype, order="C")
        return self.reinterpret(self.cupy.asarray(array.reshape(-1).view(np.uint8)), array)

    def reinterpret(self, raw, like):
        return self.cupy.ndarray(like.shape, like.dtype, raw.data)


def host(result):
    if isinstance(result, tuple):
        return tuple(map(host, result))
    if hasattr(result, "cpu"):
        return result.cpu().numpy()
    return result.get() if hasattr(result, "get") else np.asarray(result)


def assert_equal(result, expected, dtype=None):
    if isinstance(expected, tuple):
        assert len(result) == len(expected)
        for part, expected_part in zip(result, expected, strict=True):
            assert_equal(part, expected_part, dtype)
        return
    result = host(result)
    assert result.shape == np.shape(expected)
    np.testing.assert_array_equal(result, expected)
    assert dtype is None or result.dtype == dtype


def assert_close(result, expected, rtol=1e-5, atol=0.0):
    assert host(result).shape == np.shape(expected)
    np.testing.assert_allclose(host(result), expected, rtol, atol)


def skip_without_gpu():
    if not cuda.devices.has_gpu():
        pytest.skip("no GPU")


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def on(request):
    return Cpu() if request.param == "cpu" else request.getfixturevalue("gpu")


@pytest.fixture
def gpu():
    skip_without_gpu()
    return Gpu()


@pytest.fixture
def rng():
    return np.random.default_rng(20270102)


@pytest.fixture
def builds(monkeypatch):
    """The kernels that a test had to compile or read from disk."""
    built = []
    for target in (cpu.programs, cuda.programs):
        build = target.build
        monkeypatch.setattr(
            target, "build", lambda kernel, *rest, build=build: built.append(kernel) or build(kernel, *rest)
        )
    return built


@pytest.fixture
def python(tmp_path):
    """Runs a program in a new process, with a kernel cache that only this test shares."""

    def run(source, check=True, **environment):
        program = "import sys, numpy as np, cuda.parallel as par\n" + textwrap.dedent(source)
        environment = os.environ | {"CUDA_PARALLEL_CACHE_DIR": str(tmp_path / "cache")} | environment
        done = subprocess.run(
            [sys.executable, "-c", program], env=environment, capture_output=True, text=True, timeout=300
        )
        assert not check or done.returncode == 0, done.stderr
        return done

    return run


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs a GPU")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    os.environ.setdefault("CUDA_PARALLEL_CACHE_DIR", str(config.cache.mkdir("kernels")))


def pytest_collection_modifyitems(items):
    for item in items:
        if "gpu" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.gpu)
