// The functions that the caller links in. Each returns 0, or a positive status that names a fault.
//
// `state` is the caller's block of addresses, strides and captured numbers. `leaves[k]` points at the item of the
// port's k-th leaf, which may be a copy in registers. A value is cccl_build's wide words, then its 32-bit words.
#pragma once

extern "C" {

// Makes item `index` of the input.
__device__ int cccl_load(const void* state, long long index, const void* const* leaves, void* value);

// With CCCL_WIDE, range_reduce calls this instead. `index` is `row * inner + column`, and rows run on through `outer`.
__device__ int cccl_load_cell(const void* state, long long index, long long row, long long column,
                              const void* const* leaves, void* value);

// The associative operator.
__device__ int cccl_combine(const void* state, const void* left, const void* right, void* value);

// Stores item `index` of the output.
__device__ int cccl_store(const void* state, long long index, const void* value, void* const* leaves);

// Stores the result of a group. `value` holds the group's items combined, unless the group is empty.
__device__ int cccl_finish(const void* state, long long group, long long has_items, const void* value);

// Where a segment begins, and where a range ends.
__device__ int cccl_offset(const void* state, long long group, long long* position);
__device__ int cccl_end(const void* state, long long group, long long* position);

// The initial value of the group that begins at item `index` of a scan.
__device__ int cccl_initial(const void* state, long long index, void* value);

// Copies an item that lies outside all of a scan's segments to the output.
__device__ int cccl_copy(const void* state, long long index);

// Whether an item begins a group, or belongs in a part of a selection. `before` are the leaves of the item before it.
__device__ int cccl_flag(const void* state, long long part, long long index, const void* const* leaves,
                         const void* const* before, long long* flag);

// What a selection keeps of a flagged item; storing that as the part's `position`-th; and then how many there were.
__device__ int cccl_pick(const void* state, long long index, const void* const* leaves, void* kept);
__device__ int cccl_keep(const void* state, long long part, long long position, const void* kept);
__device__ int cccl_count(const void* state, long long part, long long count);

// An item's slot in a table, or -1 for none.
__device__ int cccl_label(const void* state, long long index, const void* const* leaves, long long* slot);

// Which place in the order of `count` items a job of `nth` asks for.
__device__ int cccl_wanted(const void* state, long long job, long long count, long long* place);

// With CCCL_GATED: whether the kernel is to run, as an earlier one has decided. It must not fail.
__device__ int cccl_needed(const void* state, long long* is_needed);

// The order of a sort: one limb of a value's rank (see ranks.cuh), or a comparison.
__device__ int cccl_rank(const void* state, const void* value, long long limb, long long* rank);
__device__ int cccl_less(const void* state, const void* left, const void* right, long long* is_less);

// What an item carries through a sort, and storing both. Its group begins at `start`, which is `position + 1` outside
// all groups. `group` is -1 except for the items that `first_only` asks for.
__device__ int cccl_carry(const void* state, long long index, void* kept);
__device__ int cccl_place(const void* state, long long group, long long start, long long position, const void* value,
                          const void* kept);
}

namespace cccl {
enum { bad_offsets = 1 << 29, bad_order };  // the statuses that kernels raise themselves
}
