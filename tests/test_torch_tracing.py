"""What PyTorch records or traces: a call is right, or refused. Each is tried after warm calls."""

import sys

import numpy as np
import pytest

import cuda.parallel as par

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


def running(x):
    return par.inclusive_scan(x, np.add)


@pytest.fixture
def x(on):
    x = torch.arange(1.0, 5.0, device="cuda" if on.name == "gpu" else "cpu")
    for _ in range(40):
        running(x)
    return x


def run_plan(x, out):
    plan = par.transform_into(x, out, abs)
    for _ in range(3):
        version = out._version
        temp = x.new_empty(plan(None, x, out), dtype=torch.uint8)
        assert out._version == version
        plan(temp, x, out)
        assert out._version > version and temp._version > 0
        version = out._version
        with pytest.raises(ValueError, match="overlaps"):
            plan(temp, out[:-1], out[1:])
        assert out._version == version


@pytest.mark.parametrize(
    "write",
    [
        lambda x, out: par.transform(abs, x, out=out),
        lambda x, out: par.sort(x[::2], out=out[::2]),
        lambda x, out: par.reduce(x, np.add, out=par.TransformOutputIterator(out[:1], abs)),
        lambda x, out: par.top_k(x, 4, out=(out, par.DiscardIterator())),
        run_plan,
    ],
)
def test_autograd_sees_a_write(x, write):
    w, b = torch.ones_like(x, requires_grad=True), torch.ones_like(x)
    for _ in range(3):
        y = (w * b).sum()
        write(x, b)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            y.backward()
    with torch.inference_mode():
        assert par.transform(abs, -x, out=torch.empty_like(x)).tolist() == [1, 2, 3, 4]


def test_tracers_are_refused(x):
    from torch.fx.experimental.proxy_tensor import make_fx

    for trace in (
        lambda: torch.jit.trace(running, x),
        lambda: make_fx(running)(x),
        lambda: make_fx(running, pre_dispatch=True)(x),
        lambda: make_fx(running, tracing_mode="fake")(x),
        lambda: torch.func.jvp(running, (x,), (x,)),
        lambda: torch.func.functionalize(running)(x),
        lambda: torch.func.functionalize(lambda x: running(x[1:]))(x),
        lambda: torch.vmap(running)(x.view(2, 2)),
    ):
        with pytest.raises(TypeError, match=r"custom_op|tangent"):
            trace()


def test_an_operator_can_be_traced(x):
    from torch.fx.experimental.proxy_tensor import make_fx

    from cuda.parallel.torch import custom_op

    @custom_op(f"tracing::on_{x.device.type}")
    def op(x: torch.Tensor) -> torch.Tensor:
        return running(x)

    for traced in (make_fx(lambda x: op(x))(x), torch.jit.trace(lambda x: op(x), x)):
        assert traced(2 * x).tolist() == [2, 6, 12, 20]


def test_a_tangent_is_refused(x):
    with torch.autograd.forward_ad.dual_level():
        assert running(x).tolist() == [1, 3, 6, 10]
        with pytest.raises(TypeError, match="has a tangent"):
            running(torch.autograd.forward_ad.make_dual(x, x))


def test_modes_that_record_nothing_leave_real_tensors_real(x):
    from torch._subclasses import FakeTensorMode
    from torch.utils.flop_counter import FlopCounterMode

    for mode in (FakeTensorMode(allow_non_fake_inputs=True), FlopCounterMode(display=False)):
        with mode:
            result = running(x)
        assert result.tolist() == [1, 3, 6, 10]
    assert torch.func.functionalize(lambda y: y + running(x))(x).tolist() == [2, 5, 9, 14]
    with FakeTensorMode(), pytest.raises(TypeError, match="FakeTensor"):
        running(torch.ones(4, device=x.device))


def test_a_tensor_without_memory_is_refused(x):
    whole = torch.cat([x, x])
    views = whole[:4], whole[4:]
    whole.untyped_storage().resize_(0)
    for view in views:
        with pytest.raises(TypeError, match="has no memory"):
            running(view)


def test_torch_compile_runs_a_call_outside_its_graph(x):
    compiled = torch.compile(lambda x: running(x * 2) + par.reduce(x, lambda a, b: a * b), backend="aot_eager")
    for scale in (1, 2, 1):
        assert compiled(x * scale).tolist() == [total * scale + 24 * scale**4 for total in (2, 6, 12, 20)]

    def others(x):
        out = torch.empty_like(x)
        plan = par.transform_into(x, out, abs)
        plan(x.new_empty(1), -x, out, len(par.ReverseIterator(x)))
        return out + running(par.ReverseIterator(x)) + par.histogram(x, [0, 2, 3, 4, 5])

    assert torch.compile(others, backend="eager", dynamic=True)(x).tolist() == [6, 10, 13, 15]
    torch.compiler.reset()
    with pytest.raises(torch._dynamo.exc.Unsupported):
        torch.compile(running, backend="aot_eager", fullgraph=True)(x)


def test_every_algorithm_runs_under_torch_compile(x):
    def everything(x):
        keys = (x > 2).int()
        return [
            par.argmax(x),
            par.transform(abs, par.TransformIterator(x, lambda v: v - 3)),
            par.exclusive_scan(x, max, 0),
            par.select(x, lambda v: v > 1),
            *par.partition(x, lambda v: v > 1),
            *par.reduce_by_key(keys, x, max),
            par.scan_by_key(keys, x, max),
            *par.unique_by_key(keys, x),
            *par.run_length_encode(keys),
            par.sort(-x),
            par.argsort(-x),
            *par.sort_by_key(-keys, x),
            *par.top_k(x, 2),
            par.histogram(x, 2, (0, 5)),
            par.histogram(x, 2),
            *par.unique(keys, return_counts=True),
            par.searchsorted(x, x),
            par.reduce(x, np.add, labels=keys),
            par.isin(keys, [1]),
            *par.join(keys, keys),
            par.quantile(x, [0.2, 0.5]),
            par.histogram((x, x), 2, weights=x),
        ]

    torch.compiler.reset()
    compiled = torch.compile(everything, backend="eager")
    for items in (x, x + 1):
        assert [part.tolist() for part in compiled(items)] == [part.tolist() for part in everything(items)]


def test_torch_compile_stays_out_of_a_first_call_on_an_iterator(python):
    program = """
        import torch
        compiled = torch.compile(lambda x: par.reduce(par.ReverseIterator(x * 2), max) + 1, backend="eager")
        print(compiled(torch.arange(4)).item(), len(torch._dynamo.utils.guard_failures))
    """
    assert python(program).stdout.split() == ["7", "0"]


def test_looking_for_torch_compile_drops_no_reference(x):
    torch.compiler.reset()  # which imports it
    before = sys.getrefcount(None)
    for _ in range(2000):
        running(x)
    assert sys.getrefcount(None) > before - 1000
