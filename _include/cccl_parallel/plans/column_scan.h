// What the library and column_scan.cuh agree on.
#pragma once

#include <cccl_parallel/plans/launch.h>

namespace cccl {

constexpr int offsets_a_thread = 4;  // while heads are marked
constexpr int carry_bits = 3;        // a node of column_carry.cuh has 2^3 children

// A tile has room for this many of the parts that precede it.
constexpr int parts_a_thread(int rows) { return rows > 7 ? rows / 7 : 1; }

struct ColumnScanPlan {
  enum Stage { tiles, short_columns, mark_heads } stage;
  i64 length;
  int inner;
  i64 heads_at;  // bytes into the scratch

  // A carry runs down a chain, which is one line, or all lines end to end.
  unsigned chains;
  i64 chain_rows;
  i64 columns;  // of all chains

  int across, down;         // the threads of a tile
  unsigned strips, pieces;  // the tiles across and down a chain
  bool is_staged;
  int ahead;  // how many items ahead to prefetch, or 0
};

}  // namespace cccl
