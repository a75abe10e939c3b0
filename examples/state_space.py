"""The recurrence h = a*h + b*x of a state-space model on PyTorch tensors. Inputs broadcast, and only h is stored."""

import numpy as np
import torch

import cuda.parallel as par


def then(f, g):
    return f[0] * g[0], f[1] * g[0] + g[1]


def states(a, b, x, h0):
    """a and b are (channels, 1), x is (batch, channels, time), and h0 is (batch, channels)."""
    return par.inclusive_scan(
        (a, b, x), then, (1, h0), axis=-1, map=lambda t: (t[0], t[1] * t[2]), finish=lambda f: f[1]
    )


def main(xp):
    torch.manual_seed(0)
    a, b, x, h = (
        torch.rand(shape, device="cpu" if xp is np else "cuda") for shape in [(8, 1), (8, 1), (4, 8, 300), (4, 8)]
    )
    result = states(a, b, x, h)
    for t in range(300):
        h = a[:, 0] * h + b[:, 0] * x[..., t]
        torch.testing.assert_close(result[..., t], h, rtol=1e-4, atol=1e-4)
    print(result[0, 0, :3])


if __name__ == "__main__":
    main(np)
