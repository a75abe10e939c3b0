// The scratch of range_reduce: a list of the long ranges, and a tree over the rows, whose nodes hold the totals of
// aligned stretches. Only the nodes that a range uses are built, so no row outside all ranges is loaded.
#pragma once

#include <cccl_parallel/plans/range.h>
#include <cccl_parallel/values/value.cuh>

namespace cccl {

struct Range {
  i64 begin, end;

  CCCL_INLINE i64 length() const { return end - begin; }
};

// Neighbouring rows of the input, or above level 0 of the nodes.
struct Piece {
  i64 first;
  int count, level;
};

class RangeTree {
  const RangePlan& plan;
  char* scratch;

  CCCL_INLINE unsigned* marks() const { return reinterpret_cast<unsigned*>(scratch + sizeof(RangeCounts)); }

  CCCL_INLINE void mark(int first, int end) const {
#pragma unroll 1
    for (int at = first & -32; at < end; at += 32) {
      const unsigned wanted = low_bits(end - at) & ~low_bits(first - at);
      // Ranges that overlap would queue for the same word.
      if (mode & CCCL_BY_OFFSETS || wanted & ~__ldcg(marks() + at / 32)) atomicOr(marks() + at / 32, wanted);
    }
  }

 public:
  CCCL_INLINE RangeTree(const RangePlan& plan, char* scratch) : plan(plan), scratch(scratch) {}

  // The counts and the marks, 16 bytes a thread.
  CCCL_INLINE void clear(unsigned id) const {
    if (id < plan.list_at / 16) reinterpret_cast<uint4*>(scratch)[id] = {};
  }

  CCCL_INLINE RangeCounts& counts() const { return *reinterpret_cast<RangeCounts*>(scratch); }

  CCCL_INLINE i64& listed(bool with_nodes, i64 i) const {
    return reinterpret_cast<i64*>(scratch + plan.list_at)[with_nodes ? plan.most_listed - 1 - i : i];
  }

  // An array of (outer, nodes_a_line, inner).
  CCCL_INLINE Value* nodes() const {
    Value* const nodes = reinterpret_cast<Value*>(scratch + plan.nodes_at);
    __builtin_assume(nodes);
    return nodes;
  }
  CCCL_INLINE i64 nodes_a_line() const { return plan.level_ends[plan.levels]; }

  // A node of this level covers 2^bits rows.
  CCCL_INLINE int bits(int level) const { return level ? plan.leaf_bits + fan_out_bits * (level - 1) : 0; }

  // How many levels a range uses. It would gain little from a single leaf.
  CCCL_INLINE int levels_for(Range range) const { return range.length() >> plan.leaf_bits > 1 ? plan.levels : 0; }

  // Takes from the front of a range the largest nodes that fit there, as far as their parent's end.
  CCCL_INLINE Piece take_piece(i64 line, Range& range, int levels) const {
    i64 length = range.length();
    int level = 0;
#pragma unroll 1
    for (; level < levels; ++level) {
      const i64 size = 1LL << bits(level + 1), rest = size - (range.begin & size - 1);
      if (rest == size && size <= length) continue;
      length = min(length, rest);
      break;
    }
    const i64 origin = level ? line * nodes_a_line() + plan.level_ends[level - 1] : line * plan.length;
    const Piece piece{origin + (range.begin >> bits(level)), int(min(length >> bits(level), 1LL << 30)), level};
    range.begin += i64(piece.count) << bits(level);
    return piece;
  }

  // Lists a long range, and marks its nodes.
  CCCL_INLINE void add(i64 group, Range range) const {
    const int levels = levels_for(range);
    const u64 place = levels ? atomicAdd(&counts().with_nodes, 1) : atomicAdd(&counts().plain, 1);
#pragma unroll 1
    while (levels && range.begin < range.end)
      if (const Piece piece = take_piece(0, range, levels); piece.level) mark(piece.first, piece.first + piece.count);
    if (place < plan.most_listed) listed(levels, place) = group;
  }

  // Whether a range uses this node or one above it.
  CCCL_INLINE bool is_needed(int level, int node) const {
    unsigned is_marked = 0;
#pragma unroll
    for (int k = 1; k <= most_levels; ++k) {
      const unsigned at = plan.level_ends[k - 1] + (node >> fan_out_bits * max(k - level, 0));
      const bool exists = k >= level && at < plan.level_ends[k];
      is_marked |= marks()[exists ? at / 32 : 0] >> at % 32 & exists;
    }
    return is_marked;
  }
};

}  // namespace cccl
