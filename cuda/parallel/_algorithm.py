"""The two ways into every algorithm: one call, and a plan that is called twice."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

from . import _gpu, _launch, _promotion
from . import _types as types
from ._call import Call
from ._describe import describe, describe_init
from ._dispatch import Dispatcher
from ._kernel import Kernel, Sizes
from ._launch import Prepared
from ._layout import Axis
from ._libraries import untraced
from ._nodes import Description, Group, Node, Number
from ._options import frozen
from ._storage import Array
from ._types import Type

# setup(call, init, *arguments, num_items, *options) checks a call and returns its kernel. It sees nodes, never values.
Setup = Callable[..., tuple[Kernel, Sizes]]


def one_call(name: str, setup: Setup, labels: str) -> Dispatcher:
    def prepare(num_items: Any, options: Any, temp: None, *descriptions: Any) -> Prepared:
        call = Call(name)
        nodes = build_nodes(call, ["init", *labels.split()], descriptions)
        return _launch.prepare(call, *setup(call, *nodes, num_items, *options))

    def defer(stream: Any, out: Any, num_items: Any, options: Any, *arguments: Any) -> Any:
        from . import _dask

        given = dict(zip(["init", *labels.split()], arguments, strict=True))
        given |= zip(reversed(inspect.signature(setup).parameters), reversed(options), strict=False)
        return _dask.call(name, given | {"stream": stream, "num_items": num_items})

    return Dispatcher(prepare, defer)


def one_num_items(by_position: Any, by_name: Any) -> Any:
    if by_name is not None:
        raise TypeError("num_items is given twice, by position and by name")
    return by_position


def build_nodes(call: Call, labels: list[str], descriptions: Any, check_devices: bool = True) -> list[Any]:
    """The initial value comes first in the state, but it is not the call's first array."""
    nodes = [descriptions[0] and call.build(descriptions[0], labels[0])]
    of_init, call.arrays = call.arrays, []
    nodes += [item and call.build(item, label) for item, label in zip(descriptions[1:], labels[1:], strict=True)]
    call.arrays += of_init
    if check_devices:
        call.check_one_device()
    return nodes


class Sample(NamedTuple):
    """All that a plan keeps of an argument."""

    description: Description | None
    type: Type  # None for an argument that is absent


# Besides contiguous arrays, `precompile` covers reversed ones and strided ones of up to three axes.
_SAMPLE_LAYOUTS: list[Callable[[int], list[Axis]]] = [
    lambda size: [(2, size)],
    lambda size: [(2, -size)],
    *(lambda size, rank=rank: [(2, 3 * size)] * rank for rank in (1, 2, 3)),  # type: ignore[misc]
]
_SAMPLE_LENGTHS = 2, 2**30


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

    name: str
    setup: Any
    labels: list[str]  # of the arrays and then the functions, in the order that `setup` takes them

    @untraced
    def __init__(
        self, options: tuple[Any, ...], h_init: Any, arrays: tuple[Any, ...], functions: tuple[Any, ...]
    ) -> None:
        self._options, self._functions = frozen(options), functions
        self._dispatcher = Dispatcher(self._prepare)
        descriptions = [None if h_init is None else describe_init(h_init, [])]
        descriptions += [None if array is None else describe(array, []) for array in arrays]
        self._samples = [Sample(description, None) for description in descriptions]
        call, nodes = self._sample_call()
        self._samples = [
            Sample(description, _declared(node)) for description, node in zip(descriptions, nodes, strict=False)
        ]
        self._sample_kernel(call, nodes)  # so that a mistake shows now

    def _sample_call(self) -> tuple[Call, list[Any]]:
        call = Call(self.name, planned=True)
        call.of_samples = True
        descriptions = [sample.description for sample in self._samples]
        descriptions += [None if function is None else describe(function, []) for function in self._functions]
        return call, build_nodes(call, ["h_init", *self.labels], descriptions, check_devices=False)

    def _sample_kernel(self, call: Call, nodes: list[Any]) -> Kernel:
        return type(self).setup(call, *nodes, None, *self._options)[0]  # type: ignore[no-any-return]

    def precompile(self, *archs: str) -> dict[str, bytes]:
        """Builds the GPU code for each architecture, without a GPU, and puts it in the kernel cache.

        Returns the cubin for contiguous arrays, by architecture.
        """
        cubins: dict[str, bytes] = {}
        for name, arch in [(name, _gpu.parse_arch(name)) for name in archs]:
            for layout, length in itertools.product(_SAMPLE_LAYOUTS, _SAMPLE_LENGTHS):
                call, nodes = self._sample_call()
                call.sample_axes, call.sample_length = layout, length
                for array in call.arrays:
                    array.align = types.alignment(array.stored)
                cubins.setdefault(name, _launch.find_program(call, self._sample_kernel(call, nodes), arch).owner)
        return cubins

    def _run(self, temp: Any, stream: Any, num_items: Any, h_init: Any, *arrays: Any) -> int:
        return self._dispatcher.call(stream, None, num_items, (), temp, h_init, *arrays, *self._functions)  # type: ignore[no-any-return]

    def _prepare(self, num_items: Any, _: Any, temp_description: Description | None, *descriptions: Any) -> Prepared:
        call = Call(self.name, planned=True)
        temp: Any = None
        if temp_description:
            call.formats.clear()
            if not isinstance(temp := call.build(temp_description, "temp_storage"), Array):
                raise TypeError("temp_storage must be an array, or None to ask for its size")
            call.arrays.clear()
        nodes = build_nodes(call, ["h_init", *self.labels], descriptions)
        for label, node, sample in zip(["h_init", *self.labels], nodes, self._samples, strict=False):
            _match_sample(label, node, sample.type)
        call.arrays += [temp] if temp else []
        kernel, sizes = type(self).setup(call, *nodes, num_items, *self._options)
        return _launch.prepare(call, kernel, sizes, temp)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_dispatcher": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _dispatcher=Dispatcher(self._prepare))

    def __repr__(self) -> str:
        labels = ["h_init", *self.labels]
        parts = [f"{label}: {sample.type}" for label, sample in zip(labels, self._samples, strict=False) if sample.type]
        return f"<plan {self.name}({', '.join(parts)})>"


def _declared(node: Node | None) -> Type | None:
    """A node's types, whatever their byte order and padding."""

    def plain(type_: Type) -> Type:
        if isinstance(type_, types.Compound):
            return types.Compound(type_.form, tuple(map(plain, type_.fields)), type_.names)
        return types.native(type_)

    if node is None:
        return None
    if isinstance(node, Group):
        return types.Compound(node.form, tuple(map(_declared, node.children)), node.names)
    return plain(node.declared) or (_declared(node.children[0]) if node.children else "anything")


def _match_sample(label: str, node: Node | None, expected: Type | None) -> None:
    given = _declared(node)
    if not _matches(node, expected):
        raise TypeError(f"{label} is {given}, but the plan was built for {expected}")


def _matches(node: Node | None, expected: Type | None) -> bool:
    """Python's numbers are weak, so they take on the plan's types."""
    if isinstance(node, Number) and node.is_python and expected:
        if any(scalar.weak for scalar in types.scalars(expected)):
            return True
        _promotion.check_storable(types.map_scalars(lambda _: node.type, expected), expected, f"the plan's {node.name}")
        node.type = types.loaded(expected)
        return True
    if isinstance(node, Group) and len(getattr(expected, "fields", ())) == len(node.children):
        return node.names in ((), expected.names) and all(map(_matches, node.children, expected.fields))  # type: ignore[union-attr]
    return bool(types.strong(_declared(node)) == types.strong(expected))
