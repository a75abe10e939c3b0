"""Per-event quantities of an Awkward Array, straight from its offsets and content."""

import math

import awkward as ak
import numpy as np

import cuda.parallel as par


def four_momentum(particle):
    pt, eta, phi = particle
    return pt * math.cosh(eta), pt * math.cos(phi), pt * math.sin(phi), pt * math.sinh(eta)


def mass(p):
    return math.sqrt(max(p[0] ** 2 - p[1] ** 2 - p[2] ** 2 - p[3] ** 2, 0))


def main(xp):
    rng = np.random.default_rng(0)
    counts = rng.poisson(5, 10_000)
    columns = {name: rng.random(counts.sum()) for name in ("pt", "eta", "phi")}
    events = ak.unflatten(ak.zip(columns), counts)
    layout = ak.to_backend(events, "cpu" if xp is np else "cuda").layout
    offsets, (pt, eta, phi) = layout.offsets.data, (layout.content[name].data for name in columns)

    masses = par.reduce((pt, eta, phi), np.add, offsets=offsets, map=four_momentum, finish=mass)
    leading = par.argmax(pt, offsets=offsets)

    energy, *momentum = (
        ak.sum(events.pt * part, axis=1)
        for part in (np.cosh(events.eta), np.cos(events.phi), np.sin(events.phi), np.sinh(events.eta))
    )
    assert xp.allclose(masses**2, (energy**2 - sum(p**2 for p in momentum)).to_numpy())
    assert leading.tolist() == ak.fill_none(ak.argmax(events.pt, axis=1), -1).tolist()
    print(masses[:3], leading[:3])


if __name__ == "__main__":
    main(np)
