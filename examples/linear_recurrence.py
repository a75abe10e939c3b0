"""h[t] = a[t] * h[t - 1] + b[t] as a differentiable PyTorch operator. Its backward is the same scan, reversed."""

import numpy as np
import torch

import cuda.parallel as par
from cuda.parallel.torch import custom_op


def then(f, g):
    return f[0] * g[0], f[1] * g[0] + g[1]


def previous(x, reverse):
    """Each item's predecessor in the direction of the scan, and zero for the first."""
    return torch.nn.functional.pad(x, (-1, 1) if reverse else (1, -1))


def backward(grad, h, a, b, reverse):
    # h[t] reaches the loss directly, and through h[t + 1] with the weight a[t + 1].
    grad_b = recurrence(previous(a, not reverse), grad, not reverse)
    return grad_b * previous(h, reverse), grad_b, None


@custom_op("examples::recurrence", backward=backward)
def recurrence(a: torch.Tensor, b: torch.Tensor, reverse: bool = False) -> torch.Tensor:
    return par.inclusive_scan((a, b), then, reverse=reverse, axis=-1, finish=lambda f: f[1])


def main(xp):
    torch.manual_seed(0)
    device = "cpu" if xp is np else "cuda"
    a, b = (torch.rand(2, 9, dtype=torch.float64, device=device, requires_grad=True) for _ in range(2))
    h, expected = recurrence(a, b), 0
    for t in range(9):
        expected = a[:, t] * expected + b[:, t]
        torch.testing.assert_close(h[:, t], expected)
    assert torch.autograd.gradcheck(recurrence, (a, b))
    print(h[0, :3], torch.autograd.grad(h.sum(), a)[0][0, :3])


if __name__ == "__main__":
    main(np)
