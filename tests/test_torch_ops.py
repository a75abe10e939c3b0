"""cuda.parallel.torch: operators under autograd, torch.compile and CUDA graphs."""

import doctest
import runpy
from pathlib import Path

import numpy as np
import pytest

import cuda.parallel as par

torch = pytest.importorskip("torch")
from cuda.parallel.torch import custom_op  # noqa: E402


@pytest.fixture
def device(on):
    if on.name == "gpu" and not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    return "cuda" if on.name == "gpu" else "cpu"


@pytest.fixture
def recurrence():
    return runpy.run_path(str(Path(__file__).parents[1] / "examples/linear_recurrence.py"))["recurrence"]


def pair(device, length=7, requires_grad=True):
    torch.manual_seed(length)
    return tuple(torch.rand(2, length, dtype=torch.float64, device=device, requires_grad=requires_grad) for _ in "ab")


def loop(a, b):
    states = [torch.zeros_like(b[:, 0])]
    for t in range(a.shape[1]):
        states.append(a[:, t] * states[-1] + b[:, t])
    return torch.stack(states[1:], 1)


def test_docstring():
    test = doctest.DocTestParser().get_doctest(custom_op.__doc__, {"np": np, "par": par}, "custom_op", None, 0)
    result = doctest.DocTestRunner().run(test)
    assert result.attempted and not result.failed


@pytest.mark.parametrize("reverse", [False, True])
def test_opcheck_and_gradients(device, recurrence, reverse):
    arguments = (*pair(device), reverse)
    assert set(torch.library.opcheck(recurrence, arguments).values()) == {"SUCCESS"}
    assert torch.autograd.gradcheck(recurrence, arguments)
    assert torch.autograd.gradgradcheck(recurrence, arguments)


def test_compiles_to_one_graph(device, recurrence):
    compiled = torch.compile(lambda a, b: recurrence(a.sin(), b).square().sum(), fullgraph=True, backend="aot_eager")
    for length in (7, 12, 33):
        a, b = pair(device, length)
        loss, expected = compiled(a, b), loop(a.sin(), b).square().sum()
        torch.testing.assert_close(loss, expected)
        torch.testing.assert_close(torch.autograd.grad(loss, (a, b)), torch.autograd.grad(expected, (a, b)))


def test_cuda_graph(gpu, recurrence):
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    a, b = pair("cuda", 300, requires_grad=False)
    recurrence(a, b)  # compiles
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        h = recurrence(a, b)
    for _ in range(3):
        b.uniform_()
        graph.replay()
        torch.testing.assert_close(h, loop(a, b))


def test_own_fake_several_results_and_keywords(device):
    def backward(grads, results, x, *, scale):
        return scale * grads[0][:, None] + 2 * x * grads[1][:, None]

    @custom_op("tests::moments", backward=backward, fake=lambda x, scale: tuple(x.new_empty(x.shape[0]) for _ in "ab"))
    def moments(x: torch.Tensor, *, scale: float) -> tuple[torch.Tensor, torch.Tensor]:
        return par.reduce(x, np.add, axis=1, map=lambda v: (scale * v, v * v))

    x, _ = pair(device)
    torch.testing.assert_close(moments(x, scale=3.0), (3 * x.sum(1), x.square().sum(1)))
    assert set(torch.library.opcheck(moments, (x,), {"scale": 3.0}).values()) == {"SUCCESS"}
    assert torch.autograd.gradcheck(lambda x: moments(x, scale=3.0), (x,))


def test_default_fake_and_no_backward(device):
    @custom_op("tests::both_ways")
    def both_ways(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return par.transform(lambda v: (v + 1, v - 1), x)

    x, _ = pair(device)
    assert set(torch.library.opcheck(both_ways, (x.detach().T,)).values()) == {"SUCCESS"}
    assert [part.shape for part in both_ways(x.to("meta"))] == [x.shape] * 2
    with pytest.raises(RuntimeError, match="no autograd formula"):
        both_ways(x)[0].sum().backward()


def test_mistakes():
    @custom_op("tests::total")
    def total(x: torch.Tensor) -> torch.Tensor:
        return par.reduce(x, np.add)

    with pytest.raises(ValueError, match=r"tests::total returned \(\(\), .* fake="):
        total(torch.ones(3))
    with pytest.raises(TypeError, match="namespace::name"):
        custom_op(loop)
    with pytest.raises(TypeError, match="backward is 1"):
        custom_op("tests::other", backward=1)
    with pytest.raises(ValueError, match="type annotation"):
        custom_op("tests::other")(loop)
    with pytest.raises(TypeError, match=r"needs a gradient.*cuda\.parallel\.torch\.custom_op"):
        par.reduce(torch.ones(3, requires_grad=True), np.add)


def test_traced_tensors_are_refused():
    with torch._subclasses.FakeTensorMode(), pytest.raises(TypeError, match=r"traced.*custom_op"):
        par.reduce(torch.ones(3), np.add)
