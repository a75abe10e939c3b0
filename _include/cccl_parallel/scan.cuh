// Scans in one pass: whole, by rows, or in groups that flags or offsets mark.
//
// A head is an item that begins a group. Items past the end, or outside all segments, count as heads, which keeps them
// from the operator.
#pragma once

#include "carry.cuh"
#include "port.cuh"
#include "search.cuh"

namespace cccl {

constexpr int row_items = 32 * run, warp_items = rows * row_items, tile_items = warps * warp_items;
constexpr bool is_grouped = mode & (by_flags | by_offsets | by_rows);

// With offsets, a first launch leaves the first segment of each tile after the `share` bytes of mailboxes.
CCCL_INLINE i64* first_segments(const Launch& launch) {
  return reinterpret_cast<i64*>(launch.scratch + launch.split.share);
}

CCCL_INLINE void find_first_segments(Thread& thread) {
  const i64 tile = (i64(blockIdx.x) * threads + threadIdx.x) / 8, tiles = thread.launch.split.pieces;
  const i64 offsets = thread.launch.num_groups + 1;
  const i64 found = search<8>(0, offsets, [&](i64 i) { return thread.offset(i) >= tile * tile_items; });
  if (tile <= tiles && threadIdx.x % 8 == 0)
    first_segments(thread.launch)[tile] = tile == tiles ? offsets : tile ? found : 0;
}

// Sets a bit for each offset in the tile. Between them the tiles check every offset.
CCCL_INLINE void mark_offsets(Thread& thread, i64 begin, unsigned* marks) {
  const i64 first = first_segments(thread.launch)[blockIdx.x], last = first_segments(thread.launch)[blockIdx.x + 1];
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

// A thread's items. Bit `r * run + k` of a mask stands for item k of row r.
struct Items {
  Thread& thread;
  i64 first;
  Input::Run<run> loaded[rows];
  unsigned valid, heads;

  CCCL_INLINE i64 index(int r) const { return first + r * row_items; }
  static CCCL_INLINE bool has(unsigned mask, int r, int k) { return mask >> (r * run + k) & 1; }
  static CCCL_INLINE unsigned of_row(unsigned mask, int r) { return mask >> r * run & low_bits(run); }

  CCCL_INLINE unsigned before(i64 end) const {
    const int remaining = clamp(end - first, 0, warp_items);
    unsigned mask = 0;
#pragma unroll
    for (int r = 0; r < rows; ++r) mask |= low_bits(min(remaining - r * row_items, run)) << r * run;
    return mask;
  }

  CCCL_INLINE bool begins_group(int r, int k) const { return (is_grouped || r + k == 0) && has(heads & valid, r, k); }

  CCCL_INLINE Value initial(int r, int k) {
    Value value{};
    thread.note(cccl_initial(&thread.state, index(r) + k, &value));
    return value;
  }

  // The running value after an item.
  CCCL_INLINE Value step(Value total, int r, int k, bool is_fresh) {
    Value item;  // left undefined past the end, which spares a plain array any test
    if (has(valid, r, k)) item = loaded[r].item(thread, index(r), k);
    const bool seeds = mode & has_init && begins_group(r, k);
    if (seeds) total = initial(r, k);
    return seeds || !(is_fresh || has(heads, r, k)) ? thread.combine(total, item) : item;
  }

  CCCL_INLINE void scan_row(int r, Value total) {
    Value results[run];
#pragma unroll
    for (int k = 0; k < run; ++k) {
      const Value earlier = total;
      results[k] = total = step(total, r, k, false);
      if (mode & exclusive) results[k] = begins_group(r, k) ? initial(r, k) : earlier;
    }
    if (of_row(valid, r) == low_bits(run) && Output::Run<run>::aligned(thread.state)) {
      Output::Run<run> stored{};
#pragma unroll
      for (int k = 0; k < run; ++k) stored.set_item(thread, index(r), k, results[k]);
      stored.store(thread.state, index(r));
    } else {
#pragma unroll
      for (int k = 0; k < run; ++k)
        if (has(valid, r, k)) Output::set_item(thread, index(r) + k, results[k]);
    }
  }

  CCCL_INLINE unsigned row_starts() const {
    const i64 length = max(thread.launch.length, 1LL), place = first - divide(first, length) * length;
    const int period = min(length, i64(1) << 30), drift = period > row_items ? row_items : row_items % period;
    unsigned pattern = 1, mask = 0;
    for (int k = period; k < run; k += period) pattern |= 1u << k;
    int distance = place ? min(length - place, i64(1) << 30) : 0;
#pragma unroll
    for (int r = 0; r < rows; ++r) {
      if (distance < run) mask |= (pattern << distance & low_bits(run)) << r * run;
      distance += distance < drift ? period - drift : -drift;
    }
    return mask;
  }
};

}  // namespace cccl

// `pieces` is the number of tiles.
CCCL_KERNEL(cccl_scan) {
  using namespace cccl;
  __shared__ unsigned marks[mode & by_offsets ? tile_items / 32 : 1];
  Thread thread(launch, state);
  if constexpr (mode & by_offsets)
    if (launch.split.stage == 1) return find_first_segments(thread);
  const int lane = lane_id(), in_tile = warp_id() * warp_items + lane * run;
  const i64 begin = i64(blockIdx.x) * tile_items;

  // Load, and find the heads.
  if (threadIdx.x == 0 && launch.split.ahead)
    Input::prefetch(state, begin + launch.split.ahead, tile_items, launch.num_items);
  Items items{thread, begin + in_tile};
  load_remaining(state, items.loaded, items.first, row_items, clamp(launch.num_items - items.first, 0, warp_items));
  items.valid = begin + tile_items <= launch.num_items ? all_lanes : items.before(launch.num_items);
  items.heads = items.first == 0;
  if constexpr (mode & by_offsets) {
    const i64 low = thread.offset(0), high = thread.offset(launch.num_groups);
    mark_offsets(thread, begin, marks);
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
  } else if constexpr (mode & by_rows) {
    items.heads = items.row_starts();
  } else if constexpr (mode & by_flags) {
#pragma unroll
    for (int r = 0; r < rows; ++r)
#pragma unroll
      for (int k = 0; k < run; ++k)
        if (items.has(items.valid, r, k))
          items.heads |= unsigned(items.loaded[r].flag(thread, 0, items.index(r), k)) << (r * run + k);
  }
  items.heads |= ~items.valid;

  // Scan the runs' totals within the warp. `reached` marks the rows that no head in the warp cuts off from its start.
  Value before_run[rows];
  unsigned reached = 0;
  Stretch<true, false> own{};
#pragma unroll
  for (int r = 0; r < rows; ++r) {
    Value total = own.value;
#pragma unroll
    for (int k = 0; k < run; ++k) total = items.step(total, r, k, k == 0 && (r == 0 || lane > 0));
    const unsigned heads = __ballot_sync(all_lanes, items.of_row(items.heads, r));
    total = thread.warp_scan(total, heads | 1);
    const Value rotated = from_lane(total, lane - 1);  // lane 0 gets the row's total
    before_run[r] = lane ? rotated : own.value;
    reached |= unsigned(!own.has_head && !(heads & low_bits(lane))) << r;
    own.value = rotated, own.has_head |= heads != 0;
  }

  // Scan each run from all that precedes it.
  const Value before = carry_into_warp(thread, 0, own).value;
  items.valid = opaque(items.valid), items.heads = opaque(items.heads), reached = opaque(reached);
#pragma unroll
  for (int r = 0; r < rows; ++r) {
    Value total = r == 0 && lane == 0 ? before : before_run[r];
    if ((r || lane) && reached >> r & 1 && items.has(items.valid, r, 0)) total = thread.combine(before, total);
    items.scan_row(r, total);
  }
}
