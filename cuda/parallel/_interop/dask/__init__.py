"""Calls on Dask arrays, which give lazy results."""

import inspect
from typing import Any

import cloudpickle

from ..._arguments.describe import describe
from ..._arguments.values import no_values
from ..._ir import Scope
from .forms import FORMS


def call(name: str, arguments: dict[str, Any]) -> Any:
    """Runs the Dask form of an algorithm. Its parameters say which of the `arguments` it supports."""
    if name not in FORMS:
        raise TypeError(f"{name} does not take Dask arrays: call .compute() first, or use one of {', '.join(FORMS)}")
    supported = inspect.signature(FORMS[name]).parameters
    for keyword, value in arguments.items():
        if keyword not in supported and value is not None and value is not False:
            raise TypeError(f"{name} does not support {keyword}= on Dask arrays")
    return FORMS[name](**{keyword: _frozen(arguments[keyword]) for keyword in supported})


def _frozen(value: Any) -> Any:
    """A function runs later, but must see what it captures as it is now."""
    if not callable(value):
        return value
    description = describe(value, values := no_values())
    if Scope("a call on Dask arrays", values.lengths).build(description, "a function").has_effects:
        raise TypeError("atomic_add cannot be used on Dask arrays, since each task would add to a copy")
    return cloudpickle.loads(cloudpickle.dumps(value))
