"""An algorithm is declared once, by its public signature and its set-up. Its other forms follow from those."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import update_wrapper
from sys import modules  # noqa: F401 (for the generated functions, whose globals are this module's)
from typing import Any, ClassVar, TypeVar

from .._arguments.libraries import is_in_torch_compile  # noqa: F401
from .._core.extents import Trace, compiled
from .._ir import Description
from .._ir.storage import SCRATCH, Array
from .._targets import target_of
from .._targets.prepared import Prepared
from .arguments import NODES, Arguments, build_node
from .call import Call
from .dispatch import Dispatcher

Function = TypeVar("Function", bound=Callable[..., Any])
SetUp = Callable[[Call, Arguments], None]
ALGORITHMS: dict[str, Algorithm] = {}

# torch.compile passes over frames without tensors and traces those below, so the very first frame must keep it out.
_ENTRY = """
def make(dispatcher, first):
    def {name}{signature}:
        {prelude}
        if "torch._dynamo" in modules and is_in_torch_compile():
            return modules["torch"].compiler.disable(dispatcher.look_up)(stream, {arguments})
        return dispatcher.call(stream, {arguments})
    return {name}
"""
_COUNT_LABELS = """if labels is not None and num_segments is None:
            num_segments = Algorithm.count_labels(labels, num_items, stream)
        """


def entry(name: str, signature: inspect.Signature, prelude: str, arguments: list[str], *closure: Any) -> Any:
    """A function with this signature that goes straight to a dispatcher: forwarding by name would cost as much as
    all else that a warm call does before its launch."""
    parameters = list(signature.parameters.values())
    bare = inspect.Signature([p.replace(annotation=p.empty, default=p.empty) for p in parameters])
    scope: dict[str, Any] = {}
    source = _ENTRY.format(name=name, signature=bare, prelude=prelude, arguments=", ".join(arguments))
    exec(compiled(source), globals(), scope)
    function = scope["make"](*closure)
    function.__defaults__ = tuple(
        p.default for p in parameters if p.kind != p.KEYWORD_ONLY and p.default is not p.empty
    )
    function.__kwdefaults__ = {p.name: p.default for p in parameters if p.kind == p.KEYWORD_ONLY}
    return function


class Algorithm:
    on_lazy_arrays: ClassVar[Callable[..., Any]]  # `_interop` supplies it
    count_labels: ClassVar[Callable[..., int]]  # and `algorithms` this

    def __init__(self, name: str, function: Callable[..., Any], set_up: SetUp, fixed: dict[str, Any]) -> None:
        self.name, self.set_up, self.signature = name, set_up, inspect.signature(function)
        self.fixed = fixed  # the options that tell algorithms with one set-up apart
        names = [name for name in self.signature.parameters if name != "stream"]
        self.dispatcher = Dispatcher(names, self._prepare, lambda **given: self.on_lazy_arrays(**fixed, **given))
        ALGORITHMS[name] = self

    def _prepare(self, trace: Trace, temp: Description | None, given: dict[str, Any]) -> Prepared:
        call = Call(self.name, trace.lengths)
        return self.prepare(call, self.arguments(call, self.dispatcher.lengths, temp, given, {}), trace)

    def arguments(
        self, call: Call, lengths: list[str], temp: Description | None, given: dict[str, Any], labels: dict[str, str]
    ) -> Arguments:
        """Builds the nodes of descriptions."""
        named = self.fixed | given | {name: next(call.lengths) for name in lengths}
        if not temp:
            call.slots = SCRATCH + 1
        elif isinstance(scratch := call.build(temp, "temp_storage"), Array):
            call.pipeline.temp = call.arrays.pop()  # it must not be the first array
        else:
            raise TypeError(f"{scratch.name} must be an array, or None to ask for its size")
        named |= {name: build_node(call, name, given[name], labels.get(name, name)) for name in NODES if name in given}
        return Arguments(**named)

    def prepare(self, call: Call, arguments: Arguments, trace: Trace) -> Prepared:
        pipeline = call.pipeline
        call.check_one_device()
        call.arrays += [pipeline.temp] if pipeline.temp else []
        self.set_up(call, arguments)
        call.check_one_device()
        pipeline.arrays, pipeline.library = call.arrays, call.library
        prepared: Prepared = target_of(call.device).prepared(pipeline, trace)
        return prepared


def algorithm(set_up: SetUp, name: str = "", tries_first: bool = False, **fixed: Any) -> Callable[[Function], Function]:
    """Gives a public signature its body. `set_up` checks the arguments, and adds the call's outputs and kernels.

    With `tries_first` the function has a body of its own, which answers some calls and returns None for the rest.
    """

    def declare(function: Function) -> Function:
        declared = Algorithm(name or function.__name__, function, set_up, fixed)
        by_name = ", ".join(f"{parameter}={parameter}" for parameter in declared.signature.parameters)
        prelude = _COUNT_LABELS * ("labels" in declared.signature.parameters)
        prelude += f"if (result := first({by_name})) is not None: return result" * tries_first
        arguments = ["None", *declared.dispatcher.names]
        public: Function = entry(declared.name, declared.signature, prelude, arguments, declared.dispatcher, function)
        update_wrapper(public, function)
        public.__module__ = "cuda.parallel"
        return public

    return declare


def run(call: Call, name: str, /, **given: Any) -> None:
    """Adds an algorithm's kernels to another's pipeline. It takes nodes, and must be given its outputs."""
    declared = ALGORITHMS[name]
    defaults = {p.name: p.default for p in declared.signature.parameters.values() if p.default is not p.empty}
    declared.set_up(call, Arguments(**defaults | declared.fixed | given))
