// Selects the first `inner` items of each row, in the order of their ranks and then their indices.
//
// A block streams its piece of a row past a threshold: the worst of the best so far. What passes collects in shared
// memory, and when that is full it is cut back. Tiles are taken in a scattered order, so that sorted input passes no
// more often than random input. Further launches select among the `pieces` results, and the last sorts what is left.
#pragma once

#include <cub/block/block_merge_sort.cuh>

#include <cccl_parallel/parts/best.cuh>

namespace cccl {

CCCL_INLINE void sort_many(Best& best, int k) {
  constexpr int each = (run + 1) / 2;
  using Sort = cub::BlockMergeSort<Candidate, threads, each>;
  static_assert(sizeof(Sort::TempStorage) <= sizeof(best.candidates));
  Candidate own[each];
#pragma unroll
  for (int r = 0; r < each; ++r)
    own[r] = r * threads + threadIdx.x < k ? best.candidates[r * threads + threadIdx.x] : worst();
  Sort(reinterpret_cast<Sort::TempStorage&>(best.candidates)).Sort(own, [](const Candidate& a, const Candidate& b) {
    return a < b;
  });
  __syncthreads();
#pragma unroll
  for (int r = 0; r < each; ++r) best.candidates[threadIdx.x * each + r] = own[r];
  __syncthreads();
}

}  // namespace cccl

CCCL_KERNEL(cccl_top_k, TopPlan) {
  using namespace cccl;
  constexpr int tile = threads * rows;
  __shared__ Best best;
  Sorter sorter(launch, state);
  const int round = plan.round, k = launch.inner;
  const unsigned pieces = plan.pieces, row = blockIdx.x / pieces, piece = blockIdx.x % pieces;
  Candidate* const halves = sorter.at<Candidate>(0);
  const i64 half = plan.candidates_a_half, start = row * launch.length,
            length = round ? plan.candidates_a_row : launch.length;
  const unsigned tiles = ((length + tile - 1) / tile - piece + pieces - 1) / pieces, bits = 32 - __clz(tiles - 1 | 1);
  // Reversing a counter's bits scatters the tiles.
  auto tile_start = [&](unsigned step) { return (i64(__brev(step) >> (32 - bits)) * pieces + piece) * tile; };
  best.begin(0);

  Candidate threshold = worst(), own[rows];
  unsigned waiting = 0;
#pragma unroll 1
  for (unsigned step = 0;;) {
    // The next tile, if the last one has gone in.
    const bool is_full = __syncthreads_or(waiting), is_done = !is_full && step >> bits;
    if (is_full || is_done) {
      best.cut_back(k);
      if (is_done) break;
      threshold = best.threshold;
    } else {
      const i64 first = tile_start(step) + threadIdx.x;
      do ++step;
      while (!(step >> bits) && tile_start(step) >= length);
      const int count = (clamp(length - first, 0, tile) + threads - 1) / threads;
      waiting = low_bits(count);
      if (round) {
#pragma unroll
        for (int r = 0; r < rows; ++r)
          if (r < count) own[r] = halves[(round - 1) % 2 * half + row * length + first + r * threads];
      } else {
        Input::Run<1> loaded[rows];
        load_rows(state, loaded, start + first, threads, count);
        if (threadIdx.x == 0 && !(step >> bits)) Input::prefetch(state, start + tile_start(step), tile, start + length);
#pragma unroll
        for (int r = 0; r < rows; ++r)
          if (r < count)
            own[r] = tagged(sorter.key(loaded[r].item(sorter, start + first + r * threads, 0)), first + r * threads);
      }
    }
    unsigned passing = 0;
#pragma unroll
    for (int r = 0; r < rows; ++r) passing |= unsigned(own[r] < threshold) << r;
    if ((waiting &= opaque(passing))) waiting = best.add(own, waiting);
  }

  if (pieces == 1) k <= threads ? best.sort_few(k) : sort_many(best, k);
  for (int i = threadIdx.x; i < k; i += threads) {
    if (pieces > 1) {
      halves[round % 2 * half + i64(blockIdx.x) * k + i] = best.candidates[i];
    } else {
      const i64 index = start + best.candidates[i].words[0];
      sorter.place(row, row + 1, start, start + i, Input::item(sorter, index), sorter.carry(index));
    }
  }
}
