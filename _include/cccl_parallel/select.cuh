// Keeps the flagged items, in order, in one pass. `stage` is the part to select.
//
// Neighbouring lanes hold neighbouring items, so the ones that they keep are neighbours in the output too.
#pragma once

#include "carry.cuh"
#include "port.cuh"

CCCL_KERNEL(cccl_select) {
  using namespace cccl;
  using Kept = Stretch<false, true>;
  __shared__ i64 before_warps[warps];
  Thread thread(launch, state);
  const int lane = lane_id(), part = launch.split.stage;
  const i64 first = (i64(blockIdx.x) * warps + warp_id()) * 32 * rows + lane;
  const int own_rows = (clamp(launch.num_items - first, 0, 32 * rows) + 31) / 32;

  Input::Run<1> loaded[rows];
  load_rows(state, loaded, first, 32, own_rows);
  unsigned flags = 0;
#pragma unroll
  for (int r = 0; r < rows; ++r)
    if (r < own_rows) flags |= unsigned(loaded[r].flag(thread, part, first + 32 * r, 0)) << r;
  const int in_warp = running_count(__popc(flags));
  if (lane == 31) before_warps[warp_id()] = in_warp;
  __syncthreads();

  if (warp_id() == 0) {
    const int count = lane < warps ? before_warps[lane] : 0, running = running_count(count);
    const int in_tile = __shfl_sync(all_lanes, running, 31);
    const Kept earlier = look_back(thread, part * launch.split.share, blockIdx.x, gridDim.x, Kept{{}, false, in_tile});
    const i64 before = __shfl_sync(all_lanes, earlier.count, 0);
    if (lane < warps) before_warps[lane] = before + running - count;
    if (lane == 0 && blockIdx.x == gridDim.x - 1) thread.note(cccl_count(&state, part, before + in_tile));
  }
  __syncthreads();

  const i64 before = before_warps[warp_id()];
  int done = 0;
#pragma unroll
  for (int r = 0; r < rows; ++r) {
    const unsigned kept = __ballot_sync(all_lanes, flags >> r & 1);
    if (flags >> r & 1) loaded[r].keep(thread, part, before + (done + __popc(kept & low_bits(lane))), first + 32 * r, 0);
    done += __popc(kept);
  }
}
