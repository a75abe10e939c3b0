// Folds each of `num_groups` segments into a table of `inner` slots, in order. cccl_label gives each item's slot.
//
// A warp owns a stretch of the items and a table. Of 32 neighbours, those with one slot are combined as a tree, and the
// last of them updates the table.
#pragma once

#include <cccl_parallel/plans/table.h>
#include <cccl_parallel/values/port.cuh>

namespace cccl {

struct Table {
  Record* values;
  unsigned* lanes;  // those that now hold an item for the slot
  bool* has_value;

  CCCL_INLINE Table(char* memory, int slots, int which) {
    const int padded = (slots + 7) / 8 * 8;
    values = reinterpret_cast<Record*>(memory + which * table_bytes(slots, value_words));
    lanes = reinterpret_cast<unsigned*>(values + padded), has_value = reinterpret_cast<bool*>(lanes + padded);
  }

  CCCL_INLINE void add(Thread& thread, int slot, Value value) const {
    if (slot >= 0) atomicOr(&lanes[slot], 1u << lane_id());
    __syncwarp();
    const unsigned peers = slot >= 0 ? lanes[slot] : 0;
    const bool is_last = peers >> lane_id() == 1, follows = is_last && has_value[slot];
    const Value so_far = to_value(values[is_last ? slot : 0]);
    __syncwarp();
    for (int earlier = 31 - __clz(peers & low_bits(lane_id())); __any_sync(all_lanes, earlier >= 0);) {
      const Value left = from_lane(value, earlier);
      const int further = __shfl_sync(all_lanes, earlier, earlier);
      if (earlier >= 0) value = thread.combine(left, value), earlier = further;
    }
    if (follows) value = thread.combine(so_far, value);
    if (is_last) lanes[slot] = 0, values[slot] = to_record(value);
    if (is_last && !follows) has_value[slot] = true;
    __syncwarp();
  }
};

CCCL_INLINE void fill(Thread& thread, const Table& table, i64 begin, i64 end) {
  for (int slot = lane_id(); slot < int(thread.launch.inner); slot += 32)
    table.lanes[slot] = 0, table.has_value[slot] = false;
  __syncwarp();
#pragma unroll 1
  for (; begin < end; begin += 32 * rows) {
    const i64 first = begin + lane_id();
    const int filled = (clamp(end - first, 0, 32 * rows) + 31) / 32;
    if (lane_id() == 0) Input::prefetch(thread.state, begin + 32 * rows, 32 * rows, end);
    Input::Run<1> loaded[rows];
    load_rows(thread.state, loaded, first, 32, filled);
    int slots[rows];
    Value values[rows] = {};
#pragma unroll
    for (int r = 0; r < rows; ++r) {
      slots[r] = r < filled ? loaded[r].label(thread, first + 32 * r, 0) : -1;
      if (slots[r] >= 0) values[r] = loaded[r].item(thread, first + 32 * r, 0);
    }
#pragma unroll
    for (int r = 0; r < rows; ++r) table.add(thread, slots[r], values[r]);
  }
}

}  // namespace cccl

CCCL_KERNEL(cccl_table, TablePlan) {
  using namespace cccl;
  extern __shared__ __align__(16) char memory[];
  Thread thread(launch, state);
  const int slots = launch.inner, sharing = plan.sharing, team = warp_id() / sharing, member = warp_id() % sharing;
  const i64 segment = i64(blockIdx.x) * (plan.tables / sharing) + team;
  const bool works = warp_id() < plan.tables && segment < launch.num_groups;
  if (works) {
    const i64 begin = thread.offset(segment), end = thread.offset(segment + 1);
    const i64 share = divide(end - begin + 32 * sharing - 1, 32 * sharing) * 32;
    fill(thread, {memory, slots, warp_id()}, begin + member * share, min(begin + (member + 1) * share, end));
  }
  __syncthreads();
  for (int slot = member * 32 + lane_id(); works && slot < slots; slot += sharing * 32) {
    Value total{};
    bool has_items = false;
    for (int other = 0; other < sharing; ++other) {
      const Table table(memory, slots, team * sharing + other);
      if (!table.has_value[slot]) continue;
      total = has_items ? thread.combine(total, to_value(table.values[slot])) : to_value(table.values[slot]);
      has_items = true;
    }
    thread.finish(segment * slots + slot, has_items, total);
  }
}
