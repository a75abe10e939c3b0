// Sorts segments of up to `short_segment` items: an item's place is the number of its segment's items that precede it.
#pragma once

#include "sort_records.cuh"

namespace cccl {

// Checks the offsets and gives the verdict. For top_k it also blanks the results that a segment is too short to give.
CCCL_INLINE void check(Sorter& sorter) {
  const Launch& launch = sorter.launch;
  const i64 group = i64(blockIdx.x) * threads + threadIdx.x;
  if (group >= max(launch.num_groups, 1LL)) return;
  const i64 begin = sorter.offset(group), end = sorter.offset(min(group + 1, launch.num_groups));
  const Verdict verdict = begin < 0 || end < begin || end > launch.num_items ? unsound
                          : end - begin > short_segment                      ? some_long
                                                                             : all_short;
  // Reads of one address queue up in the cache, so short segments make none.
  if (verdict != all_short && verdict > *sorter.at<volatile unsigned>(0)) atomicMax(sorter.at<unsigned>(0), verdict);
  if (verdict == unsound) return sorter.note(bad_offsets);
  for (i64 rank = end - begin; rank < launch.inner && launch.num_groups; ++rank)
    sorter.note(cccl_count(&sorter.state, group, rank));
}

// A tile, and all that its segments can reach on either side.
struct Window {
  static constexpr int tile = threads * counting_rows, size = tile + 2 * short_segment;
  using Rank = ::cuda::std::conditional_t<key_bytes <= 4, unsigned, u64>;
  Rank ranks[size];
  unsigned heads[size / 32 + 1];
  i64 low, high;  // the offsets that fall in it
};

CCCL_INLINE void count_predecessors(Sorter& sorter, Window& window) {
  const Launch& launch = sorter.launch;
  const i64 base = i64(blockIdx.x) * Window::tile - short_segment;
  const i64 inside_begin = mode & by_offsets ? sorter.offset(0) : 0,
            inside_end = mode & by_offsets ? sorter.offset(launch.num_groups) : launch.num_items;
  const int from = clamp(inside_begin - base, 0, Window::size), to = clamp(inside_end - base, 0, Window::size);
  for (int i = threadIdx.x; i <= Window::size / 32; i += threads) window.heads[i] = 0;
  // One warp searches the offsets while the others wait for the items.
  constexpr int searchers = mode & by_offsets ? 32 : 0, loaders = threads - searchers;
  if (int(threadIdx.x) < searchers) {
    i64 low = 0, high = 0;
    sorter.bracket(base - 1, base + Window::size, low, high);
    if (threadIdx.x == 0) window.low = low, window.high = high;
  } else if (from < to) {
    constexpr int rows = (Window::size + loaders - 1) / loaders;
    const int start = from + threadIdx.x - searchers;
    Window::Rank ranks[rows];
#pragma unroll
    for (int row = 0; row < rows; ++row)
      ranks[row] = rank_of(sorter, Input::item(sorter, base + min(start + row * loaders, to - 1)), 0);
#pragma unroll
    for (int row = 0; row < rows; ++row)
      if (start + row * loaders < to) window.ranks[start + row * loaders] = ranks[row];
  }
  __syncthreads();
  const i64 low = searchers ? window.low : 0, high = searchers ? window.high : 0;
  if constexpr (mode & by_offsets) {
    for (i64 i = low + threadIdx.x; i < high; i += threads) {
      const unsigned at = sorter.offset(i) - base;
      atomicOr(&window.heads[at / 32], 1u << at % 32);
    }
    __syncthreads();
  }

#pragma unroll 2
  for (int own = short_segment + threadIdx.x; own < Window::size - short_segment && base + own < launch.num_items;
       own += threads) {
    const i64 index = base + own;
    i64 group = -1;
    int first = own, last = own, place = own;
    if (own >= from && own < to) {
      if constexpr (mode & by_offsets) {
        const int word = (own + 1) / 32;
        first = own - __clz(__funnelshift_r(window.heads[word - 1], window.heads[word], own + 1));
        last = own + __ffs(__funnelshift_r(window.heads[word], window.heads[word + 1], own + 1));
        group = launch.inner ? sorter.segment_of(index, low, high) - 1LL : 0;  // only top_k needs to know which
      } else {
        group = divide(index, launch.length), first = group * launch.length - base, last = first + launch.length;
      }
      const auto rank = window.ranks[own];
      place = first;
#pragma unroll 2
      for (int other = first; other < last; ++other)
        place += window.ranks[other] < rank || (window.ranks[other] == rank && other < own);
    }
    sorter.place(group, base + first, base + place, Input::item(sorter, index), sorter.pick(index));
  }
}

}  // namespace cccl
