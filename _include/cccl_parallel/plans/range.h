// What the library and range_reduce.cuh agree on.
#pragma once

#include <cccl_parallel/plans/launch.h>

namespace cccl {

constexpr int fan_out_bits = 5, most_levels = 5;
constexpr int most_short = 32;  // rows of a range that one thread folds

constexpr int least_across = 2;  // columns of a warp that has been narrowed

// The head of the scratch. One bit for each node follows it, set if a range uses that node.
struct RangeCounts {
  u64 plain, with_nodes;  // long ranges, which are listed from the front and from the back
};

// A long range is plain if it uses no nodes.
enum class RangeJob : char {
  clear,
  // By threads.
  list_long,
  fold_short,
  fold_short_and_list,
  // By warps.
  fold_plain,
  build_nodes,
  fold_with_nodes,
  fold_all
};

struct RangePlan {
  int num_jobs;
  RangeJob jobs[3];  // the blocks take them in turn
  i64 outer, length;
  unsigned inner;
  unsigned width;  // how many threads share a row
  int across;      // how many of those a warp has at most

  // Level 0 is the rows. A line's nodes of level k are those in [level_ends[k - 1], level_ends[k]).
  int levels, leaf_bits;
  int level;  // that this launch builds
  int level_ends[most_levels + 1];

  unsigned most_listed;
  i64 list_at, nodes_at;  // bytes into the scratch
};

}  // namespace cccl
