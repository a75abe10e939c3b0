"""Each pattern's work on the CPU. Numba compiles these functions, and `k` is described in ../members.py."""
