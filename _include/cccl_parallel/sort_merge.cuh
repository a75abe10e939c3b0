// A merge sort on CUB's block code, for a comparison, and for any input of one tile.
//
// Whatever the comparison answers, every index here stays inside its run.
#pragma once

#include <cub/block/block_merge_sort.cuh>

#include "sort_records.cuh"

namespace cccl {

struct Entry {
  Record record;
  unsigned origin;  // its place in the tile, or `padding`
};

constexpr int merged_rows = merge_rows(4 * record_words + 4), merge_tile = threads * merged_rows;
using TileSort = cub::BlockMergeSort<Entry, threads, merged_rows>;

struct Precedes {
  Sorter* sorter;

  CCCL_INLINE bool operator()(const Record& a, const Record& b) const {
    if (a.segment() != b.segment() || !sorter->is_inside(a.segment())) return a.segment() < b.segment();
    const Value x = a.value(), y = b.value();
    if constexpr (mode & by_less) {
      i64 is_less = 0;
      sorter->note(cccl_less(&sorter->state, &x, &y, &is_less));
      return is_less;
    }
    u64 left = 0, right = 0;
    for (int limb = limbs - 1; limb >= 0 && left == right; --limb)
      left = rank_of(*sorter, x, limb), right = rank_of(*sorter, y, limb);
    return left < right;
  }

  CCCL_INLINE bool operator()(const Entry& a, const Entry& b) const {
    return a.origin == padding || b.origin == padding ? a.origin < b.origin : (*this)(a.record, b.record);
  }
};

CCCL_INLINE void sort_tile(Sorter& sorter, TileSort::TempStorage& shared) {
  const i64 begin = i64(blockIdx.x) * merge_tile;
  const int count = min(sorter.launch.num_items - begin, i64(merge_tile)), first = threadIdx.x * merged_rows;
  i64 low = 0, high = 0;
  sorter.bracket(begin, begin + count, low, high);
  Entry entries[merged_rows];
#pragma unroll
  for (int r = 0; r < merged_rows; ++r) {
    const i64 index = begin + first + r;
    entries[r] = {{}, padding};
    if (first + r < count)
      entries[r] = {sorter.record(Input::item(sorter, index), sorter.segment_of(index, low, high)),
                    unsigned(first + r)};
  }
  TileSort(shared).StableSort(entries, Precedes{&sorter});
#pragma unroll
  for (int r = 0; r < merged_rows; ++r) {
    if (first + r >= count || entries[r].origin >= count) continue;
    const Kept kept = sorter.pick(begin + entries[r].origin);
    if (gridDim.x == 1) {
      sorter.place(first + r, entries[r].record, kept);
    } else {
      sorter.records(0)[begin + first + r] = entries[r].record;
      if constexpr (kept_words > 0) sorter.carried(0)[begin + first + r] = kept;
    }
  }
}

// Each block makes one tile of the merge of two runs of `share` items. `down` is the buffer that holds them.
CCCL_INLINE void merge_tiles(Sorter& sorter, Record (&shared)[merge_tile + 1]) {
  const int source = sorter.launch.split.down;
  const i64 length = sorter.launch.split.share, begin = i64(blockIdx.x) * merge_tile,
            pair = begin / (2 * length) * (2 * length);
  const i64 left = min(sorter.launch.num_items - pair, length),
            right = min(sorter.launch.num_items - pair - left, length);
  const int count = min(pair + left + right - begin, i64(merge_tile));
  const Record *const a = sorter.records(source) + pair, *const b = a + left;
  const Precedes precedes{&sorter};

  const i64 diagonal = begin - pair + (lane_id() < 16 ? 0 : count);
  const i64 taken = search<16>(max(diagonal - right, 0LL), min(diagonal, left),
                               [&](i64 i) { return precedes(b[diagonal - 1 - i], a[i]); });
  const i64 a_first = __shfl_sync(all_lanes, taken, 0), b_first = begin - pair - a_first;
  const int a_count =
                clamp(__shfl_sync(all_lanes, taken, 16) - a_first, clamp(count - (right - b_first), 0, count), count),
            b_count = count - a_count;
  for (int i = threadIdx.x; i < count; i += threads)
    shared[i] = i < a_count ? a[a_first + i] : b[b_first + i - a_count];
  __syncthreads();

  const int first = min(int(threadIdx.x) * merged_rows, count);
  const int own_a = cub::MergePath(shared, shared + a_count, a_count, b_count, first, precedes), own_b = first - own_a;
  Record merged[merged_rows];
  int origins[merged_rows];
  cub::SerialMerge(shared, own_a, a_count + own_b, a_count - own_a, b_count - own_b, merged, origins, precedes);
#pragma unroll
  for (int r = 0; r < merged_rows; ++r) {
    if (first + r >= count) break;
    sorter.records(1 - source)[begin + first + r] = merged[r];
    const i64 origin = origins[r] < a_count ? a_first + origins[r] : left + b_first + origins[r] - a_count;
    if constexpr (kept_words > 0) sorter.carried(1 - source)[begin + first + r] = sorter.carried(source)[pair + origin];
  }
}

}  // namespace cccl
