// Finds the first few items of each group in a tile, without sorting the rest.
//
// A lone group goes to the whole block's radix selection. Otherwise a warp takes a group, and each lane holds the best
// item that is left in its part of it. The best of those comes next, and the warp looks for its successor in that part.
#pragma once

#include <cccl_parallel/parts/sort_tile.cuh>

namespace cccl {

CCCL_INLINE unsigned least_of_warp(unsigned word) {
#if __CUDA_ARCH__ >= 800
  return __reduce_min_sync(all_lanes, word);
#else
  for (int distance = 16; distance; distance /= 2) word = min(word, __shfl_xor_sync(all_lanes, word, distance));
  return word;
#endif
}

CCCL_INLINE Candidate best_of_warp(const Candidate& own) {
  Candidate best;
  bool is_tied = true;
#pragma unroll
  for (int i = sizeof(Candidate) / 4 - 1; i >= 0; --i) {
    best.words[i] = least_of_warp(is_tied ? own.words[i] : 0xFFFFFFFF);
    is_tied &= own.words[i] == best.words[i];
  }
  return best;
}

CCCL_INLINE void select_in_group(Sorter& sorter, const Tile& tile, const Stretch& stretch, int start, int end) {
  const int part = (end - start + 31) / 32 | 1, count = min(int(sorter.wanted()), end - start);
  auto part_start = [&](int lane) { return min(start + lane * part, end); };
  Candidate own = worst();
  for (int i = part_start(lane_id()); i < part_start(lane_id() + 1); ++i)
    if (const Candidate item = tagged(tile.loose.keys[i], i); item < own) own = item;

#pragma unroll 1
  for (int done = 0; done < count; done += 32) {
    i64 origin = -1;
#pragma unroll 1
    for (int turn = 0; turn < min(count - done, 32); ++turn) {
      const Candidate best = best_of_warp(own);
      if (turn == lane_id()) origin = stretch.begin + best.words[0];
      const int owner = __ffs(__ballot_sync(all_lanes, own.words[0] == best.words[0])) - 1;
      Candidate next = worst();
#pragma unroll 1
      for (int i = part_start(owner) + lane_id(); i < part_start(owner + 1); i += 32)
        if (const Candidate item = tagged(tile.loose.keys[i], i); best < item && item < next) next = item;
      next = best_of_warp(next);
      if (lane_id() == owner) own = next;
    }
    if (origin >= 0)
      deliver(sorter, stretch, start, start + done + lane_id(), Input::item(sorter, origin), sorter.carry(origin));
  }
}

// Returns false, with nothing done, if so many items are wanted that sorting is quicker.
CCCL_INLINE bool select_if_few(Sorter& sorter, Tile& tile, const Stretch& stretch) {
  const i64 groups = stretch.end_group - stretch.first_group;
  if (sorter.wanted() > threads || (groups > 1 && sorter.wanted() * groups > 32 * run)) return false;
  const int wanted = min(int(sorter.wanted()), stretch.count);
  const bool by_block = groups == 1 && wanted > 16;  // a warp takes a turn for each result
  Key keys[run];
#pragma unroll
  for (int r = 0; r < run; ++r)
    keys[r] = sorter.key(Input::item(sorter, stretch.begin + min(striped(r), stretch.count - 1)));
  __syncthreads();
  if (by_block) {
    tile.best.begin(stretch.count);
#pragma unroll
    for (int r = 0; r < run; ++r) tile.best.candidates[striped(r)] = tagged(keys[r], striped(r));
    __syncthreads();
    tile.best.cut_back(wanted);
    tile.best.sort_few(wanted);
    const i64 origin = stretch.begin + tile.best.candidates[threadIdx.x].words[0];
    if (threadIdx.x < wanted)
      deliver(sorter, stretch, 0, threadIdx.x, Input::item(sorter, origin), sorter.carry(origin));
  } else {
#pragma unroll
    for (int r = 0; r < run; ++r) tile.loose.keys[striped(r)] = keys[r];
    __syncthreads();
#pragma unroll 1
    for (i64 group = stretch.first_group + warp_id(); group < stretch.end_group; group += warps)
      select_in_group(sorter, tile, stretch, clamp(sorter.start_of(group) - stretch.begin, 0, stretch.count),
                      clamp(sorter.start_of(group + 1) - stretch.begin, 0, stretch.count));
  }
  return true;
}

}  // namespace cccl
