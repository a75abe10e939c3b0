"""The one vocabulary of all algorithms: a parameter's name says how it is read."""

from typing import Any

from .._core import types
from .._ir import Description, Group, Node, Scope
from .._ir.raw import expect_result
from .._ir.storage import CapturedArray

# Each list is in the order of reading, so that the first array is the one that users would call so.
INPUTS = ("keys", "ordered", "x", "xs", "left", "right", "values")
SEQUENCES = (*INPUTS, "edges", "out", "count", "offsets", "labels", "where", "weights", "q")
TESTS = ("pred", "preds", "less", "equal")
FUNCTIONS = ("f", "op", "map", "finish", "key", *TESTS)
NODES = (*SEQUENCES, *FUNCTIONS, "init")
LENGTHS = ("num_items", "num_segments", "k", "window")  # a new one costs no new checks. Any other name is an option


class Arguments:
    """What a set-up is given: nodes and lengths, never values. Those that its algorithm lacks are None."""

    x: Node
    xs: Node
    keys: Node
    ordered: Node
    left: Node
    right: Node
    values: Node
    edges: Node | None
    out: Node | None
    count: Node | None  # where a plan says how long its results are
    offsets: Node | None
    labels: Node | None
    where: Node | None
    weights: Node | None
    q: Node | None
    init: Node | None
    f: Node
    op: Node
    pred: Node
    preds: Node
    map: Node | None
    finish: Node | None
    key: Node | None
    less: Node | None
    equal: Node | None
    num_items: int | None
    num_segments: int | None

    def __init__(self, **given: Any) -> None:
        vars(self).update(given)

    def replacing(self, **changes: Any) -> "Arguments":
        return Arguments(**vars(self) | changes)

    def outputs(self, parts: int) -> tuple[Node | None, ...]:
        if self.out is None:
            return (None,) * parts
        if not isinstance(self.out, Group) or len(self.out.children) != parts:
            raise TypeError(f"{self.out.name} must be a tuple of {parts} outputs")
        return self.out.children

    def __getattr__(self, option: str) -> Any:
        return None


def build_node(scope: Scope, name: str, description: Description | None, label: str) -> Node | None:
    if description is None:
        if name in (*INPUTS, "f", "op", "pred"):
            raise TypeError(
                f"{label} must be {'an array or an iterator' if name in INPUTS else 'a function'}, not None"
            )
        return None
    node = scope.build(description, label)
    for test in (node.children if name == "preds" else (node,)) if name in TESTS else ():
        expect_result(test, types.BOOL)
    for part in node.tree() if node.has_effects else ():
        if isinstance(part, CapturedArray):
            part.may_change = not part.read_only
    return node
