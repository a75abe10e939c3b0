// Stores each item of the input in the output. A block takes one tile.
#pragma once

#include <cccl_parallel/values/port.cuh>

CCCL_KERNEL(cccl_transform) {
  using namespace cccl;
  constexpr int tile = threads * run * rows;
  Thread thread(launch, state);
  const i64 begin = i64(blockIdx.x) * tile;

  if (begin + tile <= launch.num_items && Output::Run<run>::aligned(state)) {
    const i64 first = begin + threadIdx.x * run;
    Input::Run<run> loaded[rows];
    load_rows(state, loaded, first, threads * run, rows);
#pragma unroll
    for (int r = 0; r < rows; ++r) {
      const i64 at = first + r * threads * run;
      Output::Run<run> results{};
#pragma unroll
      for (int k = 0; k < run; ++k) results.set_item(thread, at, k, loaded[r].item(thread, at, k));
      results.store(state, at);
    }
    return;
  }

  // The last tile, or an output that is off its alignment: item by item, with a few loads in flight.
  constexpr int batch = value_words <= 4 ? 4 : 1;
  const i64 end = min(begin + tile, launch.num_items);
#pragma unroll 1
  for (i64 first = begin + threadIdx.x; first < end; first += batch * threads) {
    Value values[batch];
#pragma unroll
    for (int k = 0; k < batch; ++k)
      if (first + k * threads < end) values[k] = Input::item(thread, first + k * threads);
#pragma unroll
    for (int k = 0; k < batch; ++k)
      if (first + k * threads < end) Output::set_item(thread, first + k * threads, values[k]);
  }
}
