// Selects the first `inner` items of each row, in the order of their ranks and then their indices.
//
// A block streams its piece of a row past a threshold: the worst of the best so far. What passes collects in shared
// memory, and when that is full it is cut back. Tiles are taken in a scattered order, so that sorted input passes no
// more often than random input. Further launches select among the `pieces` results, and the last sorts what is left.
#pragma once

#include <cub/block/block_merge_sort.cuh>

#include "sorter.cuh"

namespace cccl {

constexpr int capacity = threads * run;

constexpr int sorted_rows = (run + 1) / 2;
using CandidateSort = cub::BlockMergeSort<Candidate, threads, sorted_rows>;

struct Best {
  union {
    Candidate candidates[capacity];
    CandidateSort::TempStorage sorting;
  };
  Candidate threshold;
  int count;
  int lacking;  // how many of the k best share the threshold's bytes so far; 0 once that is all that share them
  unsigned digit_counts[digits];

  static CCCL_INLINE unsigned char& digit(Candidate& candidate, int byte) {
    return reinterpret_cast<unsigned char*>(&candidate)[byte];
  }

  // Adds those of a thread's candidates that are `waiting`, while there is room. Returns those that still wait.
  template <int Rows>
  CCCL_INLINE unsigned add(const Candidate (&own)[Rows], unsigned waiting) {
    int slot = waiting ? atomicAdd(&count, __popc(waiting)) : 0;
#pragma unroll
    for (int r = 0; r < Rows; ++r)
      if (waiting >> r & 1 && slot < capacity) candidates[slot++] = own[r], waiting ^= 1u << r;
    return waiting;
  }

  // One warp finds the digit of the `wanted`-th counted candidate, and clears the counts.
  CCCL_INLINE void choose_digit(int byte, int wanted) {
    constexpr int each = digits / 32;
    int own[each], total = 0;
#pragma unroll
    for (int i = 0; i < each; ++i) total += own[i] = digit_counts[lane_id() * each + i];
    wanted -= running_count(total) - total;
#pragma unroll
    for (int i = 0; i < each; wanted -= own[i++]) {
      digit_counts[lane_id() * each + i] = 0;
      if (0 < wanted && wanted <= own[i])
        digit(threshold, byte) = lane_id() * each + i, lacking = wanted < own[i] ? wanted : 0;
    }
  }

  // Keeps the best k, in no order. The threshold is found a byte at a time, from the top.
  CCCL_INLINE void cut_back(int k) {
    const unsigned held = low_bits((min(count, capacity) - int(threadIdx.x) + threads - 1) / threads);
    if (threadIdx.x == 0) threshold = worst();
    unsigned tied = held;
#pragma unroll 1
    for (int byte = sizeof(Candidate) - 1, wanted = k; wanted; --byte, wanted = lacking) {
      int own[run];
#pragma unroll
      for (int r = 0; r < run; ++r) own[r] = digit(candidates[r * threads + threadIdx.x], byte);
#pragma unroll
      for (int r = 0; r < run; ++r)
        if (tied >> r & 1) atomicAdd(&digit_counts[own[r]], 1);
      __syncthreads();
      if (warp_id() == 0) choose_digit(byte, wanted), count = 0;
      __syncthreads();
#pragma unroll
      for (int r = 0; r < run; ++r) tied &= ~(unsigned(own[r] != digit(threshold, byte)) << r);
    }
    Candidate own[run];
    unsigned chosen = 0;
#pragma unroll
    for (int r = 0; r < run; ++r)
      chosen |= unsigned(!(threshold < (own[r] = candidates[r * threads + threadIdx.x]))) << r;
    __syncthreads();
    add(own, opaque(chosen & held));
    __syncthreads();
  }

  CCCL_INLINE void sort(int k) {
    Candidate own[sorted_rows];
#pragma unroll
    for (int r = 0; r < sorted_rows; ++r)
      own[r] = r * threads + threadIdx.x < k ? candidates[r * threads + threadIdx.x] : worst();
    if (k <= threads) {
      // So few are placed sooner by counting those that precede them.
      int place = 0;
      for (int other = threadIdx.x < k ? 0 : k; other < k; ++other) place += candidates[other] < own[0];
      __syncthreads();
      if (threadIdx.x < k) candidates[place] = own[0];
    } else {
      CandidateSort(sorting).Sort(own, [](const Candidate& a, const Candidate& b) { return a < b; });
      __syncthreads();
#pragma unroll
      for (int r = 0; r < sorted_rows; ++r) candidates[threadIdx.x * sorted_rows + r] = own[r];
    }
    __syncthreads();
  }
};

}  // namespace cccl

// After stage 0, a row has `share` candidates, in the half of the scratch that the stage before wrote.
// A half holds `across` candidates.
CCCL_KERNEL(cccl_top_k) {
  using namespace cccl;
  constexpr int tile = threads * rows;
  __shared__ Best best;
  Sorter sorter(launch, state);
  const int stage = launch.split.stage, k = launch.inner;
  const unsigned pieces = launch.split.pieces, row = blockIdx.x / pieces, piece = blockIdx.x % pieces;
  Candidate* const halves = sorter.at<Candidate>(0);
  const i64 half = launch.split.across, start = row * launch.length,
            length = stage ? launch.split.share : launch.length;
  const unsigned tiles = ((length + tile - 1) / tile - piece + pieces - 1) / pieces, bits = 32 - __clz(tiles - 1 | 1);
  // Reversing a counter's bits scatters the tiles.
  auto tile_start = [&](unsigned step) { return (i64(__brev(step) >> (32 - bits)) * pieces + piece) * tile; };
  if (threadIdx.x == 0) best.count = 0;
  if (threadIdx.x < digits) best.digit_counts[threadIdx.x] = 0;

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
      if (stage) {
#pragma unroll
        for (int r = 0; r < rows; ++r)
          if (r < count) own[r] = halves[(stage - 1) % 2 * half + row * length + first + r * threads];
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

  if (pieces == 1) best.sort(k);
  for (int i = threadIdx.x; i < k; i += threads) {
    if (pieces > 1) {
      halves[stage % 2 * half + i64(blockIdx.x) * k + i] = best.candidates[i];
    } else {
      const i64 index = start + best.candidates[i].words[0];
      sorter.place(row, row + 1, start, start + i, Input::item(sorter, index), sorter.carry(index));
    }
  }
}
