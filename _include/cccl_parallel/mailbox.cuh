// Passes a value from one block to another through scratch of any contents.
//
// Each 8 bytes of the value travel with the launch's nonce in one indivisible 16-byte access, so no fence is needed
// and a reader can tell the message from whatever was there before.
#pragma once

#include "value.cuh"

namespace cccl {

class Mailbox {
  static constexpr int pieces = (value_words + 1) / 2;
  ulonglong2* slots;
  u64 nonce;

  static CCCL_INLINE void put(ulonglong2* slot, u64 piece, u64 tag) {
    asm volatile("{ .reg .b128 both; mov.b128 both, {%1, %2}; st.relaxed.gpu.global.b128 [%0], both; }"
                 :: "l"(slot), "l"(piece), "l"(tag) : "memory");
  }

  static CCCL_INLINE u64 get(const ulonglong2* slot, unsigned* words) {
    u64 piece, tag;
    asm volatile("{ .reg .b128 both; ld.relaxed.gpu.global.b128 both, [%2]; mov.b128 {%0, %1}, both; }"
                 : "=l"(piece), "=l"(tag) : "l"(slot) : "memory");
    words[0] = piece, words[1] = piece >> 32;
    return tag;
  }

 public:
  CCCL_INLINE Mailbox(const Launch& launch, i64 index)
      : slots(reinterpret_cast<ulonglong2*>(launch.scratch) + index * pieces), nonce(launch.nonce) {}

  CCCL_INLINE void send(Value value) const {
    unsigned words[2 * pieces] = {};
    split(value, words);
#pragma unroll
    for (int i = 0; i < pieces; ++i) put(slots + i, u64(words[2 * i + 1]) << 32 | words[2 * i], nonce);
  }

  CCCL_INLINE Value wait() const {
    unsigned words[2 * pieces];
    bool arrived;
    do {
      arrived = true;
#pragma unroll
      for (int i = 0; i < pieces; ++i) arrived &= get(slots + i, words + 2 * i) == nonce;
    } while (!arrived);
    Value value{};
    join(words, value);
    return value;
  }

  // For a message with one reader. Clearing it lets a CUDA graph replay the same nonce.
  CCCL_INLINE Value take() const {
    const Value value = wait();
#pragma unroll
    for (int i = 0; i < pieces; ++i) put(slots + i, 0, 0);
    return value;
  }
};

}  // namespace cccl
