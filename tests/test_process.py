"""Importing, the kernel cache, threads and fork."""

import os
import stat
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from conftest import host

import cuda.parallel as par
from cuda.parallel import _cache

PROGRAM = """
    import math
    xp = __import__("{}")
    def helper(x): return {}
    print(par.reduce(xp.arange(4.0), lambda a, b: max(a, b), map=lambda x: helper(x)), "numba" in sys.modules)
"""


def program(on, helper="math.floor(x) * 2"):
    return PROGRAM.format("cupy" if on.name == "gpu" else "numpy", helper)


def test_import_loads_nothing_heavy(python):
    python("""
        assert not {"numba", "llvmlite", "torch", "cupy", "cuda.bindings", "cuda.core"} & set(sys.modules)
        assert "libcuda" not in open("/proc/self/maps").read()
    """)


def test_second_process_loads_no_numba(on, python, tmp_path):
    assert python(program(on)).stdout == "6 True\n"
    assert python(program(on)).stdout == "6 False\n"
    assert python(program(on, "math.floor(x) * 3")).stdout == "9 True\n"
    assert stat.S_IMODE((tmp_path / "cache").stat().st_mode) == 0o700


def test_bad_entries_cost_only_a_rebuild(on, python, tmp_path):
    python(program(on))
    entries = sorted((tmp_path / "cache").iterdir())
    contents = [entry.read_bytes() for entry in entries]
    entries[0].write_bytes(contents[1])
    entries[1].write_bytes(b"")
    for entry, content in zip(entries[2:], contents[2:], strict=True):
        entry.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    assert python(program(on)).stdout == "6 True\n"
    assert python(program(on)).stdout == "6 False\n"


def test_unusable_folders(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    (tmp_path / "public").mkdir()
    (tmp_path / "public").chmod(0o777)
    for folder in ("file/cache", "public"):
        monkeypatch.setenv("CUDA_PARALLEL_CACHE_DIR", str(tmp_path / folder))
        assert _cache.cached("key", lambda: (1, b"code")) == (1, b"code")
        assert _cache.load("key") is None
    assert not list((tmp_path / "public").iterdir())


def test_cache_is_bounded_and_keeps_the_recent(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_PARALLEL_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(_cache, "MOST_BYTES", 20_000)
    (tmp_path / "notes.txt").write_bytes(bytes(50_000))
    for key in range(400):
        _cache.store(key, (key, bytes(1000)))
    assert len(_cache.entries()) < 200
    assert _cache.load(399) == (399, bytes(1000))
    assert (tmp_path / "notes.txt").exists()


def test_threads_share_a_plan(on):
    plan = par.reduce_into(np.empty(0, int), np.empty(0, int), lambda a, b: a + b, 0)

    def work(k):
        x, out = on(np.full(400_000 + k, k)), on([0])
        totals = set()
        for init in range(20):
            on.run(plan, x, out, None, init)
            totals.add(host(out).item() - init)
        return totals

    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(work, range(16))) == [{k * (400_000 + k)} for k in range(16)]


def test_fork(on, python):
    python(f"""
        import os
        def check():
            xp = __import__("{"cupy" if on.name == "gpu" else "numpy"}")
            return par.reduce(xp.ones(2_000_000), np.add) == 2_000_000
        assert par.reduce(np.ones(2_000_000), np.maximum) == 1
        if os.fork() == 0:
            os._exit(not check())
        assert os.wait()[1] == 0 and check()
    """)


def test_bits_do_not_depend_on_the_thread_count(python):
    source = "print(par.reduce(np.random.default_rng(0).random(3_000_000), np.add).tobytes())"
    assert len({python(source, NUMBA_NUM_THREADS=threads).stdout for threads in ("1", "5")}) == 1


def test_calls_do_not_grow(on):
    x, out = on(np.ones(3000)), on([0.0])

    def calls():
        for k in range(2000):
            par.reduce(x, np.add, k, map=lambda x, k=k: x * k, out=out)

    calls()
    tracemalloc.start()
    calls()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 10_000
    assert host(out) == 3001 * 1999


def test_missing_gpu_dependency_names_the_command(python):
    source = """
        sys.modules["cuda.pathfinder"] = None
        par.reduce_into(np.ones(1), np.ones(1), np.add, None).precompile("sm_90")
    """
    assert 'pip install ".[cu13]"' in python(source, check=False).stderr.splitlines()[-1]


def test_cuda_path_comes_first(monkeypatch):
    from cuda.parallel._bindings import get_paths

    monkeypatch.setenv("CUDA_PATH", "/opt/a toolkit")
    flags = get_paths()
    assert flags[-1] == b"-I/opt/a toolkit/include"
    for header in (b"cub/version.cuh", b"thrust/version.h", b"cuda/std/version", b"cccl_parallel/reduce.cuh"):
        assert any(os.path.exists(os.path.join(flag[2:], header)) for flag in flags)
