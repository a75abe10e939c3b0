"""How everything is timed, and the table that comes out."""

import functools
import statistics
import time

import numpy as np

OURS, PEER = "cuda.parallel", "cuda.compute"
rows = []


def record(group, case, unit, times, floor=None):
    """Prints one row at once, and keeps it for the report."""
    times = {name: value for name, value in times.items() if value is not None}
    rows.append({"group": group, "case": case, "unit": unit, "times": times, "floor": floor})
    others = ", ".join(f"{name} {value:.4g}" for name, value in times.items())
    print(f"{group} | {case} | {others}{f', floor {floor:.4g}' if floor else ''} {unit}", flush=True)


def to_host(array):
    return array.cpu().numpy() if hasattr(array, "cpu") else array.get() if hasattr(array, "get") else np.asarray(array)


def check(result, expected, rtol=1e-4):
    results, expecteds = (value if isinstance(value, tuple) else (value,) for value in (result, expected))
    for part, expected_part in zip(results, expecteds, strict=True):
        if hasattr(part, "__cuda_array_interface__") and hasattr(expected_part, "__cuda_array_interface__"):
            import cupy as xp
        else:
            xp, part, expected_part = np, to_host(part), to_host(expected_part)
        part, expected_part = xp.asarray(part).ravel(), xp.asarray(expected_part).ravel()
        is_right = (
            xp.allclose(part, expected_part, rtol, rtol)
            if part.dtype.kind == "f"
            else xp.array_equal(part, expected_part)
        )
        assert is_right, f"wrong result: {part} is not {expected_part}"


def device_time(call):
    """Microseconds a call: calls queued behind a sleeping kernel, between two events; the median of 5."""
    import torch

    def measure(count):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        torch.cuda._sleep(400_000 * count)
        start.record()
        for _ in range(count):
            call()
        end.record()
        end.synchronize()
        return 1000 * start.elapsed_time(end) / count

    call()
    if (first := measure(1)) > 20_000:
        return first
    return statistics.median(measure(int(np.clip(4000 / first, 1, 40))) for _ in range(5))


def call_time(call, calls=3000, wait=None):
    """Microseconds a call: wall clock over many calls and the wait for the last; the median of 5."""
    if wait is None:
        import torch

        wait = torch.cuda.synchronize
    times = []
    call()
    for _ in range(5):
        wait()
        start = time.perf_counter()
        for _ in range(calls):
            call()
        wait()
        times.append(1e6 * (time.perf_counter() - start) / calls)
    return statistics.median(times)


def host_time(call, calls=1):
    return call_time(call, calls, wait=lambda: None)


def compare(group, case, contenders, expected, floor_bytes=None, timer=device_time, rtol=1e-4):
    """Checks and times each contender: a function that returns its result, or None if it is not installed."""
    times = {}
    for name, call in contenders.items():
        if call is not None:
            check(call(), expected, rtol)
            times[name] = timer(call)
    record(group, case, "µs", times, floor_bytes and floor_bytes / copy_bandwidth())


@functools.cache
def copy_bandwidth():
    """Bytes a microsecond, read and written."""
    import torch

    source = torch.rand(2**28, device="cuda")
    target = torch.empty_like(source)
    return 2 * source.nbytes / device_time(lambda: target.copy_(source))


@functools.cache
def peer():
    try:
        import cuda.compute
    except ImportError:
        print("cuda.compute is not installed, so its column is empty")
        return None
    return cuda.compute


def planned(plan, result, *arguments, xp=None):
    """Our two-phase call, with its scratch made beforehand."""
    if xp is None:
        import cupy as xp
    temp = xp.empty(plan(None, *arguments), np.uint8)

    def call():
        plan(temp, *arguments)
        return result

    return call


def peer_planned(make, result, build, **arguments):
    """The same for cuda.compute. `build` names the arguments that its `make` function takes."""
    if peer() is None:
        return None
    import cupy

    plan = getattr(peer(), make)(**{name: arguments[name] for name in build.split()})
    temp = cupy.empty(plan(temp_storage=None, **arguments), np.uint8)

    def call():
        plan(temp_storage=temp, **arguments)
        return result

    return call


def random(n, dtype="float32"):
    """Small whole numbers for integer types, else uniform in [0, 1)."""
    import cupy

    uniform = cupy.random.default_rng(n).random(n, np.float32)
    return (uniform if np.dtype(dtype).kind == "f" else uniform * 100).astype(dtype, copy=False)


def tensor(array):
    import torch

    return torch.as_tensor(array, device="cuda")


def segment_lengths(name, n):
    """About n items in all."""
    rng = np.random.default_rng(0)
    lengths = {
        "all 4": lambda: np.full(n // 4, 4),
        "all 32": lambda: np.full(n // 32, 32),
        "all 1,024": lambda: np.full(n // 1024, 1024),
        "8 of 2^23": lambda: np.full(8, n // 8),
        "Poisson, mean 5": lambda: rng.poisson(5, n // 5),
        "Zipf 1.8": lambda: np.minimum(rng.zipf(1.8, n // 16), 2**23),
        "mostly empty": lambda: (rng.random(n // 4) < 0.05) * rng.integers(0, 160, n // 4),
        "bimodal": lambda: rng.choice([2, 2000], n // 100, p=[0.95, 0.05]),
        "one giant among tiny": lambda: np.insert(rng.integers(1, 4, n // 4), n // 8, n // 2),
        "sorted by length": lambda: np.sort(rng.lognormal(1, 1.5, n // 8).astype(int)),
    }[name]()
    return lengths[np.cumsum(lengths) <= n * 1.02]
