// What the library passes to every kernel, beside the caller's state.
#pragma once

namespace cccl {

using i64 = long long;
using u64 = unsigned long long;

struct Launch {
  i64 num_items;
  i64 num_groups;
  i64 inner;
  i64 share;      // how much each part of the grid takes, where that would cost the kernel a division
  char* scratch;  // aligned to 16 bytes
  u64 nonce;      // differs from launch to launch, except in a replayed graph
  u64* fault;
  unsigned fault_tag;
  int stage;  // which of an algorithm's launches this is
};

}  // namespace cccl
