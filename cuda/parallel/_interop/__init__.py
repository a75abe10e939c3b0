"""Libraries that do more than hold memory. Dask is written once over `Algorithm`, and loaded when a call meets it."""

from typing import Any

from .._runtime import Algorithm
from . import pickles


def _on_dask(algorithm: Algorithm, **arguments: Any) -> Any:
    from . import dask

    return dask.call(algorithm.name, arguments)


Algorithm.on_lazy_arrays = _on_dask
pickles.register_modules()
