"""The type that a function returns. The answer is cached on disk, so that a known call never loads Numba."""

from functools import lru_cache

from . import _cache, _gpu
from . import _types as types
from ._types import Type


@lru_cache(4096)
def returned(function: Type, arguments: tuple[Type, ...], on_gpu: bool) -> Type:
    def infer() -> _cache.Entry:
        if on_gpu:
            _gpu.start_warp_ir()
        target = _gpu.compiler() if on_gpu else _cpu_compiler()
        result = target.returned(function, arguments)
        types.check_value(result, "the function's result")
        return types.to_json(result), b""

    with _cache.building:
        return types.from_json(_cache.cached(("returned", function, arguments), infer)[0])


def _cpu_compiler() -> "_gpu.Compiler":
    from ._compiler import cpu

    return cpu.target(False, False)
