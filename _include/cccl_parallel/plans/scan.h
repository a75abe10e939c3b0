// What the library and the flat scan and the selection agree on.
#pragma once

#include <cccl_parallel/plans/launch.h>

namespace cccl {

struct ScanPlan {
  enum Stage { scan_tiles, find_segments } stage;
  int ahead;  // how many items ahead to prefetch
  i64 tiles;
  i64 first_segments_at;  // bytes into the scratch
};

struct SelectPlan {
  int part;   // that this launch selects
  int ahead;  // how many items ahead to prefetch
  i64 boxes_a_part;
};

}  // namespace cccl
