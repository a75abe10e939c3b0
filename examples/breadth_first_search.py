"""The distance of each node from the first. A frontier's edges are shared out evenly, whatever the nodes' degrees."""

import numpy as np
import scipy.sparse

import cuda.parallel as par


def distances(xp, sources, targets, nodes):
    order, offsets = par.group(sources, nodes)
    neighbours, found, frontier = targets[order], xp.full(nodes, -1), xp.zeros(1, int)
    while len(frontier):
        found[frontier] = found.max() + 1
        starts = offsets[frontier]
        work = xp.concatenate([xp.zeros(1, int), par.inclusive_scan(offsets[frontier + 1] - starts, np.add)])
        edges = par.SegmentIterator(work)[: int(work[-1])]
        reached = par.TransformIterator(edges, lambda edge, starts=starts: neighbours[starts[edge[0]] + edge[1]])
        frontier = par.unique(par.select(reached, lambda node: found[node] < 0))
    return found


def main(xp):
    nodes, (sources, targets) = 2000, np.random.default_rng(0).integers(0, 2000, (2, 6000))
    found = distances(xp, xp.asarray(sources), xp.asarray(targets), nodes)

    graph = scipy.sparse.csr_matrix((np.ones(len(sources)), (sources, targets)), (nodes, nodes))
    expected = scipy.sparse.csgraph.shortest_path(graph, unweighted=True, indices=0)
    assert found.tolist() == np.where(np.isinf(expected), -1, expected).tolist()
    print(found[:10])


if __name__ == "__main__":
    main(np)
