from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from conftest import assert_equal

import cuda.parallel as par

SUM = "assert par.reduce(np.arange(100), lambda a, b: a + b) == 4950\n"


def test_threads_on_several_streams(gpu):
    streams = [gpu.cupy.cuda.Stream(non_blocking=True) for _ in range(5)]

    def work(k):
        with streams[k % 5]:
            x = gpu(np.full(300_000 + k, k + 1))
            for _ in range(30):
                running = par.inclusive_scan(x, np.add)
                total, kept = par.reduce(x, np.add), par.select(running, lambda v: v <= 7 * (k + 1))
                assert (int(total), int(running[-1]), len(kept)) == (len(x) * (k + 1),) * 2 + (7,)
        return k

    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(work, range(16))) == list(range(16))


def test_processes_fill_one_cache(python, tmp_path):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(python, [SUM] * 8))
    python(SUM + "assert 'numba' not in sys.modules")
    assert not list((tmp_path / "cache").glob("*draft*"))


def test_a_kill_during_a_write(python):
    killed = python("import os\nos.replace = lambda *_: os.kill(os.getpid(), 9)\n" + SUM, check=False)
    assert killed.returncode == -9
    python(SUM)
    python(SUM + "assert 'numba' not in sys.modules")


def test_a_full_disk(python, tmp_path):
    python("import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (16, 16))\n" + SUM, PYTHONDONTWRITEBYTECODE="1")
    assert not list((tmp_path / "cache").iterdir())


def test_out_of_gpu_memory(gpu):
    x = gpu([1.0])
    with pytest.raises(MemoryError):
        par.inclusive_scan(gpu.cupy.broadcast_to(x, (2**37,)), np.add)
    with pytest.raises(par.CudaError, match="OUT_OF_MEMORY"):
        par.transform(abs, par.CountingIterator(0), num_items=2**37)
    assert_equal(par.reduce(x, np.add), 1)
