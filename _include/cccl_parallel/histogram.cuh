// Counts the input's values, which are bin numbers: `num_groups` of them, or -1 for none.
//
// Each block counts in shared memory, `across` bits a bin, or straight in the scratch if `across` is 0.
// The scratch holds `share` 64-bit counts, which stage 1 hands out. A lone block needs none, and does that itself.
#pragma once

#include "port.cuh"

CCCL_KERNEL(cccl_histogram) {
  using namespace cccl;
  extern __shared__ unsigned counts[];
  Thread thread(launch, state);
  u64* const totals = reinterpret_cast<u64*>(launch.scratch);
  const int bins = launch.num_groups, width = launch.split.across;
  if (launch.split.stage == 1) {
    const i64 bin = i64(blockIdx.x) * threads + threadIdx.x;
    if (bin < bins) thread.note(cccl_count(&state, bin, totals[bin]));
    return;
  }
  for (int i = threadIdx.x; i < (i64(bins) * width + 31) / 32; i += threads) counts[i] = 0;
  __syncthreads();

  // Without 32-bit counts, neighbours in one bin are added together, or they would queue up on one address.
  int last = 0, repeats = 0;
  auto flush = [&] {
    if (!width) return void(atomicAdd(&totals[last], u64(repeats)));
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
    if (threadIdx.x == 0) Input::prefetch(state, first + i64(gridDim.x) * tile, tile, launch.num_items);
    load_remaining(state, loaded, first, stride, remaining);
    int found[rows * run];
#pragma unroll
    for (int i = 0; i < rows * run; ++i) {
      const int r = i / run, k = i % run;
      found[i] = r * stride + k < remaining ? loaded[r].item(thread, first + r * stride, k).narrow[0] : -1;
    }
    if (width == 32) {
#pragma unroll
      for (int bin : found)
        if (bin >= 0) atomicAdd(&counts[bin], 1);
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

  for (int bin = threadIdx.x; bin < bins && width; bin += threads) {
    const u64 count = width == 32 ? counts[bin] : counts[bin / 2] >> bin % 2 * 16 & 0xFFFF;
    if (!launch.split.share)
      thread.note(cccl_count(&state, bin, count));
    else if (count)
      atomicAdd(&totals[bin], count);
  }
}
