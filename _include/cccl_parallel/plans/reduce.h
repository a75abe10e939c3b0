// What the library and the reductions of whole arrays, segments and columns agree on.
#pragma once

#include <cccl_parallel/plans/launch.h>

namespace cccl {

struct ReducePlan {
  i64 tiles_a_warp;  // at least
};

// A segment's end counts for this many items when work is shared out.
constexpr int end_weight = 4;

struct SegmentPlan {
  enum Stage { reduce_shares, join_shares } stage;
  i64 shares;
  i64 segments_a_share;  // if each takes whole ones, else 0
};

struct ColumnReducePlan {
  enum Stage { whole_items, piece_totals, short_columns } stage;
  int across = 1, down = 1;  // the threads of a strip
  i64 rows_a_thread = 0;     // at most
  i64 pieces = 1;            // of a column
};

}  // namespace cccl
