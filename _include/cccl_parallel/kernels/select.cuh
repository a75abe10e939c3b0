// Keeps the flagged items, in order, in one pass.
// With by_flags it also reduces the items from each flagged one up to the next, which makes it reduce_by_key.
//
// A warp packs what it keeps in shared memory, learns how much came before, and then stores it in order.
#pragma once

#include <cccl_parallel/plans/scan.h>
#include <cccl_parallel/parts/carry.cuh>
#include <cccl_parallel/values/port.cuh>

namespace cccl {

constexpr bool folds = mode & CCCL_BY_FLAGS;
constexpr int row_items = 32 * run, warp_items = rows * row_items, tile_items = warps * warp_items;
static_assert(!folds || rows == 1);

struct Packed {
  Kept kept[warp_items];
  Value totals[folds ? warp_items : 1];  // of the group that ends just before each kept item
};

// Packs one row after the `own.count` items that the warp has kept so far. `valid` counts the lane's items.
template <bool IsFull>
CCCL_INLINE void pack_row(Thread& thread, int part, Input::Run<run>& loaded, i64 first, int valid, Packed& packed,
                          Stretch<folds, true>& own, bool& starts_flagged) {
  unsigned flags = 0;
#pragma unroll
  for (int k = 0; k < run; ++k)
    if (IsFull || k < valid) flags |= unsigned(loaded.flag(thread, part, first, k)) << k;
  flags = opaque(flags);
  const int running = running_count(__popc(flags)), first_slot = int(own.count) + running - __popc(flags);
  own.count += __shfl_sync(all_lanes, running, 31);

  Value total{};
  int slot = first_slot;
#pragma unroll
  for (int k = 0; k < run; ++k) {
    if (flags >> k & 1) {
      alignas(8) Kept kept{};
      loaded.pick(thread, first, k, &kept);
      packed.kept[slot] = kept;
      if constexpr (folds) packed.totals[slot] = total;
      ++slot;
    }
    if constexpr (folds)
      if (IsFull || k < valid) {
        const Value item = loaded.item(thread, first, k);
        total = k == 0 || flags >> k & 1 ? item : thread.combine(total, item);
      }
  }

  // A lane's first group began in an earlier lane.
  if constexpr (folds) {
    const unsigned heads = __ballot_sync(all_lanes, flags), with_items = __ballot_sync(all_lanes, valid > 0);
    total = thread.warp_scan(total, heads | ~with_items | 1);
    const Value before = from_lane(total, lane_id() - 1);
    if (flags && lane_id())
      packed.totals[first_slot] = flags & 1 ? before : thread.combine(before, packed.totals[first_slot]);
    own.value = from_lane(total, __popc(with_items) - 1), own.has_head = heads || !with_items;
    starts_flagged = flags & 1;
  }
}

}  // namespace cccl

CCCL_KERNEL(cccl_select, SelectPlan) {
  using namespace cccl;
  __shared__ Packed of_warps[warps];
  Thread thread(launch, state);
  Packed& packed = of_warps[warp_id()];
  const int lane = lane_id(), part = plan.part;
  const i64 begin = i64(blockIdx.x) * tile_items + warp_id() * warp_items, first = begin + lane * run;
  const int remaining = clamp(launch.num_items - first, 0, warp_items);
  if (threadIdx.x == 0) Input::prefetch(state, begin + plan.ahead, tile_items, launch.num_items);

  Input::Run<run> loaded[rows];
  load_remaining(state, loaded, first, row_items, remaining);
  Stretch<folds, true> own{};
  bool starts_flagged = false;
  if (begin + warp_items <= launch.num_items) {
#pragma unroll
    for (int r = 0; r < rows; ++r)
      pack_row<true>(thread, part, loaded[r], first + r * row_items, run, packed, own, starts_flagged);
  } else {
#pragma unroll 1
    for (int r = 0; r < rows; ++r) {
      pack_row<false>(thread, part, loaded[0], first + r * row_items, remaining - r * row_items, packed, own,
                      starts_flagged);
#pragma unroll
      for (int later = 1; later < rows; ++later) loaded[later - 1] = loaded[later];
    }
  }

  const auto before = carry_into_warp(thread, part * plan.boxes_a_part, own);
  if constexpr (folds)
    if (lane == 0 && own.count && begin)
      packed.totals[0] = starts_flagged ? before.value : thread.combine(before.value, packed.totals[0]);
#pragma unroll(kept_words <= 4 ? 4 : 1)
  for (int slot = lane; slot < int(own.count); slot += 32) {
    alignas(8) const Kept kept = packed.kept[slot];
    thread.note(cccl_keep(&state, part, before.count + slot, &kept));
    if constexpr (folds)
      if (before.count + slot) thread.finish(before.count + slot - 1, true, packed.totals[slot]);
  }

  // The warp with the last item, or the first warp if there are none, completes the result.
  if (lane == 0 && begin <= max(launch.num_items - 1, 0LL) && launch.num_items <= begin + warp_items) {
    own.extend(thread, before);
    thread.note(cccl_count(&state, part, own.count));
    if constexpr (folds)
      if (own.count) thread.finish(own.count - 1, true, own.value);
  }
}
