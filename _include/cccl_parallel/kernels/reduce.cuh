// Reduces the whole input in one launch. The order of the operator's calls depends on the length and the grid alone.
#pragma once

#include <cccl_parallel/plans/reduce.h>
#include <cccl_parallel/parts/mailbox.cuh>
#include <cccl_parallel/parts/totals.cuh>
#include <cccl_parallel/values/port.cuh>

namespace cccl {

constexpr int tile_runs = 32 * rows;
using Box = Mailbox<value_words>;

CCCL_INLINE void send(Box box, Value value) {
  Box::Message message = {};
  split(value, message);
  box.send(message);
}

CCCL_INLINE Value take(Box box) {
  Box::Message message;
  box.wait(message);
  box.clear();
  Value value;
  join(message, value);
  return value;
}

// Folds the `count` runs from run `first` into the warp's leading lanes, in order unless the operator commutes.
// Returns how many lanes hold a value.
CCCL_INLINE int fold_tile(Thread& thread, i64 first, int count, Value& value) {
  const int lane = lane_id();
  const int own_rows = (count - lane + 31) / 32;
  const i64 item = (first + lane) * run;
  Input::Run<run> loaded[rows];
  load_rows(thread.state, loaded, item, 32 * run, own_rows);

  if constexpr (commutative || rows == 1) {
#pragma unroll
    for (int r = 0; r < rows; ++r)
      if (r < own_rows) {
        const Value part = loaded[r].fold(thread, item + r * 32 * run);
        value = r ? thread.combine(value, part) : part;
      }
    return min(count, 32);
  } else {
    // Coalesced loads leave a lane with runs that lie 32 apart. Trade them for neighbouring ones.
    __shared__ __align__(16) Value exchange[warps][tile_runs];
    Value* parts = exchange[warp_id()];
#pragma unroll
    for (int r = 0; r < rows; ++r)
      if (r < own_rows) parts[r * 32 + lane] = loaded[r].fold(thread, item + r * 32 * run);
    __syncwarp();
#pragma unroll
    for (int r = 0; r < rows; ++r)
      if (lane * rows + r < count) value = r ? thread.combine(value, parts[lane * rows + r]) : parts[lane * rows];
    __syncwarp();
    return (count + rows - 1) / rows;
  }
}

// Lane 0 receives the total of the warp's tiles: neighbouring ones to keep order, else every `num_warps`-th.
CCCL_INLINE Value fold_share(Thread& thread, const ReducePlan& plan, i64 runs, i64 tiles, int warp, int num_warps) {
  i64 tile = warp, end = tiles;
  if constexpr (!commutative) {
    const i64 each = plan.tiles_a_warp, extra = tiles - each * num_warps;
    tile = warp * each + min(i64(warp), extra);
    end = tile + each + (warp < extra);
  }
  // If the operator commutes, the lanes keep their own totals for several tiles.
  constexpr int most_tiles = !commutative ? 1 : mode & CCCL_ROUNDS ? 8 : 1 << 30;
  WarpTotal total;
  Value own{};
  int taken = 0, lanes = 0;
#pragma unroll 1
  for (; tile < end; tile += commutative ? num_warps : 1) {
    if (__builtin_expect(taken == most_tiles, !commutative)) {
      total.add(thread, thread.warp_reduce(own, lanes));
      taken = lanes = 0;
    }
    Value value{};
    const int holders = fold_tile(thread, tile * tile_runs, min(runs - tile * tile_runs, i64(tile_runs)), value);
    if (lane_id() < holders) own = taken ? thread.combine(own, value) : value;
    lanes = max(lanes, holders), ++taken;
  }
  own = thread.warp_reduce(own, lanes);
  if (__builtin_expect(!total.count, 1)) return own;
  total.add(thread, own);
  return total.get(thread);
}

// Thread 0 receives the lane-0 values of the first `count` warps, combined in order.
CCCL_INLINE Value join_warps(Thread& thread, Value value, int count, Value* shared) {
  if (lane_id() == 0) shared[warp_id()] = value;
  __syncthreads();
  if (warp_id() == 0) value = thread.warp_reduce(shared[min(lane_id(), warps - 1)], count);
  return value;
}

}  // namespace cccl

CCCL_KERNEL(cccl_reduce, ReducePlan) {
  using namespace cccl;
  __shared__ Value of_warps[2][warps], of_block;
  Thread thread(launch, state);
  const i64 runs = launch.num_items / run, tiles = (runs + tile_runs - 1) / tile_runs;
  const int senders = gridDim.x - 1, first_warp = blockIdx.x * warps;

  // Every block reduces its share of the whole runs, and all but the last send theirs.
  Value value = fold_share(thread, plan, runs, tiles, first_warp + warp_id(), gridDim.x * warps);
  value = join_warps(thread, value, min(tiles - first_warp, i64(warps)), of_warps[0]);
  if (blockIdx.x < senders) {
    if (threadIdx.x == 0) send(Box(launch, blockIdx.x), value);
    return;
  }

  // The last block joins the blocks' totals and the items left over after the last whole run.
  const int totals = senders + (runs > 0), count = totals + launch.num_items % run;
  if (count > (runs > 0)) {
    if (threadIdx.x == 0) of_block = value;
    __syncthreads();
    const int each = (count + threads - 1) / threads, holders = each == 1 ? count : (count + each - 1) / each;
    const int first = threadIdx.x * each;
#pragma unroll 1
    for (int i = first; i < min(first + each, count); ++i) {
      const Value part = i < senders  ? take(Box(launch, i))
                         : i < totals ? of_block
                                      : Input::item(thread, runs * run + i - totals);
      value = i > first ? thread.combine(value, part) : part;
    }
    value = thread.warp_reduce(value, max(0, min(holders - 32 * warp_id(), 32)));
    value = join_warps(thread, value, (holders + 31) / 32, of_warps[1]);
  }
  if (threadIdx.x == 0) thread.finish(0, count > 0, value);
}
