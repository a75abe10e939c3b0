"""A CSR matrix of SciPy or CuPy times a vector: one segmented reduction, balanced whatever the rows' lengths."""

import numpy as np
import scipy.sparse

import cuda.parallel as par


def sparse_product(matrix, vector):
    entries = matrix.data, par.PermutationIterator(vector, matrix.indices)
    return par.reduce(entries, np.add, map=lambda pair: pair[0] * pair[1], offsets=matrix.indptr)


def main(xp):
    matrix, vector = scipy.sparse.random(500, 300, 0.01, "csr", random_state=0), np.linspace(0, 1, 300)
    expected = matrix @ vector
    if xp is not np:
        import cupyx.scipy.sparse

        matrix = cupyx.scipy.sparse.csr_matrix(matrix)
    result = sparse_product(matrix, xp.asarray(vector))
    assert xp.allclose(result, expected)
    print(result[:3])


if __name__ == "__main__":
    main(np)
