// What the library agrees on with table.cuh and tally.cuh.
#pragma once

#include <cccl_parallel/plans/launch.h>

namespace cccl {

struct TablePlan {
  int tables;   // of a block, one for each warp that works
  int sharing;  // how many of those warps take one segment
};

// For each slot: a mask of lanes, a value, and a byte that says whether it has one.
constexpr int table_bytes(int slots, int value_words) { return (slots + 7) / 8 * 8 * (4 * value_words + 5); }

struct TallyPlan {
  int width;  // how many of the columns a block holds in shared memory
};

constexpr int most_tally_columns = 128;

}  // namespace cccl
