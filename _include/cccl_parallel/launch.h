// What the library passes to every kernel, beside the caller's state.
#pragma once

#include "modes.h"

namespace cccl {

using i64 = long long;
using u64 = unsigned long long;

// How one launch divides its work. Each kernel says which of these it uses.
struct Split {
  int stage = 0;  // which of an algorithm's launches this is
  i64 share = 0;
  i64 pieces = 1;
  int across = 1, down = 1;
  int ahead = 0;  // how many items ahead to prefetch
};

struct Launch {
  i64 num_items;
  i64 num_groups;
  i64 inner;
  i64 length;  // of a group, along an axis
  Split split;
  char* scratch;  // aligned to 16 bytes
  u64 nonce;      // differs from launch to launch, except in a replayed graph
  u64* fault;
  unsigned fault_tag;
};

// A segment's end counts for this many items when work is shared out.
constexpr int end_weight = 4;

// How many short columns a thread takes whole, by the rows that it would have in flight of a long one.
constexpr int short_columns_a_thread(int rows) { return rows >= 31 ? 6 : rows >= 7 ? 4 : 1; }

}  // namespace cccl
