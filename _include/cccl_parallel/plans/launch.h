// What the library passes to every kernel, beside the caller's state and the kernel's own plan.
#pragma once

#include <cccl_parallel/modes.h>

namespace cccl {

using i64 = long long;
using u64 = unsigned long long;

struct Launch {
  i64 num_items;
  i64 num_groups;
  i64 inner;
  i64 length;     // of a group, along an axis
  char* scratch;  // aligned to 16 bytes
  u64 nonce;      // differs from launch to launch, except in a replayed graph
  u64* fault;
  unsigned fault_tag;
};

// How many short columns a thread takes whole, by the rows that it would have in flight of a long one.
constexpr int short_columns_a_thread(int rows) { return rows >= 31 ? 6 : rows >= 7 ? 4 : 1; }

}  // namespace cccl
