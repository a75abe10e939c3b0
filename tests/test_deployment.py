"""`python -m cuda.parallel`, and kernels that are compiled ahead of time."""

import os

import pytest

import cuda.parallel as par
from cuda.parallel import _bindings
from cuda.parallel._targets.cuda import devices, programs

PLAN = """
from cuda.parallel._runtime import plan as plans
del plans._SAMPLE_LAYOUTS[1:]  # for speed
x = np.empty(0, np.float32)
plan = par.reduce_into(x, x, lambda a, b: a + b, 0)
"""


def command(*arguments):
    return f"import runpy; sys.argv[1:] = {arguments!r}; runpy.run_module('cuda.parallel', run_name='__main__')"


def test_report(python, tmp_path):
    report = python(command()).stdout
    for fact in (par.__version__, _bindings.library_path(), _bindings.installed("_include/cccl"), "numba 0."):
        assert fact in report
    assert programs.load_compilers()[0] in report
    assert "NVVM {}.{}, nvJitLink".format(*programs.compiler_releases()["NVVM"]) in report
    assert ("GPU 0: sm_" if devices.has_gpu() else "none, so calls run on the CPU") in report
    assert f"{tmp_path / 'cache'} (not made yet)" in report


def test_report_says_what_is_wrong(python, tmp_path):
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache").chmod(0o777)
    without_extras = "sys.modules['cuda.pathfinder'] = sys.modules['numba.cuda'] = None\n"
    report = python(without_extras + command(), CUDA_VISIBLE_DEVICES="", NUMBA_NUM_THREADS="many").stdout
    for advice in ('pip install ".[cu13]"', "none, so calls run on the CPU", "NUMBA_NUM_THREADS is", "chmod o-w"):
        assert advice in report


def test_clear_cache(python, tmp_path):
    python("from cuda.parallel._targets import disk_cache\nfor key in 'ab': disk_cache.store(key, (0, bytes(2**19)))")
    (notes := tmp_path / "cache/notes.txt").touch()
    assert "2 entries, 1.0 MiB" in python(command()).stdout
    assert "removed 2 entries" in python(command("--clear-cache")).stdout
    assert list((tmp_path / "cache").iterdir()) == [notes]
    assert "removed 0 entries" in python(command("--clear-cache")).stdout


@pytest.fixture
def ship(python, tmp_path):
    """Precompiles without a GPU, then moves the cache and makes it read-only."""

    def ship(source):
        printed = python(PLAN + source, CUDA_VISIBLE_DEVICES="").stdout
        place = (tmp_path / "cache").rename(tmp_path / "shipped")
        for path in (*place.iterdir(), place):
            path.chmod(0o555)
        return printed, place

    yield ship
    (tmp_path / "shipped").chmod(0o700)


def test_read_only_cache_needs_no_compiler(python, ship):
    precompile = "print(plan.precompile('sm_80', 'sm_90'))\n"
    cubins, place = ship(precompile)
    entries = set(place.iterdir())
    check = "assert 'numba' not in sys.modules and 'libnvrtc' not in open('/proc/self/maps').read()"
    assert python(PLAN + precompile + check, CUDA_PARALLEL_CACHE_DIR=str(place)).stdout == cubins
    if not os.access(place, os.W_OK):  # root may write anywhere
        python("assert par.reduce(np.arange(4), np.add) == 6", CUDA_PARALLEL_CACHE_DIR=str(place))
        assert "cannot clear" in python(command("--clear-cache"), False, CUDA_PARALLEL_CACHE_DIR=str(place)).stderr
    assert set(place.iterdir()) == entries


def test_read_only_cache_runs(gpu, python, ship):
    _, place = ship(f"plan.precompile('sm_{gpu.cupy.cuda.Device().compute_capability}')")
    run = """
import cupy
x, out = cupy.asarray(np.ones(1000, np.float32)), cupy.empty(1, np.float32)
plan(cupy.empty(plan(None, x, out, None, 0), np.uint8), x, out, None, 0)
assert out.get() == 1000 and "numba" not in sys.modules
"""
    python(PLAN + run, CUDA_PARALLEL_CACHE_DIR=str(place))
