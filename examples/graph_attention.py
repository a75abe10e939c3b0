"""A graph layer: a softmax over the edges into each node weights the features of their sources. Edges are unsorted."""

import numpy as np

import cuda.parallel as par


def attend(features, sources, targets, scores):
    nodes = {"labels": targets, "num_segments": len(features)}
    totals = par.PermutationIterator(par.reduce(scores, np.logaddexp, **nodes), targets)
    weights = par.transform(lambda score, total: np.exp(score - total), scores, totals)
    messages = par.PermutationIterator(features, sources), weights[:, None]
    return par.reduce(messages, np.add, map=lambda message: message[0] * message[1], **nodes)


def main(xp):
    rng, nodes, edges = np.random.default_rng(0), 500, 4000
    features, (sources, targets) = rng.random((nodes, 16)), rng.integers(0, nodes, (2, edges))
    scores = rng.normal(size=edges)
    result = attend(*map(xp.asarray, (features, sources, targets, scores)))

    expected, weights = np.zeros_like(features), np.exp(scores) / np.bincount(targets, np.exp(scores))[targets]
    np.add.at(expected, targets, weights[:, None] * features[sources])
    assert xp.allclose(result, expected)
    print(result[0, :3])


if __name__ == "__main__":
    main(np)
