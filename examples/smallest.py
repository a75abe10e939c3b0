"""The main job: a reduction with a Python operator, planned once and called twice."""

import numpy as np

import cuda.parallel as par


def smaller(a, b):
    return a if a < b else b


def main(xp):
    d_in, d_out = xp.asarray([8, 6, 7, 5, 3, 9], np.int32), xp.empty(1, np.int32)
    h_init = np.array([42], np.int32)

    reducer = par.reduce_into(d_in, d_out, smaller, h_init)
    nbytes = reducer(None, d_in, d_out, len(d_in), h_init)
    reducer(xp.empty(nbytes, np.uint8), d_in, d_out, len(d_in), h_init)

    assert d_out[0] == par.reduce(d_in, smaller) == 3
    print(f"On the {'CPU' if xp is np else 'GPU'}: the smallest of {d_in} is {d_out[0]}")


if __name__ == "__main__":
    try:
        import cupy
    except ImportError:
        cupy = None
    main(cupy if cupy and cupy.is_available() else np)
