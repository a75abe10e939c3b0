"""The LTO-IR of raw operators."""

from ... import _bindings
from ..._core import types
from ..._core.errors import CompileError, CudaError
from ..._ir.raw import RawCode

# Converts to a pointer to void, or to a type that fits what the algorithm passes.
_CHECK = """
template <class T> constexpr char cccl_kind = 'V';
template <class T> requires(!__is_class(T) && requires(T x) { x % 2; })
constexpr char cccl_kind<T> = T(-1) < T(0) ? 'i' : 'u';
template <> constexpr char cccl_kind<float> = 'f';
template <> constexpr char cccl_kind<double> = 'f';
template <int Size, char Kind>
struct cccl_pointer {
  template <class T> static constexpr bool fits(T*) {
    if (cccl_kind<T> == 'V' || Kind == 'V') return Kind == 'V' ? Size % sizeof(T) == 0 : sizeof(T) == Size;
    return sizeof(T) == Size && (cccl_kind<T> == Kind || Kind == 'b');
  }
  static constexpr bool fits(const void*) { return true; }
  static constexpr bool fits(void*) { return true; }
  template <class T> requires(fits(static_cast<T*>(nullptr))) operator T*() const;
  operator void*() const;
};
"""


def _compile(source: str, about: str) -> bytes:
    ir = _bindings.Bytes()
    flags = _bindings.null_terminated(_bindings.get_paths())
    try:
        _bindings.check(_bindings.get_bindings().cccl_compile(source.encode(), flags, ir))
    except CudaError as error:
        raise CompileError(f"{about}:\n{error}") from None
    return ir.copy()


def ltoir(code: RawCode, passed: list[types.Type]) -> bytes:
    """Source is also compiled with a call, so that a function of other types is an error and not a wrong result."""
    if isinstance(code.text, bytes):
        return code.text
    source = f'#line 1 "{code.name}"\n{code.text}\n'
    ir = _compile(source, f"the source of {code.name} does not compile")
    pointers = ", ".join(f"cccl_pointer<{type_.size}, '{type_.kind.replace('c', 'V')}'>()" for type_ in passed)
    call = f"constexpr decltype({code.name}({pointers}))* cccl_is_void = (void*)0;\n"
    call += f'extern "C" __device__ decltype({code.name}) {code.name};'
    wanted = f"returns void and takes pointers to ({', '.join(map(str, passed))}), the last for its result"
    expected = f'the source has no extern "C" device function {code.name} that {wanted}'
    _compile(source + _CHECK + call, expected)
    return ir
