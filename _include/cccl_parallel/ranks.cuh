// The order of values, as unsigned numbers of `key_bytes` bytes in 64-bit limbs. Limb 0 is the least significant.
#pragma once

#include "value.cuh"

namespace cccl {

constexpr int limbs = (key_bytes + 7) / 8;

CCCL_INLINE u64 rank_of(Thread& thread, Value value, int limb) {
  i64 rank = 0;
  thread.note(cccl_rank(&thread.state, &value, limbs > 1 ? limb : 0, &rank));
  return key_bytes <= 4 ? unsigned(rank) : u64(rank);
}

}  // namespace cccl
