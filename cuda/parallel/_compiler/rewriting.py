"""Changes to Numba's IR of a function, made before its types are inferred."""

import builtins
from typing import Any, NamedTuple

from numba.core import analysis, errors, ir, ir_utils
from numba.core import types as nb

from .._core.types import Unusable
from .._ir import Value, staged
from . import objects
from .emitter import LlvmEmitter
from .integers import PYTHON_INT
from .numba_types import Huge

CAPTURED = "$captured"


class Captured(NamedTuple):
    """Stands in a function's globals or cells for a field of its extra argument."""

    field: int


def is_users(function: Any) -> bool:
    return bool(function.arg_names[-1:] == (CAPTURED,))


@staged
def _loop_variable(g: LlvmEmitter, item: Value, iterator: Value) -> Value:
    """In Python a range yields Python's integers, which are weak."""
    is_range = isinstance(iterator.type, nb.RangeIteratorType) and item.type == nb.int64
    return g.cast(item, PYTHON_INT) if is_range else item


@staged
def _check_unpacked(g: LlvmEmitter, value: Value) -> None:
    objects.check_sequence(value.type)


@staged
def _check_bound(g: LlvmEmitter, is_bound: Value, name: Value) -> None:
    g.check(is_bound, UnboundLocalError, f"the operator reads `{name.type.literal_value}` before it is assigned")


class _Body:
    """The new statements of a block."""

    def __init__(self, block: Any) -> None:
        self.statements: list[Any] = []
        self.scope, self.loc = block.scope, block.loc

    def assign(self, value: Any, target: Any = None) -> Any:
        self.statements.append(ir.Assign(value, target := target or self.scope.make_temp(self.loc), self.loc))
        return target

    def call(self, function: Any, *arguments: Any) -> Any:
        callee = self.assign(ir.Global(function.__name__, function, self.loc))
        return ir.Expr.call(callee, [*arguments], (), self.loc)


def _maybe_unbound(function: Any) -> list[str]:
    """The variables that some path reads before it assigns them."""
    uses, unbound = analysis.compute_use_defs(function.blocks), []
    for name in sorted({name for names in uses.usemap.values() for name in names if not name.startswith("$")}):
        reached = [min(function.blocks)]
        for label in reached:
            if name not in uses.defmap[label]:
                reached += {*function.blocks[label].terminator.get_targets()} - {*reached}
        unbound += [name] * any(name in uses.usemap[label] for label in reached)
    return unbound


def _check_variables(function: Any) -> None:
    """Numba would read such a variable as zero, so each gets a flag that says whether it is bound."""
    entry = function.blocks[min(function.blocks)]
    flags = {name: entry.scope.define(f"$bound_{name}", entry.loc) for name in _maybe_unbound(function)}
    for block in function.blocks.values() if flags else ():
        body = _Body(block)
        for flag in flags.values() if block is entry else ():
            body.assign(ir.Const(False, entry.loc), flag)
        for statement in block.body:
            body.loc, target = statement.loc, getattr(statement, "target", None)
            for variable in statement.list_vars():
                if variable is not target and variable.name in flags:
                    name = body.assign(ir.Const(variable.unversioned_name, body.loc))
                    body.assign(body.call(_check_bound, flags[variable.name], name))
            if isinstance(statement, ir.Assign) and statement.target.name in flags:
                body.assign(ir.Const(True, body.loc), flags[statement.target.name])
            body.statements.append(statement)
        block.body = body.statements


def rewrite(function: Any, is_closure: bool) -> None:
    """Reads captured values from the extra argument, weakens loop counters, and reduces each `raise` to its text."""
    entry = function.blocks[min(function.blocks)]
    for block in function.blocks.values():
        if isinstance(block.terminator, ir.Raise):
            block.body = [_static_raise(function, block.terminator)]
    if is_closure:
        _check_variables(function)
    captured = entry.scope.define(CAPTURED, entry.loc)
    for block in function.blocks.values():
        body = _Body(block)
        for statement in block.body:
            body.loc = statement.loc
            value: Any = statement.value if isinstance(statement, ir.Assign) else None
            operation = value.op if isinstance(value, ir.Expr) else None
            if isinstance(value, ir.Global | ir.FreeVar) and isinstance(value.value, Unusable):
                raise errors.TypingError(value.value.replace("the captured ", ""), loc=body.loc)
            if isinstance(value, ir.Global | ir.FreeVar) and isinstance(value.value, Captured):
                statement.value = ir.Expr.static_getitem(captured, value.value.field, None, body.loc)
            elif isinstance(value, ir.Const) and type(value.value) is int and not -(2**63) <= value.value < 2**64:
                statement.value = ir.Global("huge", Huge(value.value), body.loc)  # Numba would refuse it as a constant
            elif operation == "pair_first":
                iterator = function.get_definition(value.value).value
                statement.value = body.call(_loop_variable, body.assign(value), iterator)
            elif is_closure and (operation == "exhaust_iter" or (operation == "call" and value.vararg)):
                body.assign(body.call(_check_unpacked, value.vararg if operation == "call" else value.value))
            body.statements.append(statement)
        block.body = body.statements
    if is_closure:
        entry.prepend(ir.Assign(ir.Arg(CAPTURED, function.arg_count, entry.loc), captured, entry.loc))
        function.arg_count += 1
        function.arg_names = (*function.arg_names, CAPTURED)
    function._definitions = ir_utils.build_definitions(function.blocks)


def _static_raise(function: Any, statement: Any) -> Any:
    """Text that is only known at run time is dropped, since a GPU cannot build it."""

    def constant(variable: Any) -> Any:
        return getattr(ir_utils.guard(ir_utils.get_definition, function, variable), "value", None)

    raised = statement.exception and ir_utils.guard(ir_utils.get_definition, function, statement.exception)
    is_call = isinstance(raised, ir.Expr) and raised.op == "call"
    cls = constant(raised.func) if is_call else getattr(raised, "value", None)
    text = [constant(argument) for argument in raised.args] if is_call else []
    cls = cls if isinstance(cls, type) and issubclass(cls, BaseException) else builtins.RuntimeError
    return ir.StaticRaise(cls, tuple(part for part in text if isinstance(part, str)), statement.loc)
