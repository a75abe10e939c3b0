// What the library and histogram.cuh agree on.
#pragma once

#include <cccl_parallel/plans/launch.h>

namespace cccl {

struct HistogramPlan {
  enum Stage { count, hand_out } stage;
  int bits_a_bin;   // in shared memory; 0 to count straight in the scratch
  int cache_lines;  // in that case
  i64 blocks;       // that count
};

}  // namespace cccl
