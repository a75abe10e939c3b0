// A radix sort of wide keys passes over as few digits as it can: none in which all keys agree, and with a shortcut,
// only the highest few, if nearly all keys differ in those. The groups that agree in them are then put in order by
// counting. If one is too long for that, all passes follow after all, so the shortcut is only ever a guess.
#pragma once

#include <cccl_parallel/parts/sorter.cuh>

namespace cccl {

constexpr int longest_short = 32, longest_long = 2048, samples = 4096;

// Items and what they carry.
struct Place {
  Record* records;
  Kept* kept;
};

struct RadixSorter : Sorter {
  const RadixPlan& plan;

  CCCL_INLINE RadixSorter(const Launch& launch, const State& state, const RadixPlan& plan)
      : Sorter(launch, state), plan(plan) {}

  CCCL_INLINE i64 row_start() const { return plan.row * launch.num_items; }
  CCCL_INLINE RadixLayout layout() const { return {buffer(), mode, key_bytes, plan.tiles}; }
  CCCL_INLINE RadixSteps& steps() { return *at<RadixSteps>(layout().steps); }
  CCCL_INLINE int moves() { return key_bytes > most_fixed_digits ? steps().moves : key_bytes; }

  // Where the items are after some of their moves. With CCCL_DIRECT they alternate so that the last is to the output.
  CCCL_INLINE Place after(int done, int moves) {
    if constexpr (mode & CCCL_DIRECT) {
      const i64 start = row_start();
      if (!done) return {Input::base<Record, 0>(state) + start, Input::base<Kept, 1>(state) + start};
      if ((moves - done) % 2) return {records(0), carried(0)};
      return {Output::base<Record, 0>(state) + start, Output::base<Kept, 1>(state) + start};
    } else {
      return {records(done % 2), carried(done % 2)};
    }
  }

  CCCL_INLINE bool is_in_place() const {
    return mode & CCCL_DIRECT && (Input::base<char, 0>(state) == Output::base<char, 0>(state) ||
                                  (kept_words && Input::base<char, 1>(state) == Output::base<char, 1>(state)));
  }
};

// The keys of one place, and which of their digits have been sorted by.
struct Keys {
  RadixSorter& sorter;
  Place place;
  int lowest_digit;

  CCCL_INLINE Key operator[](i64 index) const { return sorter.key(to_value(place.records[index])); }

  CCCL_INLINE unsigned high_word(const Key& key, int i) const {
    return key.words[i] & ~low_bits(8 * lowest_digit - 32 * i);
  }

  CCCL_INLINE bool agree(const Key& a, const Key& b) const {
    bool is_same = true;
#pragma unroll
    for (int i = 0; i < rank_words; ++i) is_same &= high_word(a, i) == high_word(b, i);
    return is_same;
  }

  CCCL_INLINE void move(i64 index, const Place& to, i64 position) const {
    to.records[position] = place.records[index];
    if constexpr (kept_words > 0) to.kept[position] = place.kept[index];
  }

  // An item's place among those from `begin` to `end`.
  CCCL_INLINE i64 position(i64 index, i64 begin, i64 end) const {
    const Key own = (*this)[index];
    int before = 0;
#pragma unroll 1
    for (i64 i = begin; i < end; ++i) before += i < index ? !(own < (*this)[i]) : (*this)[i] < own;
    return begin + before;
  }
};

// Digits that each look random may still go together. Then keys of a sample agree in them and differ below.
CCCL_INLINE bool has_long_groups(const Keys& keys, unsigned* table) {
  const i64 items = keys.sorter.launch.num_items, stride = items / samples;
  auto sample = [&](unsigned which) { return keys[which * stride + __umulhi(which * 0x9E3779B1u, unsigned(stride))]; };
  for (int i = threadIdx.x; i < samples / 4; i += threads) table[i] = samples;
  __syncthreads();
  int clashes = 0;
  for (int which = threadIdx.x; which < samples; which += threads) {
    const Key key = sample(which);
    unsigned hash = 0;
#pragma unroll
    for (int i = 0; i < rank_words; ++i) hash = (hash ^ hash >> 15 ^ keys.high_word(key, i)) * 0x9E3779B1u;
    const unsigned other = atomicExch(&table[__umulhi(hash, samples / 4)], which);
    if (other < samples) clashes += keys.agree(key, sample(other)) && (key < sample(other) || sample(other) < key);
  }
  return __syncthreads_count(clashes) * items > i64(samples) * samples * 8;
}

// `chances` has, for each digit, the chance that two keys agree in it.
CCCL_INLINE void plan_steps(RadixSorter& sorter, const float* chances, unsigned* table) {
  const bool needs_even = sorter.is_in_place();
  unsigned varying = 0, highest = 0;
  for (int digit = 0; digit < key_bytes; ++digit) varying |= unsigned(chances[digit] < 1) << digit;
  float neighbours = sorter.launch.num_items;
  for (unsigned left = varying; left && (neighbours > 2 || (needs_even && __popc(highest) % 2 == 0));) {
    const int digit = 31 - __clz(left);
    neighbours *= chances[digit], highest |= 1u << digit, left ^= 1u << digit;
  }
  bool is_short = __popc(highest) <= sorter.plan.early_steps && __popc(varying ^ highest) >= 2;
  if (is_short) is_short = !has_long_groups({sorter, sorter.after(0, 0), __ffs(highest) - 1}, table);
  if (threadIdx.x) return;

  RadixSteps& steps = sorter.steps();
  unsigned left = is_short ? highest : varying;
  // A pass over any digit only moves the items, to where they must end.
  if (mode & CCCL_DIRECT && !is_short)
    while (!left || (needs_even && __popc(left) % 2)) left |= left + 1;
  steps.lowest_digit = is_short ? __ffs(highest) - 1 : 0;
  steps.sweeps = __popc(left), steps.moves = steps.sweeps + is_short;
  for (int step = 0; left; ++step, left &= left - 1) steps.digits[step] = __ffs(left) - 1;
}

// A warp takes 32 items at a time, and sees as many on either side. An item of a longer group stays where it is.
CCCL_INLINE void order_short_groups(RadixSorter& sorter) {
  RadixSteps& steps = sorter.steps();
  if (!steps.lowest_digit) return;
  const Keys keys{sorter, sorter.after(steps.sweeps, steps.moves), steps.lowest_digit};
  const Place to = sorter.after(steps.moves, steps.moves);
  const i64 items = sorter.launch.num_items, first = (i64(blockIdx.x) * warps + warp_id()) * 32 * ordered_rows;
  if (first >= items) return;
  unsigned heads[ordered_rows + 2], falls[ordered_rows + 2];
#pragma unroll
  for (int r = 0; r < ordered_rows + 2; ++r) {
    const i64 index = first + 32 * (r - 1) + lane_id(), inside = min(max(index, 1LL), items - 1);
    const Key before = keys[inside - 1], own = keys[inside];
    heads[r] = __ballot_sync(all_lanes, index != inside || !keys.agree(before, own));
    falls[r] = __ballot_sync(all_lanes, own < before) & ~heads[r];
  }
#pragma unroll
  for (int r = 1; r <= ordered_rows; ++r) {
    const i64 index = first + 32 * (r - 1) + lane_id();
    if (index >= items) break;
    auto up_to = [&](const unsigned* bits) { return __funnelshift_rc(bits[r - 1], bits[r], lane_id() + 1); };
    auto beyond = [&](const unsigned* bits) { return __funnelshift_rc(bits[r], bits[r + 1], lane_id() + 1); };
    const int back = __clz(up_to(heads)), ahead = __clz(__brev(beyond(heads)));
    const bool is_short = back + ahead < longest_short;
    const bool has_falls = __brev(up_to(falls)) & low_bits(back) || beyond(falls) & low_bits(ahead);
    keys.move(index, to, is_short && has_falls ? keys.position(index, index - back, index + ahead + 1) : index);
    if (is_short || !(falls[r] >> lane_id() & 1)) continue;
    // A long group's first fall puts it on a list.
    i64 start = index - 1;
    while (start && index - start < longest_long && keys.agree(keys[start - 1], keys[start]) &&
           !(keys[start] < keys[start - 1]))
      --start;
    if (start && index - start < longest_long && keys.agree(keys[start - 1], keys[start])) continue;
    const unsigned number = index - start < longest_long ? atomicAdd(&steps.num_long, 1) : most_long_groups;
    if (number < most_long_groups) sorter.at<i64>(sorter.layout().long_groups)[number] = start;
    if (number >= most_long_groups) steps.starts_over = true;
  }
}

CCCL_INLINE void order_long_groups(RadixSorter& sorter) {
  RadixSteps& steps = sorter.steps();
  const Keys keys{sorter, sorter.after(steps.sweeps, steps.moves), steps.lowest_digit};
  const i64 items = sorter.launch.num_items;
  for (unsigned number = blockIdx.x; number < min(steps.num_long, most_long_groups); number += gridDim.x) {
    const i64 begin = sorter.at<i64>(sorter.layout().long_groups)[number];
    i64 end = begin;
    for (int found = threads; found == threads && end - begin <= longest_long; end += found)
      found = __syncthreads_count(end + threadIdx.x < items && keys.agree(keys[begin], keys[end + threadIdx.x]));
    const u64 work = (end - begin) * (end - begin);
    const bool is_too_much = !threadIdx.x && (end - begin > longest_long || atomicAdd(&steps.work, work) > 16 * items);
    if (is_too_much) steps.starts_over = true;
    if (__syncthreads_or(is_too_much)) return;
    for (i64 index = begin + threadIdx.x; index < end; index += threads)
      keys.move(index, sorter.after(steps.moves, steps.moves), keys.position(index, begin, end));
  }
}

}  // namespace cccl
