"""The bits of cccl_mode, which parallel.h explains."""

HAS_INIT, EXCLUSIVE, BY_FLAGS, BY_OFFSETS, BY_ROWS, BY_LESS, DIRECT = (1 << bit for bit in range(7))
UNFUSED, NO_COMBINE, FIRST_ONLY, ROUNDS, MONOTONE, WIDE, GATED = (1 << bit for bit in range(7, 14))
