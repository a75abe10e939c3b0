// A radix sort on CUB's onesweep agent. It moves the items themselves, and works out each digit from the item's rank.
#pragma once

// The agent uses these two without including them.
#include <cub/block/block_load.cuh>
#include <cub/block/block_store.cuh>

#include <cub/agent/agent_radix_sort_onesweep.cuh>

#include "sort_records.cuh"

namespace cccl {

// Passes take the key's bytes and then the segment's. CUB hands this to us as its "decomposer".
struct Digits {
  Sorter* sorter;
  int pass;
  Record filler;  // for the end of the last tile: one of its own items, with the highest digit

  CCCL_INLINE unsigned Digit(Record record) const {
    if (is_grouped && pass >= key_bytes) return record.segment() >> 8 * (pass - key_bytes) & 255;
    if (!sorter->is_inside(record.segment())) return 0;
    const u64 rank = rank_of(*sorter, record.value(), pass / 8);
    return __byte_perm(unsigned(rank), unsigned(rank >> 32), pass % 8) & 255;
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
constexpr int most_passes = key_bytes + 4 * is_grouped;

// Counts every pass's digits, and copies the records into the scratch unless they can be swept where they are.
CCCL_INLINE void gather(Sorter& sorter, unsigned (&counts)[most_passes][digits]) {
  const i64 items = sorter.launch.num_items;
  for (int i = threadIdx.x; i < most_passes * digits; i += threads) counts[0][i] = 0;
  __syncthreads();
  constexpr int depth = value_words <= 2 ? 8 : 1, chunk = 32 * depth, chunks = is_grouped ? 8 : 1;
#pragma unroll 1
  for (i64 begin = (i64(blockIdx.x) * warps + warp_id()) * chunk * chunks; begin < items;
       begin += i64(gridDim.x) * warps * chunk * chunks) {
    i64 low = 0, high = 0;
    sorter.bracket(begin, min(begin + chunk * chunks, items), low, high);
#pragma unroll 1
    for (i64 first = begin + lane_id(); first < min(begin + chunk * chunks, items); first += chunk) {
      Input::Run<1> loaded[depth];
      const int count = (clamp(items - first, 0, chunk) + 31) / 32;
      load_rows(sorter.state, loaded, first, 32, count);
#pragma unroll
      for (int r = 0; r < depth; ++r) {
        if (r >= count) break;
        const i64 index = first + 32 * r;
        const Record record = sorter.record(loaded[r].item(sorter, index, 0), sorter.segment_of(index, low, high));
#pragma unroll
        for (int pass = 0; pass < most_passes; ++pass)
          if (pass < key_bytes || pass < sorter.passes())
            atomicAdd(&counts[pass][Digits{&sorter, pass}.Digit(record)], 1);
        if constexpr (!(mode & direct)) sorter.records(0)[index] = record;
        if constexpr (!(mode & direct) && kept_words) sorter.carried(0)[index] = sorter.pick(index);
      }
    }
  }
  __syncthreads();
  for (int i = threadIdx.x; i < sorter.passes() * digits; i += threads)
    if (counts[0][i]) atomicAdd(sorter.at<u64>(sorter.layout().histograms) + i, u64(counts[0][i]));
}

// One warp a pass turns counts into first positions.
CCCL_INLINE void scan_counts(Sorter& sorter) {
  if (warp_id()) return;
  u64* const counts = sorter.at<u64>(sorter.layout().histograms) + blockIdx.x * digits + lane_id() * 8;
  u64 own[8], total = 0;
  for (int i = 0; i < 8; ++i) total += own[i] = counts[i];
  total = running_count(total) - total;
  for (int i = 0; i < 8; ++i) counts[i] = total, total += own[i];
}

// `down` is the pass, and `share` the portion.
CCCL_INLINE void sweep(Sorter& sorter, Sweep::TempStorage& shared, unsigned& highest) {
  const int pass = sorter.launch.split.down, portion = sorter.launch.split.share;
  const i64 first = portion * portion_items(threads * rows), left = sorter.launch.num_items - first;
  const Record* from = sorter.records(pass % 2);
  const Kept* kept_from = sorter.carried(pass % 2);
  Record* to = sorter.records(1 - pass % 2);
  Kept* kept_to = sorter.carried(1 - pass % 2);
  if constexpr (mode & direct) {
    // There is an even number of passes, which go between the one buffer and the output.
    to = pass % 2 ? Output::base<Record, 0>(sorter.state) : sorter.records(0);
    from = pass % 2 ? sorter.records(0)
           : pass   ? Output::base<Record, 0>(sorter.state)
                    : Input::base<Record, 0>(sorter.state);
    if constexpr (kept_words > 0) {
      kept_to = pass % 2 ? Output::base<Kept, 1>(sorter.state) : sorter.carried(0);
      kept_from = pass % 2 ? sorter.carried(0)
                  : pass   ? Output::base<Kept, 1>(sorter.state)
                           : Input::base<Kept, 1>(sorter.state);
    }
  }
  const SortLayout layout = sorter.layout();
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

}  // namespace cccl
