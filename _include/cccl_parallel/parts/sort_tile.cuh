// A block sorts up to one tile of items within their groups, on CUB's merge sort.
#pragma once

#include <cub/block/block_merge_sort.cuh>

#include <cccl_parallel/parts/best.cuh>

namespace cccl {

constexpr int tile_items = threads * run;

// The items of the groups [first_group, end_group), or one piece of a long group, which goes to buffer 0.
struct Stretch {
  i64 begin;
  int count;
  i64 first_group, end_group;
  bool is_piece;
};

// A key with two positions in the tile, of 16 bits each: its group's start, and its own.
struct Entry {
  static constexpr int top = sizeof(Key) / 4;
  Bits<top + 1> bits;

  // A rank goes between the two, so that entries compare as plain numbers.
  static CCCL_INLINE Entry of(Key key, unsigned start, unsigned own) {
    if constexpr (mode & CCCL_BY_LESS) return {tagged(key, start << 16 | own)};
    const Bits<top + 1> turned = tagged(key, own << 16 | start);
    Entry entry;
#pragma unroll
    for (int i = 0; i <= top; ++i)
      entry.bits.words[i] = __funnelshift_r(turned.words[i], turned.words[(i + 1) % (top + 1)], 16);
    return entry;
  }

  CCCL_INLINE unsigned tag() const {
    return bits.words[mode & CCCL_BY_LESS ? 0 : top] & 0xFFFF0000 | bits.words[0] & 0xFFFF;
  }

  CCCL_INLINE bool precedes(Sorter& sorter, const Entry& other) const {
    if constexpr (!(mode & CCCL_BY_LESS)) return bits < other.bits;
    // Groups are in order already, and a stable sort leaves them so.
    return (tag() ^ other.tag()) < 1 << 16 && sorter.precedes(untagged(bits), untagged(other.bits));
  }
};

using EntrySort = cub::BlockMergeSort<Entry, threads, run>;

struct Tile {
  union {
    struct {
      Key keys[tile_items + short_group];  // counting reads past the last one
      unsigned tags[tile_items];
    } loose;  // NVRTC 12.6 and older do not see into an anonymous struct
    EntrySort::TempStorage sorting;
    Best best;
  };
  unsigned short witnesses[mode & CCCL_BY_LESS ? tile_items : 1];  // to a comparison that contradicts itself
  unsigned padded_heads[tile_items / 32 + 2];

  // A bit for each position where a group starts or ends.
  CCCL_INLINE unsigned& heads(int word) { return padded_heads[word + 1]; }
};

// The two ways in which threads share a tile. In both, a warp has one unbroken part of it.
CCCL_INLINE int striped(int row) { return (warp_id() * run + row) * 32 + lane_id(); }
CCCL_INLINE int blocked(int row) { return threadIdx.x * run + row; }

// `start` and `position` count from the stretch's beginning.
CCCL_INLINE void deliver(Sorter& sorter, const Stretch& stretch, int start, int position, Value value, Kept kept) {
  if (stretch.is_piece) return sorter.save(0, stretch.begin + position, value, kept);
  sorter.place(stretch.first_group, stretch.end_group, stretch.begin + start, stretch.begin + position, value, kept);
}

// Gives each striped position the tag that the blocked one had.
CCCL_INLINE void transpose(Tile& tile, unsigned (&tags)[run]) {
#pragma unroll
  for (int r = 0; r < run; ++r) tile.loose.tags[blocked(r)] = tags[r];
  __syncwarp();
#pragma unroll
  for (int r = 0; r < run; ++r) tags[r] = tile.loose.tags[striped(r)];
}

// Whether another thread took an item that this one took too, which only a comparison that is no order brings about.
CCCL_INLINE bool has_repeats(Tile& tile, const unsigned (&tags)[run], int count) {
#pragma unroll
  for (int r = 0; r < run; ++r)
    if (striped(r) < count) tile.witnesses[tags[r] & 0xFFFF] = striped(r);
  __syncthreads();
  bool is_repeated = false;
#pragma unroll
  for (int r = 0; r < run; ++r) is_repeated |= striped(r) < count && tile.witnesses[tags[r] & 0xFFFF] != striped(r);
  return is_repeated;
}

// If the stretch has several groups, their heads must have been marked.
CCCL_INLINE void sort_stretch(Sorter& sorter, Tile& tile, const Stretch& stretch) {
  int start = 0;
  unsigned heads = 0;
  if (is_grouped && stretch.end_group - stretch.first_group > 1) {
    int word = blocked(0) / 32;
    heads = __funnelshift_r(tile.heads(word), tile.heads(word + 1), blocked(0));
    unsigned earlier = tile.heads(word) & low_bits(blocked(0) % 32);
    while (!earlier && word) earlier = tile.heads(--word);
    start = earlier ? 32 * word + 31 - __clz(earlier) : 0;
  }
  // Each position past the end is a group of its own, so it is never compared and never moves.
  heads |= ~low_bits(stretch.count - blocked(0));
  Entry entries[run];
#pragma unroll
  for (int r = 0; r < run; ++r) {
    if (heads >> r & 1) start = blocked(r);
    const Value value = Input::item(sorter, stretch.begin + min(blocked(r), stretch.count - 1));
    entries[r] = Entry::of(sorter.key(value), start, blocked(r));
  }
  EntrySort(tile.sorting).StableSort(entries, [&](const Entry& a, const Entry& b) { return a.precedes(sorter, b); });
  unsigned tags[run];
#pragma unroll
  for (int r = 0; r < run; ++r) tags[r] = entries[r].tag();
  __syncthreads();
  transpose(tile, tags);
  if (mode & CCCL_BY_LESS && __syncthreads_or(has_repeats(tile, tags, stretch.count))) {
    sorter.note(bad_order);
#pragma unroll
    for (int r = 0; r < run; ++r) tags[r] = tags[r] & 0xFFFF0000 | striped(r);  // unsorted, but none is lost
  }

  const int count = stretch.is_piece ? min(i64(stretch.count), sorter.wanted()) : stretch.count;
  Value values[run] = {};
  Kept kept[run] = {};
#pragma unroll
  for (int r = 0; r < run; ++r) {
    const i64 origin = stretch.begin + (tags[r] & 0xFFFF);
    if (striped(r) < count) values[r] = Input::item(sorter, origin), kept[r] = sorter.carry(origin);
  }
  __syncthreads();  // the output may be the input
#pragma unroll
  for (int r = 0; r < run; ++r) {
    if (striped(r) >= count) break;
    deliver(sorter, stretch, tags[r] >> 16, striped(r), values[r], kept[r]);
  }
}

}  // namespace cccl
