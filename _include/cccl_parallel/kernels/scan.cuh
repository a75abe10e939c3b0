// Scans in one pass: whole, by rows, or in groups that flags or offsets mark.
#pragma once

#include <cccl_parallel/plans/scan.h>
#include <cccl_parallel/parts/running_sum.cuh>
#include <cccl_parallel/parts/search.cuh>

namespace cccl {

// With offsets, a first launch leaves the first segment of each tile after the mailboxes.
CCCL_INLINE i64* first_segments(const Launch& launch, const ScanPlan& plan) {
  return reinterpret_cast<i64*>(launch.scratch + plan.first_segments_at);
}

CCCL_INLINE void find_first_segments(Thread& thread, const ScanPlan& plan) {
  const i64 tile = (i64(blockIdx.x) * threads + threadIdx.x) / 8, tiles = plan.tiles;
  const i64 offsets = thread.launch.num_groups + 1;
  const i64 found = search<8>(0, offsets, [&](i64 i) { return thread.offset(i) >= tile * tile_items; });
  if (tile <= tiles && threadIdx.x % 8 == 0)
    first_segments(thread.launch, plan)[tile] = tile == tiles ? offsets : tile ? found : 0;
}

// Sets a bit for each offset in the tile. Between them the tiles check every offset.
CCCL_INLINE void mark_offsets(Thread& thread, const ScanPlan& plan, i64 begin, unsigned* marks) {
  const i64 first = first_segments(thread.launch, plan)[blockIdx.x],
            last = first_segments(thread.launch, plan)[blockIdx.x + 1];
  for (int i = threadIdx.x; i < tile_items / 32; i += threads) marks[i] = 0;
  __syncthreads();
  bool is_bad = first > last;
#pragma unroll 1
  for (i64 batch = first + threadIdx.x; batch < last; batch += 4 * threads) {
    i64 offsets[4], previous[4];
#pragma unroll
    for (int b = 0; b < 4; ++b) {
      const i64 i = min(batch + b * threads, last - 1);
      offsets[b] = thread.offset(i), previous[b] = thread.offset(max(i - 1, 0LL));
    }
#pragma unroll
    for (int b = 0; b < 4; ++b) {
      is_bad |= offsets[b] < previous[b] || u64(offsets[b]) > thread.launch.num_items;
      const u64 at = offsets[b] - begin;
      if (at < tile_items && batch + b * threads < last) atomicOr(&marks[at / 32], 1u << at % 32);
    }
  }
  if (is_bad) thread.note(bad_offsets);
  __syncthreads();
}

CCCL_INLINE void scan_tile(Thread& thread, Items& items) {
  // Scan the runs' totals within the warp. `reached` marks the rows that no head in the warp cuts off from its start.
  const int lane = lane_id();
  Value before_run[rows];
  unsigned reached = 0;
  Part own{};
#pragma unroll
  for (int r = 0; r < rows; ++r) {
    Value total{};
#pragma unroll
    for (int k = 0; k < run; ++k) total = items.step(total, r, k, k == 0);
    const unsigned heads = __ballot_sync(all_lanes, items.of_row(items.heads, r));
    total = thread.warp_scan(total, heads | 1);
    if (r && !(heads & low_bits(lane + 1))) total = thread.combine(own.value, total);
    before_run[r] = from_lane(lane == 31 ? own.value : total, lane - 1);
    reached |= unsigned(!own.has_head && !(heads & low_bits(lane))) << r;
    own.value = from_lane(total, 31), own.has_head |= heads != 0;
  }

  // Scan each run from all that precedes it.
  const Value before = carry_into_warp(thread, 0, own).value;
  items.valid = opaque(items.valid), items.heads = opaque(items.heads), reached = opaque(reached);
#pragma unroll
  for (int r = 0; r < rows; ++r) {
    Value total = r == 0 && lane == 0 ? before : before_run[r], results[run];
    if ((r || lane) && reached >> r & 1 && items.has(items.valid, r, 0)) total = thread.combine(before, total);
    items.scan_row(r, total, false, results);
    items.store_row(r, results);
  }
}

}  // namespace cccl

CCCL_KERNEL(cccl_scan, ScanPlan) {
  using namespace cccl;
  __shared__ unsigned marks[mode & CCCL_BY_OFFSETS ? tile_items / 32 : 1];
  Thread thread(launch, state);
  if constexpr (mode & CCCL_BY_OFFSETS)
    if (plan.stage == ScanPlan::find_segments) return find_first_segments(thread, plan);
  const int in_tile = warp_id() * warp_items + lane_id() * run;
  const i64 begin = i64(blockIdx.x) * tile_items;

  // Load, and find the heads.
  if (threadIdx.x == 0) Input::prefetch(state, begin + plan.ahead, tile_items, launch.num_items);
  Items items{thread, begin + in_tile};
  load_remaining(state, items.loaded, items.first, row_items, clamp(launch.num_items - items.first, 0, warp_items));
  items.valid = begin + tile_items <= launch.num_items ? all_lanes : items.before(launch.num_items);
  items.heads = items.first == 0;
  if constexpr (mode & CCCL_BY_OFFSETS) {
    const i64 low = thread.offset(0), high = thread.offset(launch.num_groups);
    mark_offsets(thread, plan, begin, marks);
    if (low > begin || high < begin + tile_items) {
      items.valid &= items.before(high) & ~items.before(low);
#pragma unroll 1
      for (i64 i = begin + threadIdx.x; i < min(begin + tile_items, launch.num_items); i += threads)
        if (i < low || i >= high) thread.note(cccl_copy(&state, i));
    }
#pragma unroll
    for (int r = 0; r < rows; ++r) {
      const int at = in_tile + r * row_items;
      items.heads |= (marks[at / 32] >> at % 32 & low_bits(run)) << r * run;
    }
  } else if constexpr (mode & CCCL_BY_ROWS) {
    items.heads = items.row_starts();
  } else if constexpr (mode & CCCL_BY_FLAGS) {
#pragma unroll
    for (int r = 0; r < rows; ++r)
#pragma unroll
      for (int k = 0; k < run; ++k)
        if (items.has(items.valid, r, k))
          items.heads |= unsigned(items.loaded[r].flag(thread, 0, items.index(r), k)) << (r * run + k);
  }
  if (is_grouped || !(mode & CCCL_MONOTONE)) items.heads |= ~items.valid;

  if constexpr (mode & CCCL_MONOTONE)
    sum_tile(thread, items);
  else
    scan_tile(thread, items);
}
