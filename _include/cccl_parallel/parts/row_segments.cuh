// The groups of a column scan, which are the same in every column: the lines of (outer, length, inner), or segments of
// each line. A row that begins a group is a head. With offsets, a first launch sets a bit for each head of a line.
#pragma once

#include <cccl_parallel/plans/column_scan.h>
#include <cccl_parallel/values/value.cuh>

namespace cccl {

CCCL_INLINE unsigned* head_marks(const Thread& thread, const ColumnScanPlan& plan) {
  return reinterpret_cast<unsigned*>(thread.launch.scratch + plan.heads_at);
}

CCCL_INLINE i64 within_line(const ColumnScanPlan& plan, i64 offset) { return min(max(offset, 0LL), plan.length); }

// Also checks the offsets. Lanes that mark the same word do so together.
CCCL_INLINE void mark_heads(Thread& thread, const ColumnScanPlan& plan) {
  const int lane = lane_id();
  i64 offsets[offsets_a_thread], previous[offsets_a_thread];
#pragma unroll
  for (int b = 0; b < offsets_a_thread; ++b) {
    const i64 i = min((i64(blockIdx.x) * offsets_a_thread + b) * threads + threadIdx.x, thread.launch.num_groups);
    offsets[b] = thread.offset(i), previous[b] = thread.offset(max(i - 1, 0LL));
  }
#pragma unroll
  for (int b = 0; b < offsets_a_thread; ++b) {
    if (offsets[b] < previous[b] || u64(offsets[b]) > plan.length) thread.note(bad_offsets);
    const u64 row = within_line(plan, offsets[b]);
    const unsigned firsts = __ballot_sync(all_lanes, u64(offsets[b] ^ previous[b]) >= 32) | 1;
    const int reach = __clz(firsts << (31 - lane));
    unsigned bits = 1u << row % 32;
#pragma unroll
    for (int distance = 1; distance < 32; distance *= 2)
      if (const unsigned earlier = __shfl_up_sync(all_lanes, bits, distance); distance <= reach) bits |= earlier;
    if (lane == 31 || firsts >> lane & 2) atomicOr(head_marks(thread, plan) + row / 32, bits);
  }
}

// Rows are numbered on through the lines. A row's place is its number within its own.
class RowSegments {
  const i64 length;
  const unsigned* const marks;
  i64 begin = 0, end = length;  // the places of the first offset and the last

 public:
  CCCL_INLINE RowSegments(Thread& thread, const ColumnScanPlan& plan)
      : length(plan.length), marks(head_marks(thread, plan)) {
    if constexpr (mode & CCCL_BY_OFFSETS)
      begin = within_line(plan, thread.offset(0)), end = within_line(plan, thread.offset(thread.launch.num_groups));
  }

  CCCL_INLINE i64 place_of(i64 row) const { return row < length ? row : row - divide(row, length) * length; }

  // Whether all of the `count` rows from `row` on lie in segments.
  CCCL_INLINE bool cover(i64 row, int count) const {
    if (end - begin == length) return true;
    const i64 place = place_of(row);
    return begin <= place && place + count <= end;
  }

  // Bit r < rows speaks for `row + r`.
  struct Masks {
    unsigned heads, inside;
  };

  CCCL_INLINE Masks masks(i64 row) const {
    unsigned heads = 0, inside = 0;
    i64 place = place_of(row);
#pragma unroll 1
    for (int done = 0; done < rows; done += min(length - place, 32LL), place = 0) {
      const unsigned* word = marks + (place >> 5);
      heads |= (mode & CCCL_BY_OFFSETS ? __funnelshift_r(word[0], word[1], place) : place == 0) << done;
      inside |= (low_bits(clamp(end - place, 0, 32)) & ~low_bits(clamp(begin - place, 0, 32))) << done;
    }
    return {heads & low_bits(rows), inside & low_bits(rows)};
  }
};

}  // namespace cccl
