// Selects the first `inner` items of each row, in the order of their ranks and then their indices.
//
// A block streams its piece of a row past a threshold: the worst of the best so far. What passes collects in shared
// memory, and when that is full it is sorted and cut back. Tiles are taken in a scattered order, so that sorted input
// passes no more often than random input. Further launches select among the `pieces` results in the same way.
#pragma once

#include <cub/block/block_merge_sort.cuh>

#include "port.cuh"
#include "ranks.cuh"

namespace cccl {

constexpr int rank_words = (key_bytes + 3) / 4, capacity = threads * run;

// The index is the least significant word.
struct alignas(rank_words % 2 ? 8 : 4) Candidate {
  unsigned words[rank_words + 1];

  static CCCL_INLINE Candidate worst() {
    Candidate result;
    for (unsigned& word : result.words) word = 0xFFFFFFFF;
    return result;
  }

  CCCL_INLINE bool operator<(const Candidate& other) const {
    bool is_less = (u64(words[1]) << 32 | words[0]) < (u64(other.words[1]) << 32 | other.words[0]);
#pragma unroll
    for (int i = 2; i <= rank_words; ++i) is_less = words[i] == other.words[i] ? is_less : words[i] < other.words[i];
    return is_less;
  }
};

CCCL_INLINE Candidate candidate(Thread& thread, Value value, unsigned index) {
  Candidate result{{index}};
#pragma unroll
  for (int i = 0; i < rank_words; ++i) result.words[i + 1] = rank_of(thread, value, i / 2) >> 32 * (i % 2);
  return result;
}

template <int Rows>
using CandidateSort = cub::BlockMergeSort<Candidate, threads, Rows>;

struct Best {
  union {
    Candidate candidates[capacity];
    CandidateSort<run>::TempStorage sorting_all;
    CandidateSort<1>::TempStorage sorting_few;
  };
  int count;

  template <int Rows>
  CCCL_INLINE void sort(typename CandidateSort<Rows>::TempStorage& storage, int k) {
    Candidate own[Rows];
#pragma unroll
    for (int r = 0; r < Rows; ++r)
      own[r] = r * threads + threadIdx.x < count ? candidates[r * threads + threadIdx.x] : Candidate::worst();
    __syncthreads();
    CandidateSort<Rows>(storage).Sort(own, [](const Candidate& a, const Candidate& b) { return a < b; });
    __syncthreads();
#pragma unroll
    for (int r = 0; r < Rows; ++r)
      if (threadIdx.x * Rows + r < k) candidates[threadIdx.x * Rows + r] = own[r];
    if (threadIdx.x == 0) count = k;
    __syncthreads();
  }

  CCCL_INLINE void cut_back(int k) { max(count, k) <= threads ? sort<1>(sorting_few, k) : sort<run>(sorting_all, k); }
};

}  // namespace cccl

// After stage 0, a row has `share` candidates, in the half of the scratch that the stage before wrote.
// A half holds `across` candidates.
CCCL_KERNEL(cccl_top_k) {
  using namespace cccl;
  constexpr int tile = threads * rows;
  __shared__ Best best;
  Thread thread(launch, state);
  const int stage = launch.split.stage, k = launch.inner;
  const unsigned pieces = launch.split.pieces, row = blockIdx.x / pieces, piece = blockIdx.x % pieces;
  Candidate* const halves = reinterpret_cast<Candidate*>(launch.scratch);
  const i64 half = launch.split.across, start = row * launch.length,
            length = stage ? launch.split.share : launch.length;
  const unsigned tiles = ((length + tile - 1) / tile - piece + pieces - 1) / pieces, bits = 32 - __clz(tiles | 1);
  if (threadIdx.x == 0) best.count = 0;
  __syncthreads();

  Candidate threshold = Candidate::worst(), own[rows];
  unsigned waiting = 0;
#pragma unroll 1
  for (unsigned step = 0;;) {
    // The next tile, if the last one has gone in. Reversing a counter's bits scatters them.
    const bool is_full = __syncthreads_or(waiting), is_done = !is_full && step >> bits;
    if (is_full || is_done) {
      best.cut_back(k);
      if (is_done) break;
      threshold = best.candidates[k - 1];
    } else {
      const unsigned which = __brev(step++) >> (32 - bits);
      const i64 first = (i64(which) * pieces + piece) * tile + threadIdx.x;
      const int count = which < tiles ? (clamp(length - first, 0, tile) + threads - 1) / threads : 0;
      waiting = low_bits(count);
      if (stage) {
#pragma unroll
        for (int r = 0; r < rows; ++r)
          if (r < count) own[r] = halves[(stage - 1) % 2 * half + row * length + first + r * threads];
      } else {
        Input::Run<1> loaded[rows];
        load_rows(state, loaded, start + first, threads, count);
#pragma unroll
        for (int r = 0; r < rows; ++r)
          if (r < count)
            own[r] = candidate(thread, loaded[r].item(thread, start + first + r * threads, 0), first + r * threads);
      }
    }
    unsigned passing = 0;
#pragma unroll
    for (int r = 0; r < rows; ++r) passing |= unsigned(own[r] < threshold) << r;
    if ((waiting &= opaque(passing))) {
      int slot = atomicAdd(&best.count, __popc(waiting));
#pragma unroll
      for (int r = 0; r < rows; ++r)
        if (waiting >> r & 1 && slot < capacity) best.candidates[slot++] = own[r], waiting ^= 1u << r;
    }
  }

  for (int i = threadIdx.x; i < k; i += threads) {
    if (pieces > 1) {
      halves[stage % 2 * half + i64(blockIdx.x) * k + i] = best.candidates[i];
    } else {
      const i64 index = start + best.candidates[i].words[0];
      const Value value = Input::item(thread, index);
      thread.note(cccl_place(&state, row, start, start + i, &value, &index));
    }
  }
}
