// The carry between the tiles of a column scan. As in carry.cuh the tiles form a tree, but a thread takes a column.
//
// What lies before a tile is one part for each bit of its number: the total of that many tiles, which is at most four
// nodes of one level. All parts are fetched at once.
#pragma once

#include <cccl_parallel/plans/column_scan.h>
#include <cccl_parallel/parts/carry.cuh>

namespace cccl {

struct ColumnCarry {
  Thread& thread;
  const ColumnScanPlan& plan;
  unsigned piece;
  i64 first_column;  // among those of all chains
  int width;

  // No tile reads the last one's total.
  CCCL_INLINE i64 box(int level, unsigned node, int x) const {
#pragma unroll 1
    for (int below = 0; below < level; ++below) node += plan.pieces - 1 >> carry_bits * below;
    return node * plan.columns + first_column + x;
  }

  CCCL_INLINE void send(int level, int x, const Part& total) const {
    if (piece < plan.pieces - 1) total.send({thread.launch, box(level, piece >> carry_bits * level, x)});
  }

  // `count` nodes, a power of two, combined as a tree.
  template <int Most>
  CCCL_INLINE Part receive(i64 first_box, int count) const {
    Part nodes[Most] = {};
    for (bool has_all = false; !has_all;) {
      has_all = true;
#pragma unroll
      for (int i = 0; i < Most; ++i)
        has_all &= nodes[i].try_receive({thread.launch, first_box + min(i, count - 1) * plan.columns});
      if (!has_all) __nanosleep(100);
    }
#pragma unroll
    for (int half = 1; half < Most; half *= 2)
#pragma unroll
      for (int i = 0; i < Most; i += 2 * half)
        if (half < count && i < count) nodes[i + half].extend(thread, nodes[i]), nodes[i] = nodes[i + half];
    return nodes[0];
  }

  CCCL_INLINE Part gather(i64 first_box, int count) const {
    constexpr int batch = value_words <= 2 ? 4 : value_words <= 8 ? 2 : 1, depth = batch == 4 ? 1 : batch == 2 ? 2 : 3;
    Part waiting[depth], total;  // left halves
#pragma unroll 1
    for (int done = 0; done < count; done += batch) {
      total = receive<batch>(first_box + done * plan.columns, min(count, batch));
#pragma unroll
      for (int level = 0; level < depth; ++level) {
        if (!(done & batch << level)) {
          waiting[level] = total;
          break;
        }
        total.extend(thread, waiting[level]);
      }
    }
    return total;
  }

  // All threads call this once the tile has sent its own totals. It sends those of the nodes that the tile ends, and
  // calls `put(i, x, part)` for the i-th nearest part of each column. Returns how many parts there are, which is one
  // if the tile before is known to have a head.
  template <class Put>
  CCCL_INLINE int look_back(bool follows_head, Put put) const {
    const int ended = piece < plan.pieces - 1 ? (__ffs(~piece) - 1) / carry_bits : 0;
    const unsigned sizes = follows_head ? 1 : piece;
    // A node that this tile sends has warps of its own, and so never waits for a part.
    const int lanes = (width + 31) & -32, sent = ended * lanes, tasks = sent + __popc(sizes) * width;
#pragma unroll 1
    for (int task = threadIdx.x; task < tasks; task += threads) {
      const bool sends = task < sent;
      const unsigned id = sends ? task : task - sent, each = sends ? lanes : width, i = id / each, x = id % each;
      unsigned larger = sizes;
#pragma unroll 1
      for (int skipped = 0; skipped < i; ++skipped) larger &= larger - 1;
      const int bit = __ffs(larger) - 1, level = sends ? i : bit / carry_bits;
      const int count = 1 << (sends ? carry_bits : bit % carry_bits);
      const unsigned end = sends ? piece + 1 : piece >> bit << bit;
      if (x >= width) continue;
      const Part total = gather(box(level, (end >> carry_bits * level) - count, x), count);
      sends ? send(level + 1, x, total) : put(i, x, total);
    }
    return __popc(sizes);
  }
};

}  // namespace cccl
