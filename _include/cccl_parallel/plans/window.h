// What the library and window.cuh agree on.
#pragma once

namespace cccl {

struct WindowPlan {
  unsigned lines;  // that lie side by side in memory; it divides the number of blocks
  int ahead;       // how many items
};

}  // namespace cccl
