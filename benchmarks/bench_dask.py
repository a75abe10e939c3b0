"""An array ten times the memory of a cluster's workers, beside Dask's own sum."""

import statistics
import time

import numpy as np
from harness import OURS, check, record

import cuda.parallel as par

WORKERS, LIMIT, CHUNK = 2, 500 * 10**6, 2**22


def larger_than_memory():
    try:
        import dask.array as da
        from distributed import Client, LocalCluster
    except ImportError:
        print("Dask is not installed, so its rows are left out")
        return

    # Its chunks are cheap to make, so that making them does not hide the reduction.
    x = da.arange(10 * WORKERS * LIMIT // 8, chunks=CHUNK, dtype=np.int64)
    contenders = {
        OURS: lambda x: par.reduce(x, np.add),
        f"{OURS}, lambda": lambda x: par.reduce(x, lambda a, b: a + b),
        "Dask": lambda x: x.sum(),
    }
    local = {"host": "127.0.0.1", "dashboard_address": None}
    local["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    local["env"] = {"NUMBA_NUM_THREADS": "1"}  # one thread a worker, as Dask's own sum has
    with LocalCluster(n_workers=WORKERS, threads_per_worker=1, memory_limit=LIMIT, **local) as cluster, Client(cluster):
        for total in contenders.values():
            total(x[: 8 * CHUNK]).compute()  # loads the kernels in each worker
        times = {name: [] for name in contenders}
        for _ in range(3):
            for name, total in contenders.items():
                start = time.perf_counter()
                result = total(x).compute()
                times[name].append(1e6 * (time.perf_counter() - start))
                check(result, x.size * (x.size - 1) // 2)
    case = f"sum of {x.nbytes / 1e9:.0f} GB of int64, {WORKERS} workers of {LIMIT / 1e9} GB"
    record("Dask: larger than memory", case, "µs", {name: statistics.median(each) for name, each in times.items()})


SUITES = [larger_than_memory]
