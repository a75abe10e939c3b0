// Gathers integers by label in shared memory, and hands them to cccl_count(column * num_groups + label, amount), which
// must add atomically. Integers commute, so timing changes no result.
//
// A value is its label plus one or else 0, a column, and signed 32-bit digits from that column up, of a long number
// with `inner` columns. A block holds the columns that most of its first items use, and hands on the rest at once.
// With `key_bytes` there is one column, the digits are an unsigned rank, and the largest counts instead of the sum.
#pragma once

#include <cccl_parallel/plans/table.h>
#include <cccl_parallel/values/port.cuh>

namespace cccl {

constexpr int num_digits = narrow_words - 2;

struct Sums {
  int* cells;
  int labels, lowest, width;

  // Returns what is to be carried.
  CCCL_INLINE int add_digit(int cell, i64 digit) const {
    return int((atomicAdd(&cells[cell], int(digit)) + digit + 0x80000000) >> 32);
  }

  // All lanes call it.
  CCCL_INLINE void add(Thread& thread, Value value) const {
    const int label = value.narrow[0] - 1, column = value.narrow[1];
    const bool is_held = column >= lowest && column + num_digits <= lowest + width;
    int carried = 0;
    unsigned rest = 0;
#pragma unroll
    for (int d = 0; d < num_digits; ++d) rest |= value.narrow[2 + d];
    if (label >= 0 && rest && is_held) {
#pragma unroll
      for (int d = 0; d < num_digits; ++d)
        carried = add_digit((column + d - lowest) * labels + label, i64(int(value.narrow[2 + d])) + carried);
      rest = carried;
    }
    if (__builtin_expect(!__any_sync(all_lanes, label >= 0 && rest), 1)) return;
    auto hand_on = [&](int at, int digit) {
      if (digit) thread.note(cccl_count(&thread.state, i64(at) * labels + label, digit));
    };
    int top = column + num_digits;
    if (carried && top < lowest + width) carried = add_digit((top++ - lowest) * labels + label, carried);
    hand_on(top, carried);
#pragma unroll
    for (int d = 0; d < num_digits; ++d) hand_on(column + d, label >= 0 && !is_held ? value.narrow[2 + d] : 0);
    __syncwarp();
  }
};

// All threads bring an item. Of equal choices the one with room on both sides wins.
CCCL_INLINE int lowest_column(Value sample, int columns, int width) {
  __shared__ unsigned uses[most_tally_columns], best;
  if (threadIdx.x < columns) uses[threadIdx.x] = 0;
  if (threadIdx.x == 0) best = 0;
  __syncthreads();
  if (sample.narrow[0] && sample.narrow[2] | sample.narrow[narrow_words - 1]) atomicAdd(&uses[sample.narrow[1]], 1);
  __syncthreads();
  if (threadIdx.x + width <= columns) {
    unsigned score = 0;
    for (int i = 0; i <= width - num_digits; ++i)
      score += uses[threadIdx.x + i] * (i && i < width - num_digits ? 9 : 8);
    atomicMax(&best, score * most_tally_columns + threadIdx.x);
  }
  __syncthreads();
  return best % most_tally_columns;
}

}  // namespace cccl

CCCL_KERNEL(cccl_tally, TallyPlan) {
  using namespace cccl;
  extern __shared__ __align__(16) int cells[];
  Thread thread(launch, state);
  constexpr int stride = threads * run, tile = stride * rows, cell_words = key_bytes > 4 ? 2 : 1;
  const int labels = launch.num_groups, width = plan.width;
  const i64 start = i64(blockIdx.x) * tile + threadIdx.x * run;
  for (int i = threadIdx.x; i < labels * width * cell_words; i += threads) cells[i] = 0;
  Sums sums{cells, labels, 0, width};
  if (!key_bytes && width < launch.inner)
    sums.lowest = lowest_column(start < launch.num_items ? Input::item(thread, start) : Value{}, launch.inner, width);
  __syncthreads();

  auto add = [&](Value value) {
    if constexpr (key_bytes) {
      const int label = value.narrow[0] - 1;
      const u64 rank = cell_words == 2 ? u64(value.narrow[narrow_words - 1]) << 32 | value.narrow[2] : value.narrow[2];
      if (label < 0) return;
      if (!width) return thread.note(cccl_count(&state, label, rank));
      if constexpr (cell_words == 2) atomicMax(reinterpret_cast<u64*>(cells) + label, rank);
      if constexpr (cell_words == 1) atomicMax(reinterpret_cast<unsigned*>(cells) + label, unsigned(rank));
    } else {
      sums.add(thread, value);
    }
  };
#pragma unroll 1
  for (i64 first = start; first - threadIdx.x * run < launch.num_items; first += i64(gridDim.x) * tile) {
    Input::Run<run> loaded[rows];
    const int remaining = clamp(launch.num_items - first, 0, tile);
    if (threadIdx.x == 0) Input::prefetch(state, first + i64(gridDim.x) * tile, tile, launch.num_items);
    load_remaining(state, loaded, first, stride, remaining);
#pragma unroll
    for (int i = 0; i < rows * run; ++i)
      add(i / run * stride + i % run < remaining ? loaded[i / run].item(thread, first + i / run * stride, i % run)
                                                 : Value{});
  }
  __syncthreads();

  for (int i = threadIdx.x; i < labels * width; i += threads) {
    const i64 amount = cell_words == 2 ? reinterpret_cast<i64*>(cells)[i]
                       : key_bytes     ? i64(unsigned(cells[i]))
                                       : cells[i];
    if (amount) thread.note(cccl_count(&state, i64(sums.lowest) * labels + i, amount));
  }
}
