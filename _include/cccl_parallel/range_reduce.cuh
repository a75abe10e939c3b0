// Reduces ranges that may overlap or leave gaps. A lane takes a short range, and the whole warp a long one.
//
// When ranges are few, each is cut into `pieces`, which a second launch joins. A warp takes `across` such tasks.
#pragma once

#include "port.cuh"
#include "totals.cuh"

namespace cccl {

constexpr int short_range = 32;

struct Range {
  i64 begin = 0, length = 0;
};

CCCL_INLINE Range range_of(Thread& thread, i64 group) {
  i64 begin = thread.offset(group), end = -1;
  thread.note(cccl_end(&thread.state, group, &end));
  if (0 <= begin && begin <= end && end <= thread.launch.num_items) return {begin, end - begin};
  thread.note(bad_offsets);
  return {};
}

// Every lane receives the total.
CCCL_INLINE Value fold_long(Thread& thread, i64 begin, i64 length) {
  WarpTotal total;
#pragma unroll 1
  for (i64 done = 0; done < length; done += 32 * run)
    total.add(thread, warp_fold(thread, min(length - done, i64(32 * run)),
                                [&](int i) { return Input::item(thread, begin + done + i); }));
  return from_lane(total.get(thread), 0);
}

}  // namespace cccl

CCCL_KERNEL(cccl_range_reduce) {
  using namespace cccl;
  Thread thread(launch, state);
  Value* const partials = reinterpret_cast<Value*>(launch.scratch);
  const i64 warp = i64(blockIdx.x) * warps + warp_id(), pieces = launch.split.pieces;
  auto piece_length = [&](Range range) { return max((range.length + pieces - 1) / pieces, i64(32 * run)); };

  if (launch.split.stage == 1) {
    if (warp >= launch.num_groups) return;
    const Range range = range_of(thread, warp);
    const int count = (range.length + piece_length(range) - 1) / piece_length(range);
    const Value total = warp_fold(thread, count, [&](int i) { return partials[warp * pieces + i]; });
    if (lane_id() == 0) thread.finish(warp, count > 0, total);
    return;
  }

  const i64 task = warp * launch.split.across + lane_id();
  const bool has_task = lane_id() < launch.split.across && task < launch.num_groups * pieces;
  Range range = has_task ? range_of(thread, pieces > 1 ? task / pieces : task) : Range{};
  if (pieces > 1) {
    const i64 each = piece_length(range), skipped = task % pieces * each;
    range = {range.begin + skipped, min(range.length - skipped, each)};
  }
  Value total = fold(thread, range.length <= short_range ? range.length : 0,
                     [&](int i) { return Input::item(thread, range.begin + i); });
  for (unsigned waiting = __ballot_sync(all_lanes, range.length > short_range); waiting; waiting &= waiting - 1) {
    const int owner = __ffs(waiting) - 1;
    const Value folded =
        fold_long(thread, __shfl_sync(all_lanes, range.begin, owner), __shfl_sync(all_lanes, range.length, owner));
    if (lane_id() == owner) total = folded;
  }
  if (has_task && pieces > 1) partials[task] = total;
  if (has_task && pieces == 1) thread.finish(task, range.length > 0, total);
}
