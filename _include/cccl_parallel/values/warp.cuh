// Warp-wide steps, defined on CUB in warp_cub.cuh.
//
// Parsing CUB takes ten times as long as compiling a kernel, so it is a unit of its own that all kernels share.
// The linker inlines it.
#pragma once

namespace cccl {

// Combines the values of the first `count` lanes, in order, into lane 0. Returns the operator's status.
template <int Words>
__device__ int warp_reduce_words(const void* state, unsigned* words, int count);

}  // namespace cccl
