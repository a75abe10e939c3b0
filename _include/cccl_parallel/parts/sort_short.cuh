// Marks where a tile's groups start, and sorts them if all are short: an item's place in its group is then the number
// of the group's items that precede it.
#pragma once

#include <cccl_parallel/parts/sort_tile.cuh>

namespace cccl {

// Returns whether this thread saw a group that is not short.
CCCL_INLINE bool mark_heads(Sorter& sorter, Tile& tile, const Stretch& stretch) {
  constexpr unsigned each = 4;
  if (threadIdx.x < tile_items / 32 + 2) tile.padded_heads[threadIdx.x] = threadIdx.x == 1;
  __syncthreads();
  bool has_long = false;
  auto mark = [&](i64 base, unsigned first, unsigned last) {
    unsigned starts[each + 1];
#pragma unroll
    for (int i = 0; i <= each; ++i) starts[i] = sorter.start_of(base + min(first + i, last)) - stretch.begin;
#pragma unroll
    for (int i = 1; i <= each; ++i) {
      atomicOr(&tile.heads(starts[i] / 32), 1u << starts[i] % 32);
      has_long |= starts[i] - starts[i - 1] > short_group;
    }
  };
  const i64 groups = stretch.end_group - stretch.first_group;
  if (mode & CCCL_BY_OFFSETS && groups > 32 * tile_items) {
    // Among so many empty groups it is quicker to look up the group of each item.
#pragma unroll 1
    for (int i = threadIdx.x; i < stretch.count; i += threads)
      mark(sorter.group_at(stretch.begin + i, stretch.first_group, stretch.end_group), 0, 1);
  } else {
#pragma unroll 1
    for (unsigned first = threadIdx.x * each; first < unsigned(groups); first += threads * each)
      mark(stretch.first_group, first, groups);
  }
  return has_long;
}

// Shifts in a bit for each of the next Count keys: whether it precedes `own`, which the first `before` do in a tie.
template <int Count>
CCCL_INLINE void compare_next(const Key*& others, const Key& own, int& before, unsigned& bits) {
  Key keys[Count];
#pragma unroll
  for (int i = 0; i < Count; ++i) keys[i] = others[i];
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    // One chain of carries, which takes half the instructions that the compiler finds for the comparison.
    unsigned unused;
    asm volatile("add.cc.u32 %0, %1, %2;" : "=r"(unused) : "r"(before), "r"(~i));
#pragma unroll
    for (int w = 0; w < rank_words; ++w)
      asm volatile("addc.cc.u32 %0, %1, %2;" : "=r"(unused) : "r"(own.words[w]), "r"(~keys[i].words[w]));
    asm volatile("addc.u32 %0, %0, %0;" : "+r"(bits));
  }
  others += Count, before = max(before - Count, 0);
}

// Returns false, with the heads marked and nothing placed, unless all groups are short.
CCCL_INLINE bool sort_if_short(Sorter& sorter, Tile& tile, const Stretch& stretch) {
  Value values[run];
  Kept kept[run];
  auto load = [&](int r, i64 index) { values[r] = Input::item(sorter, index), kept[r] = sorter.carry(index); };
  if (32 * run * (warp_id() + 1) <= stretch.count) {  // these addresses cost no arithmetic
#pragma unroll
    for (int r = 0; r < run; ++r) load(r, stretch.begin + striped(0) + 32 * r);
  } else {
#pragma unroll
    for (int r = 0; r < run; ++r) load(r, stretch.begin + min(striped(r), stretch.count - 1));
  }
  const bool has_long = mark_heads(sorter, tile, stretch);
#pragma unroll
  for (int r = 0; r < run; ++r) tile.loose.keys[striped(r)] = sorter.key(values[r]);
  if (__syncthreads_or(has_long)) return false;

  // The heads at the 32 positions that end with this thread's in a row.
  auto heads_up_to = [&](int row) {
    const int word = warp_id() * run + row;
    return __funnelshift_rc(tile.heads(word - 1), tile.heads(word), lane_id() + 1);
  };
  unsigned ahead = heads_up_to(0);
#pragma unroll
  for (int r = 0; r < run; ++r) {
    if (striped(r) >= stretch.count) break;
    int before = __clz(ahead);
    int left = before + __ffs(ahead = heads_up_to(r + 1));
    const unsigned start = striped(r) - before;
    const Key own = tile.loose.keys[striped(r)], *others = tile.loose.keys + start;
    // Comparing past the group's end and shifting those bits out is cheaper than a test for each.
    unsigned preceding = 0;
    compare_next<8>(others, own, before, preceding);
#pragma unroll 1
    for (left -= 8; left > 0; left -= 4) compare_next<4>(others, own, before, preceding);
    sorter.place(stretch.first_group, stretch.end_group, stretch.begin + start,
                 stretch.begin + (start + __popc(preceding >> -left)), values[r], kept[r]);
  }
  return true;
}

}  // namespace cccl
