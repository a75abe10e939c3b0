"""What a function's bytecode says: a digest of it, and the outside names that it reads."""

import dis
import hashlib
import marshal
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import Any

# The attributes read from a name, and from those in turn. BARE is present if the object itself is used too.
Paths = dict[str, Any]
BARE = ""


class Code:
    """Compared by identity, which is cheap. Its repr is the digest, so equal code shares compiled kernels."""

    def __init__(self, code: CodeType, signatures: tuple[Any, ...] = (), local_types: tuple[Any, ...] = ()) -> None:
        self.code, self.signatures, self.local_types = code, signatures, local_types  # as declared to Numba
        self.digest = hashlib.sha256(ascii((_meaning(code), signatures, local_types)).encode()).hexdigest()
        roots: dict[tuple[bool, str], Paths] = {}
        _find_paths(code, roots)
        self.globals = [(name, paths) for (is_global, name), paths in roots.items() if is_global]
        self.locals = {name: paths for (is_global, name), paths in roots.items() if not is_global}
        self.cells = [(name, self.locals.get(name, {})) for name in code.co_freevars]
        self.captures = tuple(name for name, _ in self.globals + self.cells)

    def __repr__(self) -> str:
        return self.digest

    def __reduce__(self) -> Any:
        return _from_marshal, (marshal.dumps(self.code), self.signatures, self.local_types)


def _from_marshal(data: bytes, *declarations: Any) -> Code:
    return Code(marshal.loads(data), *declarations)


@lru_cache(256)
def declared(code: Code, signatures: tuple[Any, ...], local_types: tuple[Any, ...]) -> Code:
    return Code(code.code, signatures, local_types) if signatures or local_types else code


def _meaning(constant: Any) -> Any:
    """All of a code object but its name and its place in a file."""
    if isinstance(constant, frozenset):
        return sorted(map(repr, constant))
    if not isinstance(constant, CodeType):
        return constant
    parts = "code names varnames freevars cellvars argcount posonlyargcount kwonlyargcount flags exceptiontable"
    return [getattr(constant, "co_" + part) for part in parts.split()], [*map(_meaning, constant.co_consts)]


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from (step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _find_paths(code: CodeType, roots: dict[tuple[bool, str], Paths]) -> None:
    paths: Paths | None = None
    for step in _instructions(code):
        if paths is not None:
            if step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
                paths = paths.setdefault(step.argval, {})
                continue
            paths[BARE], paths = {}, None
        if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF") or "LOAD_FAST" in step.opname:
            name = step.argval[-1] if isinstance(step.argval, tuple) else step.argval
            paths = roots.setdefault((step.opname == "LOAD_GLOBAL", name), {})


# By id, since hashing a code object is slow. An entry keeps its code alive, so the id cannot be reused.
known: dict[int, Code] = {}


def analyse(code: CodeType) -> Code:
    if id(code) in known:
        return known[id(code)]
    if len(known) >= 4096:
        known.clear()
    return known.setdefault(id(code), Code(code))
