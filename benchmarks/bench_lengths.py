"""Calls whose lengths were never seen before, as ragged data make them, beside repeated ones."""

import itertools

import cupy as cp
import numpy as np
from harness import OURS, call_time, compare, random, record, tensor

import cuda.parallel as par

LENGTHS = range(200, 2400)  # more than any cache holds, so a cycle through them never hits


def is_small(x):
    return x < 30


GROUPED = {
    "reduce": lambda x, axis, offsets: par.reduce(x, np.add, axis=axis, offsets=offsets),
    "argmax": lambda x, axis, offsets: par.argmax(x, axis=axis, offsets=offsets),
    "inclusive_scan": lambda x, axis, offsets: par.inclusive_scan(x, np.add, axis=axis, offsets=offsets),
    "sort": lambda x, axis, offsets: par.sort(x, axis=axis, offsets=offsets),
    "argsort": lambda x, axis, offsets: par.argsort(x, axis=axis, offsets=offsets),
    "sort_by_key": lambda x, axis, offsets: par.sort_by_key(x, x, axis=axis, offsets=offsets),
    "top_k": lambda x, axis, offsets: par.top_k(x, 2, axis=axis, offsets=offsets),
}
FLAT = {
    "transform": lambda x, *_: par.transform(np.add, x, x),
    "select": lambda x, *_: par.select(x, is_small),
    "partition": lambda x, *_: par.partition(x, is_small),
    "reduce_by_key": lambda x, *_: par.reduce_by_key(x, x, np.add),
    "scan_by_key": lambda x, *_: par.scan_by_key(x, x, np.add),
    "unique_by_key": lambda x, *_: par.unique_by_key(x, x),
    "run_length_encode": lambda x, *_: par.run_length_encode(x),
    "unique": lambda x, *_: par.unique(x),
    "histogram": lambda x, *_: par.histogram(x, 100, (0, 100)),
    "searchsorted": lambda x, *_: par.searchsorted(x, x),
}


def new_lengths():
    items, offsets = random(8 * LENGTHS.stop, "int32"), cp.arange(0, LENGTHS.stop, 4)
    for library, wrap in (("CuPy", lambda array: array), ("PyTorch", tensor)):
        x, cuts = wrap(items), wrap(offsets)
        forms = {
            "flat": [(x[:n], None, None) for n in LENGTHS],
            "axis=": [(x[: 8 * n].reshape(n, 8), 1, None) for n in LENGTHS],
            "offsets=": [(x[:n], None, cuts[: n // 4]) for n in LENGTHS],
        }
        for name, call in (GROUPED | FLAT if library == "CuPy" else {"reduce": GROUPED["reduce"]}).items():
            for form, calls in list(forms.items())[: 3 if name in GROUPED else 1]:
                times = {}
                for label, arguments in (("repeated", calls[22::44]), ("new", calls)):
                    cycle = itertools.cycle(arguments)
                    times[label] = call_time(lambda: call(*next(cycle)), len(calls))  # noqa: B023
                record("calls at 200 to 2,400 items or rows", f"{name}, {form}, {library}", "µs", times)


def small_axes():
    x = tensor(random(1024)).reshape(32, 32)
    for axis in (0, 1):
        contenders = {OURS: lambda: par.reduce(x, np.add, axis=axis), "PyTorch": lambda: x.sum(axis)}  # noqa: B023
        compare("one call along an axis of (32, 32)", f"axis {axis}", contenders, x.sum(axis), timer=call_time)


SUITES = [new_lengths, small_axes]
