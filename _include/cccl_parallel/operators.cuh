// The functions that the caller links in. Each returns 0, or a positive status that names a fault.
//
// `state` is the caller's block of addresses, strides and captured numbers. `leaves[k]` points at the item of the
// port's k-th leaf, which may be a copy in registers. A value is cccl_build's wide words, then its 32-bit words.
#pragma once

extern "C" {

// Makes item `index` of the input.
__device__ int cccl_load(const void* state, long long index, const void* const* leaves, void* value);

// The associative operator.
__device__ int cccl_combine(const void* state, const void* left, const void* right, void* value);

// Stores item `index` of the output.
__device__ int cccl_store(const void* state, long long index, const void* value, void* const* leaves);

// Stores the result of a group. `value` holds the group's items combined, unless the group is empty.
__device__ int cccl_finish(const void* state, long long group, long long has_items, const void* value);
}
