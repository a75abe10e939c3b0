// The order of values, as unsigned numbers of `key_bytes` bytes. Limb 0 and word 0 are the least significant.
#pragma once

#include <cccl_parallel/values/value.cuh>

namespace cccl {

constexpr int rank_words = (key_bytes + 3) / 4;

CCCL_INLINE u64 rank_limb(Thread& thread, Value value, int limb) {
  i64 rank = 0;
  thread.note(cccl_rank(&thread.state, &value, key_bytes > 8 ? limb : 0, &rank));
  return key_bytes <= 4 ? unsigned(rank) : u64(rank);
}

template <int Count>
CCCL_INLINE bool operator<(const Bits<Count>& a, const Bits<Count>& b) {
  if constexpr (Count == 1) {
    return a.words[0] < b.words[0];
  } else {
    bool is_less = (u64(a.words[1]) << 32 | a.words[0]) < (u64(b.words[1]) << 32 | b.words[0]);
#pragma unroll
    for (int i = 2; i < Count; ++i) is_less = a.words[i] == b.words[i] ? is_less : a.words[i] < b.words[i];
    return is_less;
  }
}

// A tag is one more word at the low end, where it breaks ties.
template <int Count>
CCCL_INLINE Bits<Count + 1> tagged(const Bits<Count>& bits, unsigned tag) {
  Bits<Count + 1> result{{tag}};
#pragma unroll
  for (int i = 0; i < Count; ++i) result.words[i + 1] = bits.words[i];
  return result;
}

template <int Count>
CCCL_INLINE Bits<Count - 1> untagged(const Bits<Count>& bits) {
  Bits<Count - 1> result;
#pragma unroll
  for (int i = 1; i < Count; ++i) result.words[i - 1] = bits.words[i];
  return result;
}

}  // namespace cccl
