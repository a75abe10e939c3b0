"""Operators written in CUDA C++."""

import re
from typing import Any, NoReturn

import numpy as np

from ._arguments.describe import describe
from ._arguments.values import Values
from ._ir import Description, stored_type
from ._ir.raw import RawCode, raw


class RawOperator:
    """An `extern "C" __device__` function, given as CUDA C++ `source` or as `ltoir`, for any function of a GPU call.

    It returns void, and takes a pointer to `state` if there is one, then to each argument, and last to its result.
    `state` is bytes, a number, a record, a GPU array (passed as its address), or a tuple of those; it is read at each
    call. The result's type is `dtype`; without that it is bool for a predicate or a comparison, the output's type for
    `transform`, and else the type of the first argument.

    >>> source = 'extern "C" __device__ void add(const float* a, const float* b, float* sum) { *sum = *a + *b; }'
    >>> par.reduce_into(np.empty(0, np.float32), np.empty(0, np.float32), par.RawOperator("add", source=source))
    <plan reduce(d_in: float32, d_out: float32)>
    """

    def __init__(
        self, name: str, *, source: str | None = None, ltoir: bytes | None = None, state: Any = None, dtype: Any = None
    ) -> None:
        if not (isinstance(name, str) and re.fullmatch(r"(?!cccl_)[A-Za-z_]\w*", name, re.ASCII)):
            raise ValueError(f"name is {name!r}: expected the name of a C function that does not begin with cccl_")
        if isinstance(source, str) and ltoir is None and "\0" not in source:
            text: str | bytes = source
        elif isinstance(ltoir, bytes | bytearray | memoryview) and source is None and len(ltoir):
            text = bytes(ltoir)
        else:
            raise TypeError("a RawOperator needs either source=, as text, or ltoir=, as bytes")
        self._code = RawCode(name, text, None if dtype is None else stored_type("dtype", dtype))
        self.state = state

    def _describe(self, values: Values) -> Description:
        state = self.state
        if isinstance(state, bytes | bytearray) and state:
            state = np.frombuffer(bytes(state), [("bytes", np.uint8, len(state))])[0]
        return (raw, self._code) if state is None else (raw, self._code, describe(state, values))

    def __call__(self, *arguments: Any) -> NoReturn:
        raise TypeError(f"{self!r} runs only inside an algorithm, on a GPU")

    def __repr__(self) -> str:
        return f"RawOperator({self._code.name!r})"
