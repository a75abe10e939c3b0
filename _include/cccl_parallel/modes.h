/* The bits of a build's `mode`, for C and for the kernels. */
#ifndef CCCL_PARALLEL_MODES_H
#define CCCL_PARALLEL_MODES_H

typedef enum {
  CCCL_HAS_INIT = 1, /* each group begins with cccl_initial */
  CCCL_EXCLUSIVE = 2,
  CCCL_BY_FLAGS = 4,     /* a group begins wherever cccl_flag says */
  CCCL_BY_OFFSETS = 8,   /* or at each cccl_offset */
  CCCL_BY_ROWS = 16,     /* or every num_items / num_groups items */
  CCCL_BY_LESS = 32,     /* sort with cccl_less rather than cccl_rank */
  CCCL_DIRECT = 64,      /* a sort's leaves hold its values, and what they carry, as a kernel does */
  CCCL_UNFUSED = 128,    /* round each product before adding to it, so that every copy of an operator agrees */
  CCCL_NO_COMBINE = 256, /* there is no cccl_combine, so warp_ir is not needed */
  CCCL_FIRST_ONLY = 512, /* a sort need only place the first `inner` items of each group */
  CCCL_ROUNDS = 1024,    /* cccl_combine rounds, so totals are made as trees and not as chains */
  CCCL_MONOTONE = 2048,  /* it adds floats, and a scan of items >= 0 must not fall; it may be given any bits */
  CCCL_WIDE = 4096,      /* `inner` is 8 or more: range_reduce takes several columns a thread, through cccl_load_cell */
  CCCL_GATED = 8192      /* a launch does nothing unless cccl_needed says so */
} cccl_mode;

#endif
