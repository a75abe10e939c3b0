// A stable radix sort on CUB's onesweep agent. Each launch is one RadixStage for one row, of `num_items` items.
//
// It moves the items themselves, and works out each digit from the item's rank.
#pragma once

// The agent uses these two without including them.
#include <cub/block/block_load.cuh>
#include <cub/block/block_store.cuh>

#include <cub/agent/agent_radix_sort_onesweep.cuh>

#include <cccl_parallel/parts/radix_steps.cuh>
#include <cccl_parallel/parts/sort_tile.cuh>

namespace cccl {

// Each pass takes one byte of the rank. CUB hands this to us as its "decomposer".
struct Digits {
  Sorter* sorter;
  int pass;
  Record filler;  // for the end of the last tile: one of its own items, with the highest digit

  CCCL_INLINE unsigned Digit(Record record) const {
    const u64 limb = rank_limb(*sorter, to_value(record), pass / 8);
    return __byte_perm(unsigned(limb), unsigned(limb >> 32), pass % 8) & 255;
  }
};

}  // namespace cccl

template <>
struct cub::detail::radix::traits_t<cccl::Record, false> {
  using bit_ordered_type = cccl::Record;
  struct bit_ordered_conversion_policy {
    static CCCL_INLINE cccl::Record to_bit_ordered(cccl::Digits, cccl::Record record) { return record; }
    static CCCL_INLINE cccl::Record from_bit_ordered(cccl::Digits, cccl::Record record) { return record; }
  };
  using bit_ordered_inversion_policy = void;
  template <class, class>
  using digit_extractor_t = cccl::Digits;
  template <class>
  static CCCL_INLINE cccl::Digits digit_extractor(int, int, cccl::Digits digits) {
    return digits;
  }
  static CCCL_INLINE cccl::Record max_raw_binary_key(cccl::Digits digits) { return digits.filler; }
  static CCCL_INLINE cccl::Record min_raw_binary_key(cccl::Digits digits) { return digits.filler; }
};

namespace cccl {

struct SweepPolicy {
  static constexpr int BLOCK_THREADS = threads, ITEMS_PER_THREAD = rows, RADIX_BITS = 8, RANK_NUM_PARTS = 1;
  static constexpr auto RANK_ALGORITHM = cub::RADIX_RANK_MATCH_EARLY_COUNTS_ANY;
  static constexpr auto SCAN_ALGORITHM = cub::BLOCK_SCAN_RAKING_MEMOIZE;
  static constexpr auto STORE_ALGORITHM = cub::RADIX_SORT_STORE_DIRECT;
};

using Carried = ::cuda::std::conditional_t<kept_words != 0, Kept, cub::NullType>;
using Sweep = cub::detail::radix_sort::AgentRadixSortOnesweep<SweepPolicy, false, Record, Carried, u64, int, Digits>;

// Counts every pass's digits, and copies the items into buffer 0 unless they can be swept where they are.
CCCL_INLINE void count(RadixSorter& sorter, unsigned (&counts)[key_bytes * digits]) {
  const i64 items = sorter.launch.num_items, start = sorter.row_start();
  for (int i = threadIdx.x; i < key_bytes * digits; i += threads) counts[i] = 0;
  __syncthreads();
  constexpr int depth = value_words <= 2 ? 8 : 1, chunk = 32 * depth;
#pragma unroll 1
  for (i64 first = (i64(blockIdx.x) * warps + warp_id()) * chunk + lane_id(); first < items;
       first += i64(gridDim.x) * warps * chunk) {
    Input::Run<1> loaded[depth];
    const int filled = (clamp(items - first, 0, chunk) + 31) / 32;
    load_rows(sorter.state, loaded, start + first, 32, filled);
#pragma unroll
    for (int r = 0; r < depth; ++r) {
      if (r >= filled) break;
      const i64 index = first + 32 * r;
      const Value value = loaded[r].item(sorter, start + index, 0);
#pragma unroll
      for (int pass = 0; pass < key_bytes; ++pass)
        atomicAdd(&counts[pass * digits + Digits{&sorter, pass}.Digit(to_record(value))], 1);
      if constexpr (!(mode & CCCL_DIRECT)) sorter.save(0, index, value, sorter.carry(start + index));
    }
  }
  __syncthreads();
  for (int i = threadIdx.x; i < key_bytes * digits; i += threads)
    if (counts[i]) atomicAdd(sorter.at<u64>(sorter.layout().histograms) + i, u64(counts[i]));
}

// A warp turns a digit's counts into first positions.
CCCL_INLINE void scan_counts(RadixSorter& sorter, unsigned* table) {
  __shared__ float chances[key_bytes];
  const i64 items = sorter.launch.num_items;
  for (int digit = warp_id(); digit < key_bytes; digit += warps) {
    u64* const counts = sorter.at<u64>(sorter.layout().histograms) + digit * digits + lane_id() * 8;
    u64 own[8], total = 0;
    float squares = 0;
    bool has_all = false;
    for (int i = 0; i < 8; ++i)
      total += own[i] = counts[i], squares += float(own[i]) * own[i], has_all |= own[i] == items;
    total = running_count(total) - total, squares = running_count(squares), has_all = __any_sync(all_lanes, has_all);
    for (int i = 0; i < 8; ++i) counts[i] = total, total += own[i];
    if (lane_id() == 31) chances[digit] = has_all ? 1 : min(squares / items / items, 0.99f);
  }
  __syncthreads();
  if constexpr (key_bytes > most_fixed_digits) plan_steps(sorter, chances, table);
}

CCCL_INLINE void sweep(RadixSorter& sorter, Sweep::TempStorage& shared, unsigned& highest) {
  const int portion = sorter.plan.portion, moves = sorter.moves();
  int done = sorter.plan.step, pass = done;
  if constexpr (key_bytes > most_fixed_digits) {
    const RadixSteps& steps = sorter.steps();
    const int late = done - sorter.plan.early_steps;
    if (late >= 0 && steps.starts_over) {
      pass = max(late - key_bytes % 2, 0), done = moves + late;  // an even number, so the items end where they are
    } else {
      if (done >= steps.sweeps) return;
      pass = steps.digits[done];
    }
  }
  const i64 first = portion * portion_items(threads * rows), left = sorter.launch.num_items - first;
  const auto [from, kept_from] = sorter.after(done, moves);
  const auto [to, kept_to] = sorter.after(done + 1, moves);
  const RadixLayout layout = sorter.layout();
  u64* const bins = sorter.at<u64>(layout.bins);
  const int count = min(left, portion_items(threads * rows));
  Sweep agent(shared, sorter.at<int>(layout.lookback), sorter.at<int>(layout.counter),
              count < left ? bins + portion % 2 * digits : nullptr,
              portion ? bins + (1 - portion % 2) * digits : sorter.at<u64>(layout.histograms) + pass * digits, to,
              from + first, reinterpret_cast<Carried*>(kept_to), reinterpret_cast<const Carried*>(kept_from + first),
              count, 0, 8, {&sorter, pass});
  if (!agent.full_block) {
    const Record* const tile = from + first + agent.block_idx * threads * rows;
    if (threadIdx.x == 0) highest = 0;
    __syncthreads();
    for (int i = threadIdx.x; i < count - agent.block_idx * threads * rows; i += threads)
      atomicMax(&highest, agent.Digit(tile[i]) << 20 | i);
    __syncthreads();
    agent.decomposer.filler = tile[highest & 0xFFFFF];
  }
  agent.Process();
}

CCCL_INLINE void place_all(RadixSorter& sorter) {
  constexpr int depth = value_words + kept_words <= 4 ? 4 : 1;
  const i64 row = sorter.plan.row, start = sorter.row_start();
  const Place from = sorter.after(sorter.moves(), sorter.moves());
  const i64 first = i64(blockIdx.x) * threads + threadIdx.x, stride = i64(gridDim.x) * threads;
#pragma unroll 1
  for (i64 i = first; i < sorter.launch.num_items; i += depth * stride) {
    Record records[depth];
    Kept kept[depth] = {};
#pragma unroll
    for (int r = 0; r < depth; ++r) {
      const i64 index = min(i + r * stride, sorter.launch.num_items - 1);
      records[r] = from.records[index];
      if constexpr (kept_words > 0) kept[r] = from.kept[index];
    }
#pragma unroll
    for (int r = 0; r < depth; ++r)
      if (i + r * stride < sorter.launch.num_items)
        sorter.place(row, row + 1, start, start + i + r * stride, to_value(records[r]), kept[r]);
  }
}

}  // namespace cccl

CCCL_KERNEL(cccl_sort, RadixPlan) {
  using namespace cccl;
  __shared__ union Shared {
    Tile tile;
    Sweep::TempStorage sweep;
    unsigned counts[key_bytes * digits];
  } shared;
  __shared__ unsigned highest;
  RadixSorter sorter(launch, state, plan);
  const int stage = plan.stage, row = plan.row;
  if (stage == sweep_digit) return sweep(sorter, shared.sweep, highest);
  if (stage == sort_one_tile)
    return sort_stretch(sorter, shared.tile, {sorter.row_start(), int(launch.num_items), row, row + 1, false});
  if (stage == count_digits) return count(sorter, shared.counts);
  if (stage == scan_digits) return scan_counts(sorter, shared.counts);
  if constexpr (key_bytes > most_fixed_digits) {
    if (stage == order_short) return order_short_groups(sorter);
    if (stage == order_long) return order_long_groups(sorter);
  }
  if constexpr (!(mode & CCCL_DIRECT)) place_all(sorter);
}
