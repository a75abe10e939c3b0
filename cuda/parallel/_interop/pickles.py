"""Opens the plans that 0.1.0 pickled, by building each again through its `_into` function.

Such a pickle names that release's private modules, so they are registered here with stand-ins for what it takes
from them.
"""

import sys
from collections import namedtuple
from collections.abc import Callable
from types import ModuleType
from typing import Any

from .. import algorithms
from .._arguments import code
from .._arguments.describe import describe
from .._arguments.values import Values
from .._core import types
from .._ir import Description, Fixed, Group, Number, lazy, library, nodes, storage
from .._runtime import Plan

# A plan held its samples, its functions and its options in a row. To build it again, pass on each by position (.),
# by its parts (*), by name, or not at all (_).
_FOLD, _GROUPS = "dtype commutative fastmath", "axis num_segments"
_SCAN = f"h_init . . offsets op map finish _ reverse {_FOLD} {_GROUPS}"
_EXTREME = "_ . . offsets _ axis keepdims num_segments absolute"
_ROWS = {
    "_argreduce": {"argmin": _EXTREME, "argmax": _EXTREME},
    "_by_key": {
        "scan_by_key": f"h_init . . . op map finish exclusive {_FOLD}",
        "reduce_by_key": f"h_init . . * . op map finish {_FOLD}",
        "unique_by_key": "_ . . * .",
        "run_length_encode": "_ . _ * . _ _ _ _ _ _",
    },
    "_histogram": {"histogram": "_ . edges . bins low high _"},
    "_reduce": {"reduce": f"h_init . . offsets op map finish {_FOLD} axis keepdims num_segments"},
    "_scan": {"inclusive_scan": _SCAN, "exclusive_scan": _SCAN},
    "_searchsorted": {"searchsorted": "_ . . . offsets side axis absolute"},
    "_select": {"select": "_ . . . * fastmath", "partition": "_ . * . * fastmath"},
    "_sort": {
        "sort": f"_ . _ . offsets key less descending {_GROUPS}",
        "argsort": f"_ . . offsets key less descending {_GROUPS} absolute",
        "sort_by_key": f"_ . . * offsets key less descending {_GROUPS}",
    },
    "_top_k": {"top_k": f"_ . * offsets key k largest {_GROUPS} absolute"},
    "_transform": {"transform": "_ * . . dtype fastmath"},
}


class _Sample:
    """Stands for the argument that was described so."""

    def __init__(self, description: Description) -> None:
        self.description = description

    def _describe(self, values: Values) -> Description:
        return _upgraded(self.description, values)


def _argument(description: Description | None) -> Any:
    if description and description[:2] == (Group, "tuple"):
        return tuple(map(_argument, description[4:]))
    return description and _Sample(description)


def _upgraded(description: Description, values: Values) -> Description:
    """Descriptions held the lengths too."""
    make, *parts = description
    if make is storage.array:
        values.lengths += parts[2], parts[3]
        return make, *parts[:2], *parts[4:]
    if make is lazy.Position and parts:
        values.lengths += (parts[0],)
        return (lazy.positions,)
    if make is Number and isinstance(parts[0], types.Scalar):  # pickle's first protocols fill in no defaults
        return make, types.Scalar(*parts[0]), *parts[1:]
    if make is Fixed:
        return describe(parts[0], values) if isinstance(parts[0], type) else description
    return make, *[
        _upgraded(part, values) if type(part) is tuple and part and callable(part[0]) else part for part in parts
    ]


def _histogram_into(d_in: Any, d_out: Any, edges: Any, bins: Any, low: Any, high: Any) -> Plan:
    return algorithms.histogram_into(d_in, d_out, edges or bins, None if edges else (low, high))


def _plan_class(name: str, row: str) -> type:
    build: Callable[..., Plan] = _histogram_into if name == "histogram" else getattr(algorithms, f"{name}_into")

    def become_plan(self: Any, state: dict[str, Any]) -> None:
        samples = [_argument(sample.description) for sample in state["_samples"]]
        arguments: list[Any] = []
        keywords = {}
        for how, value in zip(row.split(), [*samples, *state["_functions"], *state["_options"]], strict=True):
            if how in ".*":
                arguments += value if how == "*" else [value]
            elif how != "_":
                keywords[how] = value
        if keywords.get("offsets") is not None:
            del keywords["axis"]  # its default: the two did not go together
        plan = build(*arguments, **keywords)
        self.__class__ = type(plan)
        self.__setstate__(vars(plan))

    return type(name, (), {"__setstate__": become_plan})


def register_modules() -> None:
    modules: dict[str, dict[str, Any]] = {
        "_algorithm": {"Sample": namedtuple("Sample", "description type")},
        "_code": vars(code),
        "_libraries": vars(library),
        "_nodes": vars(nodes) | vars(lazy),
        "_storage": vars(storage),
        "_types": vars(types),
    }
    for family, rows in _ROWS.items():
        classes = {f"{name.title().replace('_', '')}Plan": _plan_class(name, row) for name, row in rows.items()}
        modules[f"algorithms.{family}"] = classes
    for name, members in modules.items():
        module = sys.modules[f"cuda.parallel.{name}"] = ModuleType(f"cuda.parallel.{name}")
        vars(module).update(item for item in members.items() if not item[0].startswith("__"))
