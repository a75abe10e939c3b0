"""Importing, the kernel cache, threads and fork."""

import gc
import os
import stat
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from conftest import host

import cuda.parallel as par
from cuda.parallel._runtime import dispatch
from cuda.parallel._targets import disk_cache, target
from cuda.parallel._targets.cpu import threads as cpu_threads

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
        assert disk_cache.cached("key", lambda: (1, b"code")) == (1, b"code")
        assert disk_cache.load("key") is None
    assert not list((tmp_path / "public").iterdir())


def test_cache_is_bounded_and_keeps_the_recent(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_PARALLEL_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(disk_cache, "MOST_BYTES", 20_000)
    (tmp_path / "notes.txt").write_bytes(bytes(50_000))
    for key in range(400):
        disk_cache.store(key, (key, bytes(1000)))
    assert len(disk_cache.entries()) < 200
    assert disk_cache.load(399) == (399, bytes(1000))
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


def test_classes_made_in_a_loop_are_freed(on):
    x, classes = on([1, 2]), weakref.WeakSet()
    for _ in range(5000):

        class Add:
            def __call__(self, a, b):
                return a + b

        classes.add(Add)
        total = par.reduce(x, Add())
    gc.collect()
    assert host(total) == 3 and len(classes) < 1100


def test_old_kernels_are_freed(on, monkeypatch):
    monkeypatch.setattr(dispatch, "MOST_PREPARED", 2)
    x, before = on([1]), set(target._programs)
    for k in range(12):
        assert host(par.transform(eval(f"lambda v: v + {k}"), x)) == 1 + k
    target._find_program.cache_clear()
    gc.collect()
    assert 1 <= len(set(target._programs) - before) <= 2 + dispatch.MOST_SHORTCUTS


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
    for header in (b"cub/version.cuh", b"thrust/version.h", b"cuda/std/version", b"cccl_parallel/kernels/reduce.cuh"):
        assert any(os.path.exists(os.path.join(flag[2:], header)) for flag in flags)


@pytest.mark.parametrize("threads", ["1", "4"])
def test_ctrl_c_stops_any_call(python, threads):
    source = """
        import os, signal, threading, time
        from cuda.parallel._targets.cpu import threads as pool
        def spin(x):
            while x == 0:
                x = x * x
            return x
        def interrupt_when_working():
            for _ in range(2):  # the first time it may have been on its way in
                time.sleep(0.1)
                while sys._current_frames()[threading.main_thread().ident].f_code is not pool.Schedule.run.__code__:
                    time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGINT)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        rows = np.broadcast_to(np.random.rand(10_000), (3000, 10_000))
        for call in (
            lambda: par.transform(spin, np.array([1, 0])),
            lambda: par.transform(spin, np.arange(4_000_000) % 3_999_999),
            lambda: par.transform(lambda v: max(range(v)), np.full(10**5, 10**10)),
            lambda: par.reduce(np.broadcast_to(np.ones(1), 2**45), np.add),
            lambda: par.argsort(rows, less=lambda a, b: a < b, axis=None),
        ):
            threading.Thread(target=interrupt_when_working, daemon=True).start()
            try:
                call()
            except KeyboardInterrupt:
                print("stopped", par.reduce(np.ones(3_000_000, int), np.add))
    """
    assert python(source, NUMBA_NUM_THREADS=threads).stdout == "stopped 3000000\n" * 5


def test_a_signal_that_raises_nothing_leaves_the_call_running(python):
    python("""
        import signal
        x, ticks = np.broadcast_to(np.ones(1), 2**28), []
        par.reduce(x[:9], np.add)
        signal.signal(signal.SIGALRM, lambda *_: ticks.append(par.reduce(x[: 2**22], np.add)))
        signal.setitimer(signal.ITIMER_REAL, 0.03)
        assert par.reduce(x, np.add) == 2**28
        while not ticks:
            pass
        assert ticks == [2**22]
    """)


def test_calls_after_the_main_thread_has_ended(on, python):
    source = f"""
        import atexit, threading
        xp = __import__("{"cupy" if on.name == "gpu" else "numpy"}")
        x = xp.ones(3_000_000)
        def late(op):
            threading.current_thread() is threading.main_thread() or threading.main_thread().join()
            print(par.reduce(x, op))
        threading.Thread(target=late, args=[np.add]).start()
        atexit.register(late, max)
    """
    assert python(source).stdout == "3000000.0\n1.0\n"


def test_fork_while_another_thread_compiles(python):
    python("""
        import os, threading, time
        compiling = threading.Thread(target=lambda: par.reduce(np.arange(9), lambda a, b: a | b))
        compiling.start()
        while "numba.core.ssa" not in sys.modules and compiling.is_alive():
            time.sleep(0.001)
        if os.fork() == 0:
            os._exit(int(par.reduce(np.arange(4), lambda a, b: a ^ b)))
        compiling.join()
        assert os.wait()[1] == 0
    """)


def test_fork_while_another_thread_uses_numba_itself(python):
    python("""
        import numba, os, threading
        from numba.core.compiler_lock import global_compiler_lock
        par.reduce(np.arange(4), np.add)
        compiling = threading.Thread(target=lambda: [numba.njit(lambda v: v + 1)(k) for k in range(9)])
        compiling.start()
        while compiling.is_alive() and "owner=0" in repr(global_compiler_lock._lock):
            pass
        if os.fork() == 0:
            os._exit(int(par.reduce(np.arange(4), lambda a, b: a ^ b)))
        assert os.wait()[1] == 0
    """)


def test_an_operator_that_prints_is_refused_on_the_cpu():
    with pytest.raises(par.CompileError, match="cannot print"):
        par.transform(lambda v: (print(v), v)[1], np.ones(2))


def test_threads_follow_the_affinity(python):
    source = """
        import os
        from cuda.parallel._targets.cpu import threads as cpu_threads
        x, core = np.ones(2**24), min(os.sched_getaffinity(0))
        par.reduce(x, np.add)
        os.sched_setaffinity(0, {core})
        print(cpu_threads.num_threads())
        os.environ["NUMBA_NUM_THREADS"] = "2"
        for _ in range(20):
            par.reduce(x, np.add)
        names = {task: open(f"/proc/self/task/{task}/comm").read() for task in os.listdir("/proc/self/task")}
        workers = [int(task) for task, name in names.items() if name == "cuda.parallel\\n"]
        print({core} in map(os.sched_getaffinity, workers))
    """
    assert python(source, NUMBA_NUM_THREADS="").stdout == "1\nTrue\n"


@pytest.mark.parametrize(
    ("own", "files", "threads"),
    [
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/a/b", {"a/cpu.max": "50000 100000", "a/b/cpu.max": "max 100000"}, 1),
        (
            "4:memory:/m\n3:cpu,cpuacct:/hidden",
            {"cpu,cpuacct/cpu.cfs_quota_us": "2", "cpu,cpuacct/cpu.cfs_period_us": "1"},
            2,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_threads_follow_a_containers_quota(tmp_path, monkeypatch, own, files, threads):
    for name, text in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(cpu_threads, "CGROUPS", tmp_path)
    monkeypatch.setattr(cpu_threads, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(cpu_threads, "_quota", cpu_threads._quota.__wrapped__)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    assert cpu_threads.num_threads() == threads
