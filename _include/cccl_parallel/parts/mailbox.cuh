// Passes a few words from one block to another through scratch of any contents.
//
// Each 8 bytes travel with the launch's nonce in one indivisible 16-byte access, so no fence is needed and a reader
// can tell the message from whatever was there before.
#pragma once

#include <cccl_parallel/values/value.cuh>

namespace cccl {

template <int Words>
class Mailbox {
  static constexpr int pieces = (Words + 1) / 2;
  ulonglong2* slots;
  u64 nonce;

  static CCCL_INLINE void put(ulonglong2* slot, u64 piece, u64 tag) {
    asm volatile("{ .reg .b128 both; mov.b128 both, {%1, %2}; st.relaxed.gpu.global.b128 [%0], both; }" ::"l"(slot),
                 "l"(piece), "l"(tag)
                 : "memory");
  }

  static CCCL_INLINE u64 get(const ulonglong2* slot, u64& piece) {
    u64 tag;
    asm volatile("{ .reg .b128 both; ld.relaxed.gpu.global.b128 both, [%2]; mov.b128 {%0, %1}, both; }"
                 : "=l"(piece), "=l"(tag)
                 : "l"(slot)
                 : "memory");
    return tag;
  }

 public:
  using Message = unsigned[2 * pieces];

  CCCL_INLINE Mailbox(const Launch& launch, i64 index)
      : slots(reinterpret_cast<ulonglong2*>(launch.scratch) + index * pieces), nonce(launch.nonce) {}

  // The nonce is odd, and its lowest bit carries `flag`.
  CCCL_INLINE void send(const Message& words, bool flag = false) const {
#pragma unroll
    for (int i = 0; i < pieces; ++i) put(slots + i, u64(words[2 * i + 1]) << 32 | words[2 * i], nonce ^ flag);
  }

  // Whether the message has arrived.
  CCCL_INLINE bool try_receive(Message& words, bool& flag) const {
    u64 tag, piece;
    bool arrived = true;
#pragma unroll
    for (int i = 0; i < pieces; ++i) {
      tag = get(slots + i, piece);
      words[2 * i] = piece, words[2 * i + 1] = piece >> 32;
      arrived &= (tag | 1) == nonce;
    }
    flag = !(tag & 1);
    return arrived;
  }

  // Returns the flag.
  CCCL_INLINE bool wait(Message& words) const {
    bool flag;
    while (!try_receive(words, flag)) __nanosleep(100);  // leaves the memory system to the blocks that we wait for
    return flag;
  }

  // For a message's only reader. It lets a CUDA graph replay the same nonce.
  CCCL_INLINE void clear() const {
#pragma unroll
    for (int i = 0; i < pieces; ++i) put(slots + i, 0, 0);
  }
};

}  // namespace cccl
