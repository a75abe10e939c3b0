"""The ten group-by questions of the H2O benchmark, on integer keys, checked against pandas."""

import math
from types import SimpleNamespace

import numpy as np
import pandas as pd

import cuda.parallel as par


def by(*keys):
    """Any keys become labels."""
    return {"labels": par.unique(keys, return_inverse=True)[1]}


def mean(x, groups):
    return par.reduce(x, np.add, map=lambda v: (v, 1), finish=lambda t: t[0] / t[1], **groups)


def deviation(x, groups):
    centred = x - mean(x, groups)[groups["labels"]]
    return par.reduce(
        centred, np.add, map=lambda v: (v * v, 1), finish=lambda t: math.sqrt(t[0] / (t[1] - 1)), **groups
    )


def moments(p):
    return 1, p[0], p[1], p[0] * p[0], p[1] * p[1], p[0] * p[1]


def r_squared(sums):
    n, x, y, xx, yy, xy = sums
    return (n * xy - x * y) ** 2 / ((n * xx - x * x) * (n * yy - y * y))


QUESTIONS = [
    lambda t: [par.reduce(t.v1, np.add, **by(t.id1))],
    lambda t: [par.reduce(t.v1, np.add, **by(t.id1, t.id2))],
    lambda t: [par.reduce(t.v1, np.add, **(groups := by(t.id3))), mean(t.v3, groups)],
    lambda t: [mean(v, groups) for groups in [by(t.id4)] for v in (t.v1, t.v2, t.v3)],
    lambda t: par.reduce((t.v1, t.v2, t.v3), np.add, **by(t.id6)),
    lambda t: [par.median(t.v3, **(groups := by(t.id4, t.id5))), deviation(t.v3, groups)],
    lambda t: [par.reduce((t.v1, t.v2), (max, min), finish=lambda ends: ends[0] - ends[1], **by(t.id3))],
    lambda t: [par.top_k(t.v3, 2, **by(t.id6))[0].ravel()],
    lambda t: [par.reduce((t.v1, t.v2), np.add, map=moments, finish=r_squared, **by(t.id2, t.id4))],
    lambda t: par.reduce(t.v3, np.add, map=lambda v: (v, 1), **by(t.id1, t.id2, t.id3, t.id4, t.id5, t.id6)),
]
WITH_PANDAS = [
    lambda f: f.groupby("id1").v1.sum(),
    lambda f: f.groupby(["id1", "id2"]).v1.sum(),
    lambda f: f.groupby("id3").agg({"v1": "sum", "v3": "mean"}),
    lambda f: f.groupby("id4")[["v1", "v2", "v3"]].mean(),
    lambda f: f.groupby("id6")[["v1", "v2", "v3"]].sum(),
    lambda f: f.groupby(["id4", "id5"]).v3.agg(["median", "std"]),
    lambda f: f.groupby("id3").v1.max() - f.groupby("id3").v2.min(),
    lambda f: f.groupby("id6").v3.nlargest(2),
    lambda f: f.groupby(["id2", "id4"])[["v1", "v2"]].apply(lambda group: group.v1.corr(group.v2) ** 2),
    lambda f: f.groupby([f"id{i}" for i in range(1, 7)]).v3.agg(["sum", "size"]),
]


def main(xp):
    rng, n = np.random.default_rng(0), 20_000
    highest = {"id1": 10, "id2": 10, "id3": 200, "id4": 10, "id5": 10, "id6": 200, "v1": 5, "v2": 15}
    columns = {name: rng.integers(1, most + 1, n, np.int32) for name, most in highest.items()}
    frame = pd.DataFrame(columns | {"v3": 100 * rng.random(n)})
    table = SimpleNamespace(**{name: xp.asarray(frame[name].to_numpy()) for name in frame})
    for ours, theirs in zip(QUESTIONS, WITH_PANDAS, strict=True):
        answer = xp.stack(ours(table), 1)
        assert xp.allclose(answer, pd.DataFrame(theirs(frame)).to_numpy())
        print(answer[0])


if __name__ == "__main__":
    main(np)
