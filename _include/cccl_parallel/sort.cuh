// A stable sort, whole or by segment. Each launch is one SortStage; `across` is the number of radix passes.
#pragma once

#include "sort_merge.cuh"
#include "sort_short.cuh"
#if !CCCL_COMPARES
#include "sort_radix.cuh"
#endif

CCCL_KERNEL(cccl_sort) {
  using namespace cccl;
  __shared__ union Shared {
    TileSort::TempStorage tile;
#if CCCL_COMPARES
    Record runs[merge_tile + 1];
#else
    Sweep::TempStorage sweep;
    unsigned counts[most_passes][digits];
    Window window;
#endif
  } shared;
  Sorter sorter(launch, state);
  const int stage = launch.split.stage;
  constexpr bool counts_ranks = is_grouped && !(mode & by_less) && key_bytes <= 8;

  // Only the GPU knows how long the segments are, so both ways are launched and one of them returns at once.
  if constexpr (mode & by_offsets) {
    if (stage == check_segments) return check(sorter);
    const unsigned verdict = *sorter.at<unsigned>(0);
    if (verdict == unsound || (counts_ranks && (verdict == all_short) != (stage == count_ranks))) return;
  }
  if (stage == sort_tiles) return sort_tile(sorter, shared.tile);
#if CCCL_COMPARES
  if (stage == merge_runs) return merge_tiles(sorter, shared.runs);
#else
  __shared__ unsigned highest;
  if (stage == sweep_digit) return sweep(sorter, shared.sweep, highest);
  if (stage == gather_records) return gather(sorter, shared.counts);
  if (stage == scan_digits) return scan_counts(sorter);
  if constexpr (counts_ranks)
    if (stage == count_ranks) return count_predecessors(sorter, shared.window);
#endif
  if constexpr (!(mode & direct)) {
    const int buffer = launch.split.down;
#pragma unroll 4
    for (i64 i = i64(blockIdx.x) * threads + threadIdx.x; i < launch.num_items; i += i64(gridDim.x) * threads)
      sorter.place(i, sorter.records(buffer)[i], kept_words ? sorter.carried(buffer)[i] : Kept{});
  }
}
