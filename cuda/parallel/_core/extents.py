"""Lengths that remember what was done with them, so that a call is checked once and then serves any length.

A set-up gets an `Extent` where it expects an int. Its arithmetic becomes lines of a function, and each comparison a
guard there. For other lengths that function gives the set-up's numbers, or None if it would have decided otherwise.
Whatever needs a real int, such as `range` or a hash, pins the length with a guard: that costs speed, and nothing else.
"""

from __future__ import annotations

import builtins
import operator
import re
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import lru_cache
from types import CodeType
from typing import Any, TypeVar

T = TypeVar("T")


class Traced:
    """Any value that follows from the lengths."""

    def __init__(self, trace: Trace, name: str, value: Any, least: int | None = None) -> None:
        self.trace, self.name, self.value, self.least = trace, name, value, least

    def __repr__(self) -> str:
        return repr(self.value)


def _arithmetic(symbol: str, function: Callable[[int, int], int], neutral: int | None) -> tuple[Any, Any]:
    def forward(a: Any, b: Any) -> Any:
        if type(b) is int and (b == neutral or (b, symbol) == (0, "*")):
            return a if b == neutral else 0
        trace = a.trace if isinstance(a, Extent) else b.trace
        lows: list[Any] = [x.least if isinstance(x, Extent) else x for x in (a, b)]
        is_rising = symbol in "+*" or (symbol == "-" and type(b) is int)
        least = function(*lows) if is_rising and None not in lows and min(lows) >= 0 else None
        operands = [trace.source(a), trace.source(b)]
        source = f" {symbol} ".join(sorted(operands) if symbol in "+*" else operands)
        return trace.derive(source, function(value_of(a), value_of(b)), least)

    return forward, forward if symbol in "+*" else lambda b, a: forward(a, b)


def _comparison(symbol: str, function: Callable[[Any, Any], bool]) -> Any:
    def compare(a: Extent, b: Any) -> Any:
        if not isinstance(b, int | Extent):
            return NotImplemented
        outcome = function(a.value, value_of(b))
        is_below = type(b) is int and a.least is not None and b < a.least + (symbol in ("<", ">="))
        if a is not b and not is_below:
            a.trace.guard(f"{a.name} {symbol} {a.trace.source(b)}", outcome)
        return outcome

    return compare


class Extent(Traced):
    __add__, __radd__ = _arithmetic("+", operator.add, 0)
    __sub__, __rsub__ = _arithmetic("-", operator.sub, 0)
    __mul__, __rmul__ = _arithmetic("*", operator.mul, 1)
    __floordiv__, __rfloordiv__ = _arithmetic("//", operator.floordiv, 1)
    __mod__, __rmod__ = _arithmetic("%", operator.mod, None)
    __eq__, __ne__ = _comparison("==", operator.eq), _comparison("!=", operator.ne)
    __lt__, __le__ = _comparison("<", operator.lt), _comparison("<=", operator.le)
    __gt__, __ge__ = _comparison(">", operator.gt), _comparison(">=", operator.ge)

    def __neg__(self) -> Any:
        return self * -1

    def __abs__(self) -> Any:
        return self if self >= 0 else -self

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __index__(self) -> int:
        self.trace.guard(f"{self.name} == {self.value}", True)
        return int(self.value)

    def __hash__(self) -> int:
        return hash(self.__index__())


def value_of(traced: Any) -> Any:
    """This call's own value, with no guard."""
    return traced.value if isinstance(traced, Traced) else traced


def apply(function: Callable[..., T], *arguments: Any) -> T:
    """Calls a pure function on the plain values, here and again for other lengths."""
    result = function(*map(value_of, arguments))
    trace = next((argument.trace for argument in arguments if isinstance(argument, Traced)), None)
    if trace is None:
        return result
    derived: T = trace.derive(f"{trace.source(function)}({', '.join(map(trace.source, arguments))})", result)
    return derived


class Trace:
    """The source that it writes holds only numbers and its own names."""

    def __init__(self, lengths: tuple[Any, ...]) -> None:
        self._lines: dict[str, str | None] = {}  # each with the name that it defines, if it may be left out
        self._derived: dict[str, Traced] = {}
        self._constants: dict[str, Any] = {}
        self.lengths = self._given("lengths", lengths)

    def _given(self, name: str, value: Any) -> Any:
        """0 and 1 are special to most set-ups, so they are pinned. That spares the others many guards."""
        if isinstance(value, tuple):
            names = [f"{name}_{i}" for i in range(len(value))]
            self._lines[f"[{', '.join(names)}] = {name}"] = None
            return tuple(map(self._given, names, value))
        if value in (None, 0, 1):
            self.guard(f"{name} {'is' if value is None else '=='} {value}", True)
            return value
        self.guard(f"{name} > 1" if value > 1 else f"{name} < 0", True)
        return Extent(self, name, value, 2 if value > 1 else None)

    def guard(self, test: str, outcome: bool) -> None:
        self._lines[f"if {'not ' * outcome}{test}: return"] = None

    def derive(self, source: str, value: Any, least: int | None = None) -> Any:
        if source not in self._derived:
            name = f"t{len(self._derived)}"
            self._derived[source] = (Extent if type(value) is int else Traced)(self, name, value, least)
            self._lines[f"{name} = {source}"] = name
        return self._derived[source]

    def source(self, value: Any) -> str:
        if isinstance(value, Traced):
            return value.name
        if type(value) is int:
            return f"({value})"
        if is_dataclass(value) and _is_traced(parts := tuple(getattr(value, field.name) for field in fields(value))):
            return self.source(type(value)) + self.source(parts)
        if isinstance(value, tuple) and _is_traced(value):
            items = "(" + "".join(f"{self.source(item)}, " for item in value) + ")"
            return (
                items if type(value) is tuple else f"{self.source(tuple.__new__)}({self.source(type(value))}, {items})"
            )
        self._constants[name := f"c{len(self._constants)}"] = value
        return name

    def function(self, result: T) -> Callable[[tuple[Any, ...]], T | None]:
        """Gives `result` for any lengths. Those of another structure, or too large to pack, make it raise."""
        lines = [f"return {self.source(result)}"]
        used = set(re.findall(r"t\d+", lines[0]))
        for line, name in reversed(self._lines.items()):
            if name is None or name in used:
                lines.append(line)
                used.update(re.findall(r"t\d+", line))
        scope: dict[str, Any] = self._constants | {"__builtins__": builtins, "__name__": __name__}
        exec(compiled("\n ".join(["def fit(lengths):", *reversed(lines)])), scope)
        fit: Callable[[tuple[Any, ...]], T | None] = scope["fit"]
        return fit


def _is_traced(value: Any) -> bool:
    return isinstance(value, Traced) or (isinstance(value, tuple) and any(map(_is_traced, value)))


@lru_cache(256)
def compiled(source: str) -> CodeType:
    return compile(source, "<cuda.parallel>", "exec")
