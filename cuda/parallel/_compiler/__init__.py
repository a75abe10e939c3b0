"""Python functions to machine code, through Numba. Nothing outside this package imports Numba."""
