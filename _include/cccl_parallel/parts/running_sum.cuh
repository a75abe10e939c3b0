// A tile of a running sum of floats that never falls where the items are >= 0, and to which a zero adds nothing.
//
// Rounded addition is monotone, but not associative. So each part of the tree must hand on the very number that is its
// last result, and an item must add what precedes it level by level: the lanes before it, then the rows, the warps and
// the tiles (Sklansky's order). That takes about 15 additions an item, too many for other operators.
#pragma once

#include <cccl_parallel/parts/carry.cuh>
#include <cccl_parallel/parts/scan_items.cuh>

namespace cccl {

// Scans a row within the warp, after the rows that `own` holds. Returns how many items reach back to the warp's start.
CCCL_INLINE int sum_row(Thread& thread, Items& items, int r, Part& own, Value (&sums)[run]) {
  const int lane = lane_id();
  const unsigned own_heads = is_grouped ? items.of_row(items.heads, r) : 0, leading = ~own_heads & own_heads - 1;
  const unsigned heads = is_grouped ? __ballot_sync(all_lanes, own_heads) : 0;
  const int reach = __clz(heads << 1 << (31 - lane));  // how many lanes just before this one have no head
  Value total = items.scan_row(r, {}, true, sums), grown[run];
#pragma unroll
  for (int k = 0; k < run; ++k) grown[k] = sums[k];
  auto extend = [&](Value earlier) {
#pragma unroll
    for (Value& sum : grown) sum = thread.combine(earlier, sum);
    if (!own_heads) total = mode & CCCL_EXCLUSIVE ? thread.combine(earlier, total) : grown[run - 1];
  };
#pragma unroll
  for (int size = 1; size < 32; size *= 2) {
    const Value earlier = from_lane(total, (lane & -size) - 1);
    if (lane & size && (!is_grouped || lane % size <= reach)) extend(earlier);
  }
  const bool is_reached = !is_grouped || lane <= reach;
  if (r && is_reached) extend(own.value);
#pragma unroll
  for (int k = 0; k < run; ++k)
    if (leading >> k & 1) sums[k] = grown[k];
  const int open = is_reached && !own.has_head ? __popc(leading & low_bits(run)) : 0;
  own.value = from_lane(total, 31), own.has_head |= heads != 0;
  return open;
}

CCCL_INLINE void sum_tile(Thread& thread, Items& items) {
  __shared__ Part of_warps[warps];
  __shared__ Value before_tile[32];
  __shared__ int num_parts;

  Value sums[rows][run];
  int open = 0;
  Part own{};
#pragma unroll
  for (int r = 0; r < rows; ++r) open += sum_row(thread, items, r, own, sums[r]);
  auto extend = [&](Value earlier) {
    if (!opaque(own.has_head)) {  // if this were known, the compiler would hold two copies of the sums
#pragma unroll
      for (int i = 0; i < rows * run; ++i) sums[i / run][i % run] = thread.combine(earlier, sums[i / run][i % run]);
      return;
    }
    const int count = opaque(open);
#pragma unroll
    for (int r = 0; r < rows; ++r) {
      if (count <= r * run) break;
#pragma unroll
      for (int k = 0; k < run; ++k)
        if (r * run + k < count) sums[r][k] = thread.combine(earlier, sums[r][k]);
    }
  };

  // The first warp carries the tile's total, while the others add the warps before them.
  if (lane_id() == 0) of_warps[warp_id()] = own;
  __syncthreads();
  const int count = warp_id() ? warp_id() : warps;
  const unsigned heads = is_grouped ? __ballot_sync(all_lanes, lane_id() < count && of_warps[lane_id()].has_head) : 0;
  Part before{of_warps[0].value, heads != 0, 0};
#pragma unroll
  for (int w = 1; w < warps; ++w) {
    const Value next = of_warps[w].value;
    if (w < count) before.value = heads >> w & 1 ? next : thread.combine(before.value, next);
  }
  if (warp_id() == 0) {
    const int parts =
        look_back_in_parts(thread, 0, blockIdx.x, gridDim.x, before, [&](int i, Value part) { before_tile[i] = part; });
    if (lane_id() == 0) num_parts = parts;
  } else {
    extend(before.value);
  }
  __syncthreads();

  const int parts = warp_id() && heads ? 0 : num_parts;
#pragma unroll 1
  for (int i = 0; i < parts; ++i) extend(before_tile[i]);
  items.valid = opaque(items.valid);
#pragma unroll
  for (int r = 0; r < rows; ++r) items.store_row(r, sums[r]);
}

}  // namespace cccl
