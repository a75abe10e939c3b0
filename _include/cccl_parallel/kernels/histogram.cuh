// Counts the input's values, which are bin numbers: `num_groups` of them, or -1 for none.
//
// Each block counts in shared memory, with 32 or 16 bits a bin, or else straight in the scratch. Then the bins
// that come first take lines of a cache, so that the commonest do not queue up on one address.
// With 32 bits the scratch holds a row of counts for each block, so it needs no clearing; else it holds 64-bit totals.
// A second launch hands the counts out. A lone block with 32 bits does that itself.
#pragma once

#include <cccl_parallel/plans/histogram.h>
#include <cccl_parallel/values/port.cuh>

namespace cccl {

// A block takes 32 bins, and each of its warps some of the rows.
CCCL_INLINE void add_rows(Thread& thread, const unsigned* by_block, int bins, int blocks) {
  __shared__ u64 sums[warps][32];
  const int bin = blockIdx.x * 32 + lane_id();
  u64 sum = 0;
#pragma unroll 5
  for (int row = warp_id(); row < blocks && bin < bins; row += warps) sum += by_block[row * bins + bin];
  sums[warp_id()][lane_id()] = sum;
  __syncthreads();
  if (warp_id() || bin >= bins) return;
  for (int warp = 1; warp < warps; ++warp) sum += sums[warp][lane_id()];
  thread.note(cccl_count(&thread.state, bin, sum));
}

}  // namespace cccl

CCCL_KERNEL(cccl_histogram, HistogramPlan) {
  using namespace cccl;
  extern __shared__ unsigned counts[];
  Thread thread(launch, state);
  u64* const totals = reinterpret_cast<u64*>(launch.scratch);
  unsigned* const by_block = reinterpret_cast<unsigned*>(launch.scratch);
  const int bins = launch.num_groups, width = plan.bits_a_bin, cache_lines = plan.cache_lines;
  if (plan.stage == HistogramPlan::hand_out) {
    if (width == 32) return add_rows(thread, by_block, bins, plan.blocks);
    const i64 bin = i64(blockIdx.x) * threads + threadIdx.x;
    if (bin < bins) thread.note(cccl_count(&state, bin, totals[bin]));
    return;
  }
  for (int i = threadIdx.x; i < (width ? (i64(bins) * width + 31) / 32 : 2 * cache_lines); i += threads) counts[i] = 0;
  __syncthreads();

  // Without 32-bit counts, neighbours in one bin are added together, or they would queue up on one address.
  int last = 0, repeats = 0;
  auto flush = [&] {
    if (!width) {
      unsigned* const line = counts + __umulhi(last * 0x9E3779B1u, cache_lines);  // a bin plus one, and later its count
      unsigned owner = atomicAdd(line, 0);
      if (!owner) owner = atomicCAS(line, 0, last + 1);
      if (owner && owner != last + 1) return void(atomicAdd(&totals[last], u64(repeats)));
      if (atomicAdd(line + cache_lines, repeats) > ~unsigned(repeats)) atomicAdd(&totals[last], 1ULL << 32);
      return;
    }
    // Whoever takes a half-word past 0x8000 moves that much out. A block cannot add as much again meanwhile.
    const int shift = last % 2 * 16;
    const unsigned before = atomicAdd(&counts[last / 2], repeats << shift) >> shift & 0xFFFF;
    if (before < 0x8000 && before + repeats >= 0x8000)
      atomicSub(&counts[last / 2], 0x8000u << shift), atomicAdd(&totals[last], 0x8000ULL);
  };
  constexpr int stride = threads * run, tile = stride * rows;
#pragma unroll 1
  for (i64 first = i64(blockIdx.x) * tile + threadIdx.x * run; first < launch.num_items;
       first += i64(gridDim.x) * tile) {
    Input::Run<run> loaded[rows];
    const int remaining = clamp(launch.num_items - first, 0, tile);
    // Narrow counts are slow enough to leave memory idle.
    if (threadIdx.x == 0 && width < 32) Input::prefetch(state, first + i64(gridDim.x) * tile, tile, launch.num_items);
    load_remaining(state, loaded, first, stride, remaining);
    int found[rows * run];
#pragma unroll
    for (int i = 0; i < rows * run; ++i) {
      const int r = i / run, k = i % run;
      found[i] = r * stride + k < remaining ? loaded[r].item(thread, first + r * stride, k).narrow[0] : -1;
    }
    if (width == 32) {
#pragma unroll
      for (unsigned bin : found)
        atomicAdd(&counts[min(bin, unsigned(bins))], 1);  // a spare bin costs less than a branch
    } else {
#pragma unroll
      for (int bin : found) {
        if (bin < 0) continue;
        if (repeats && (bin != last || repeats == (width ? 2 : 1 << 30))) flush(), repeats = 0;
        last = bin, ++repeats;
      }
    }
  }
  if (repeats) flush();
  __syncthreads();

  for (int line = threadIdx.x; line < cache_lines && !width; line += threads)
    if (counts[line]) atomicAdd(&totals[counts[line] - 1], u64(counts[line + cache_lines]));
  for (int bin = threadIdx.x; bin < bins && width; bin += threads) {
    if (width == 16) {
      if (const u64 count = counts[bin / 2] >> bin % 2 * 16 & 0xFFFF) atomicAdd(&totals[bin], count);
    } else if (gridDim.x == 1) {
      thread.note(cccl_count(&state, bin, counts[bin]));
    } else {
      by_block[blockIdx.x * bins + bin] = counts[bin];
    }
  }
}
