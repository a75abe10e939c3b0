"""An algorithm's two-phase form, which allocates nothing."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Callable
from inspect import Parameter
from types import new_class
from typing import Any, ClassVar

from .._arguments.describe import describe, describe_init
from .._arguments.libraries import untraced
from .._arguments.values import no_values
from .._core import promotion, types
from .._core.extents import Trace
from .._core.options import frozen
from .._core.shapes import Axis
from .._ir import Description, Fixed, Group, Node, Number
from .._targets.cuda import Cuda, devices
from .._targets.prepared import Prepared
from .arguments import FUNCTIONS, INPUTS, SEQUENCES, Arguments
from .call import Call, Sketch
from .declaration import ALGORITHMS, Algorithm, entry
from .dispatch import Dispatcher

_NAMES = {"x": "d_in", "xs": "d_in", "keys": "d_keys", "ordered": "d_ordered", "init": "h_init", "edges": "bins"}
_NAMES |= {"f": "op", "count": "d_count", "left": "d_left", "right": "d_right", "values": "d_values"}
_DOC = """Plans `{of}`, with its keywords. Call the plan as `plan{usage}`.

>>> arrays = {0}
>>> plan = par.{of}_into(*arrays{1})
>>> _ = plan(np.empty(plan(None, *arrays{3}), np.uint8), *arrays{3})
>>> print(*arrays[{inputs}:])
{2}
"""
_PLANS: dict[str, type[Plan]] = {}

# Besides contiguous arrays, `precompile` covers reversed ones and strided ones of up to three axes.
_SAMPLE_LAYOUTS: list[Callable[[int], list[Axis]]] = [
    lambda size: [(2, size)],
    lambda size: [(2, -size)],
    *(lambda size, rank=rank: [(2, 3 * size)] * rank for rank in (1, 2, 3)),  # type: ignore[misc]
]
_SAMPLE_LENGTHS = 2, 2**13, 2**30


class Plan:
    """An algorithm with its functions and types fixed. Call it with `None` for the size of its scratch, then to run.

    Threads may share a plan, and it can be pickled if its functions can.

    >>> x, out = np.arange(5), np.empty(1, np.int64)
    >>> plan = par.reduce_into(x, out, np.add, None)
    >>> temp = np.empty(plan(None, x, out, None, None), np.uint8)
    >>> _ = plan(temp, x, out, None, None)
    >>> out
    array([10])
    """

    algorithm: ClassVar[Algorithm]
    labels: ClassVar[dict[str, str]]  # what the plan calls each argument that is a node
    run: ClassVar[Callable[..., int]]
    __call__: Callable[..., int]

    def __init_subclass__(cls, of: str, outputs: str = "d_out", counted: bool = False) -> None:
        """A call takes the scratch, the inputs, `outputs`, d_count if `counted`, and then what may be left out."""
        cls.algorithm, _PLANS[of] = ALGORITHMS[of], cls
        dispatcher = cls.algorithm.dispatcher
        cls.labels = {name: _NAMES.get(name, name) for name in [*dispatcher.nodes, *["count"] * counted]}
        cls.labels["out"] = f"({outputs})" if "," in outputs else outputs
        optional = ["num_items", *["h_init"] * ("init" in cls.labels), "stream"]
        optional += [cls.labels[name] for name in SEQUENCES if name in cls.labels and name not in cls.positional()]
        parameters = [
            Parameter(name, Parameter.POSITIONAL_OR_KEYWORD) for name in ("self", "temp_storage", *cls.arrays())
        ]
        parameters += [Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=None) for name in optional]
        functions = "".join(f"{cls.labels[name]}, " for name in FUNCTIONS if name in cls.labels)
        prelude = f"dispatcher, {functions}= self._bound"
        arguments = ["temp_storage", *(cls.labels.get(name, name) for name in cls._dispatcher_for(None).names)]
        cls.run = entry("__call__", inspect.Signature(parameters), prelude, arguments, None, None)
        cls.run.__qualname__ = f"the plan of {of}"
        if "__call__" not in vars(cls):
            cls.__call__ = cls.run  # type: ignore[method-assign]

    @classmethod
    def inputs(cls) -> list[str]:
        return [name for name in INPUTS if name in cls.labels] or ["labels"]

    @classmethod
    def positional(cls) -> list[str]:
        return [*cls.inputs(), "out", *["count"] * ("count" in cls.labels)]

    @classmethod
    def arrays(cls) -> list[str]:
        return [part for name in cls.positional() for part in cls.labels[name].strip("()").split(", ")]

    @classmethod
    def _dispatcher_for(cls, prepare: Any) -> Dispatcher:
        return Dispatcher(["num_items", *cls.labels], prepare)

    @untraced
    def __init__(self, **given: Any) -> None:
        """Of the arrays it keeps only their descriptions."""
        self._options = {name: frozen(value) for name, value in given.items() if name not in self.labels}
        self._functions = {name: given[name] for name in FUNCTIONS if name in self.labels}
        self._samples = {name: _sample(name, given[name]) for name in self.labels if name not in FUNCTIONS}
        self.__setstate__({})
        call, arguments = self._sketch()
        self._types = {name: _declared(getattr(arguments, name)) for name in self._samples}
        self.algorithm.set_up(call, arguments)  # so that a mistake shows now

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for name in (name for name in self.labels if state and name not in (*FUNCTIONS, *self._samples)):
            self._samples[name], self._types[name] = _sample(name, None), None  # newer than the stored plan
        self._bound = self._dispatcher_for(self._prepare), *self._functions.values()

    def __reduce__(self) -> Any:
        return _blank, (self.algorithm.name,), vars(self) | {"_bound": None}

    def _sketch(self) -> tuple[Sketch, Arguments]:
        samples = self._samples | {name: _sample(name, function) for name, function in self._functions.items()}
        lengths = (length for name in self._bound[0].nodes for length in samples[name][1])
        call, descriptions = Sketch(self.algorithm.name, lengths, planned=True), {n: s[0] for n, s in samples.items()}
        arguments = self.algorithm.arguments(call, [], None, self._options | descriptions, self.labels)
        for array in call.arrays:
            array.read_only, array.align = False, types.alignment(array.stored)
        return call, arguments

    def precompile(self, *archs: str) -> dict[str, bytes]:
        """Builds the GPU code for each architecture, without a GPU, and puts it in the kernel cache.

        Returns the cubin for contiguous arrays, by architecture: that of the last kernel, if there are several.
        """
        cubins: dict[str, bytes] = {}
        for name, target in [(name, Cuda(0, devices.parse_arch(name))) for name in archs]:
            for layout, length in itertools.product(_SAMPLE_LAYOUTS, _SAMPLE_LENGTHS):
                call, arguments = self._sketch()
                call.stand_in, call.length, call.target = layout, length, target
                self.algorithm.set_up(call, arguments)
                kernels = [target.choose(step).kernel for step in call.pipeline.steps]
                cubins.setdefault(name, [target.program(kernel, call.pipeline.debug) for kernel in kernels][-1].owner)
        return cubins

    def _prepare(self, trace: Trace, temp: Description | None, given: dict[str, Any]) -> Prepared:
        call = Call(self.algorithm.name, trace.lengths, planned=True)
        arguments = self.algorithm.arguments(call, ["num_items"], temp, self._options | given, self.labels)
        for name, expected in self._types.items():
            found = _declared(node := getattr(arguments, name))
            if not _matches(node, expected):
                raise TypeError(f"{self.labels[name]} is {found}, but the plan was built for {expected}")
        return self.algorithm.prepare(call, arguments, trace)

    def __repr__(self) -> str:
        names = sorted(self._types, key=["init", *SEQUENCES].index)
        parts = [f"{self.labels[name]}: {self._types[name]}" for name in names if self._types[name]]
        return f"<plan {self.algorithm.name}({', '.join(parts)})>"


def _blank(name: str) -> Plan:
    return object.__new__(_PLANS[name])


def planner(of: str, example: tuple[str, ...], outputs: str = "d_out", counted: bool = False) -> Callable[..., Plan]:
    """An algorithm's `_into` twin. After the arrays it takes the algorithm's own parameters, but for those of a run.

    `example` is source for its docstring: the arrays, any further arguments, what the outputs then hold, and any
    further arguments of a call.
    """
    cls: type[Plan] = new_class("Plan", (Plan,), {"of": of, "outputs": outputs, "counted": counted})
    cls.__module__ = "cuda.parallel"
    parameters = [Parameter(name, Parameter.POSITIONAL_OR_KEYWORD) for name in cls.arrays()]
    of_a_run = *cls.positional(), "num_items", "stream"
    own = [p for p in cls.algorithm.signature.parameters.values() if p.name not in of_a_run]
    signature = inspect.Signature(parameters + [p.replace(name=_NAMES.get(p.name, p.name)) for p in own])

    def plan(*arguments: Any, **keywords: Any) -> Plan:
        try:
            bound = signature.bind(*arguments, **keywords)
        except TypeError as error:
            raise TypeError(f"{of}_into() {error}") from None
        bound.apply_defaults()
        given = bound.arguments
        parts = tuple(given.pop(name) for name in outputs.split(", "))
        given[cls.labels["out"]] = parts if parts[1:] else parts[0]
        return cls(**{name: given.pop(label) for name, label in cls.labels.items()}, **given)

    usage = str(inspect.signature(cls.run)).replace("self, ", "")
    plan.__doc__ = _DOC.format(*example, "", of=of, usage=usage, inputs=len(cls.inputs()))
    vars(plan).update(__signature__=signature.replace(return_annotation="Plan"))
    plan.__name__ = plan.__qualname__ = f"{of}_into"
    plan.__annotations__ = {"return": Plan}
    plan.__module__ = "cuda.parallel"
    return plan


def split_num_items(arguments: tuple[Any, ...], expected: int, num_items: Any, usage: str) -> Any:
    """For a plan with any number of arrays, after which num_items may come by position."""
    if len(arguments) not in (expected, expected + 1):
        raise TypeError(f"this plan takes temp_storage, {usage} and num_items")
    if len(arguments) > expected and num_items is not None:
        raise TypeError("num_items is given twice, by position and by name")
    return arguments[expected] if len(arguments) > expected else num_items


def _sample(name: str, argument: Any) -> tuple[Description | None, tuple[Any, ...]]:
    values, read = no_values(), describe_init if name == "init" else describe
    return None if argument is None else read(argument, values), values.lengths


def _declared(node: Node | None) -> Any:
    """A node's types, whatever their byte order and padding."""
    if node is None or isinstance(node, Fixed):
        return None
    if isinstance(node, Group):
        return types.Compound(node.form, tuple(map(_declared, node.children)), node.names)
    if declared := node.declared:
        return types.unpacked(types.native(declared))
    return _declared(node.children[0]) if node.children else "anything"


def _matches(node: Node | None, expected: Any) -> bool:
    """Python's numbers are weak, so they take on the plan's types."""
    if isinstance(node, Number) and node.is_python and expected:
        if any(scalar.weak for scalar in types.scalars(expected)):
            return True
        promotion.check_storable(promotion.spread(expected, node.type), expected, f"the plan's {node.name}")
        node.seen_as = types.loaded(expected)
        return True
    if isinstance(node, Group) and len(getattr(expected, "fields", ())) == len(node.children):
        return node.names in ((), expected.names) and all(map(_matches, node.children, expected.fields))
    return bool(types.strong(_declared(node)) == types.strong(expected))
