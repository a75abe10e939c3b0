// A block's candidates for the first k, in shared memory, and the radix selection among them.
#pragma once

#include <cccl_parallel/parts/sorter.cuh>

namespace cccl {

struct Best {
  static constexpr int capacity = threads * run;
  Candidate candidates[capacity];
  Candidate threshold;
  int count;
  int lacking;  // how many of the k best share the threshold's bytes so far; 0 once that is all that share them
  unsigned digit_counts[digits];

  static CCCL_INLINE unsigned char& digit(Candidate& candidate, int byte) {
    return reinterpret_cast<unsigned char*>(&candidate)[byte];
  }

  // A barrier must follow.
  CCCL_INLINE void begin(int held) {
    if (threadIdx.x == 0) count = held;
    if (threadIdx.x < digits) digit_counts[threadIdx.x] = 0;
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

  // Sorts up to `threads` candidates, by counting those that precede each.
  CCCL_INLINE void sort_few(int k) {
    const Candidate own = candidates[threadIdx.x];
    int place = 0;
    for (int other = threadIdx.x < k ? 0 : k; other < k; ++other) place += candidates[other] < own;
    __syncthreads();
    if (threadIdx.x < k) candidates[place] = own;
    __syncthreads();
  }
};

}  // namespace cccl
