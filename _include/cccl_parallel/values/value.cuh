// Values, and one thread's calls of the operator on them.
#pragma once

#include <cccl_parallel/plans/launch.h>
#include <cccl_parallel/operators.cuh>
#include <cccl_parallel/values/warp.cuh>

#define CCCL_INLINE __device__ __forceinline__
// A kernel may name the type of a third parameter, its `plan`.
#define CCCL_BODY(...)                                   \
  CCCL_INLINE void cccl_body(const cccl::Launch& launch, \
                             const cccl::State& state __VA_OPT__(, const cccl::__VA_ARGS__& plan))
#define CCCL_KERNEL(name, ...)                                                                                       \
  CCCL_BODY(__VA_ARGS__);                                                                                            \
  extern "C" __global__ void __launch_bounds__(cccl::threads, cccl::blocks_per_sm)                                   \
      name(const __grid_constant__ cccl::Launch launch,                                                              \
           const __grid_constant__ cccl::State state __VA_OPT__(, const __grid_constant__ cccl::__VA_ARGS__ plan)) { \
    if (cccl::may_begin(state)) cccl_body(launch, state __VA_OPT__(, plan));                                         \
  }                                                                                                                  \
  CCCL_BODY(__VA_ARGS__)

namespace cccl {

constexpr int warps = threads / 32;
constexpr int value_words = 2 * wide_words + narrow_words;

struct State {
  u64 words[state_bytes / 8];
};

// Words of the fields' own widths compile to the same code as typed fields; bytes do not.
template <int Wide, int Narrow>
struct Words {
  u64 wide[Wide];
  unsigned narrow[Narrow];
};
template <int Wide>
struct Words<Wide, 0> {
  u64 wide[Wide];
};
template <int Narrow>
struct Words<0, Narrow> {
  unsigned narrow[Narrow];
};
using Value = Words<wide_words, narrow_words>;

// Words without padding, as scratch and shared memory hold them.
template <int Count>
struct alignas(Count % 2 ? 4 : 8) Bits {
  unsigned words[Count];
};

// What a selection keeps of an item, or a sort carries along with it.
using Kept = Bits<kept_words ? kept_words : 1>;

// To and from the 32-bit words that shuffles and mailboxes carry.
template <int Wide, int Narrow>
CCCL_INLINE void split(const Words<Wide, Narrow>& value, unsigned* words) {
  if constexpr (Wide > 0) {
#pragma unroll
    for (int i = 0; i < Wide; ++i) words[2 * i] = value.wide[i], words[2 * i + 1] = value.wide[i] >> 32;
  }
  if constexpr (Narrow > 0) {
#pragma unroll
    for (int i = 0; i < Narrow; ++i) words[2 * Wide + i] = value.narrow[i];
  }
}

template <int Wide, int Narrow>
CCCL_INLINE void join(const unsigned* words, Words<Wide, Narrow>& value) {
  if constexpr (Wide > 0) {
#pragma unroll
    for (int i = 0; i < Wide; ++i) value.wide[i] = u64(words[2 * i + 1]) << 32 | words[2 * i];
  }
  if constexpr (Narrow > 0) {
#pragma unroll
    for (int i = 0; i < Narrow; ++i) value.narrow[i] = words[2 * Wide + i];
  }
}

using Record = Bits<value_words>;

CCCL_INLINE Record to_record(Value value) {
  Record record;
  split(value, record.words);
  return record;
}

template <int Count>
CCCL_INLINE Value to_value(const Bits<Count>& record) {
  Value value;
  join(record.words, value);
  return value;
}

CCCL_INLINE int lane_id() { return threadIdx.x % 32; }
CCCL_INLINE int warp_id() { return threadIdx.x / 32; }

constexpr unsigned all_lanes = 0xFFFFFFFF;

// The lowest `count` bits, for any count.
CCCL_INLINE unsigned low_bits(int count) { return __funnelshift_lc(all_lanes, 0, max(count, 0)); }

// Hides how a mask was made. The compiler would keep each bit in a register of its own, and run out of them.
CCCL_INLINE unsigned opaque(unsigned mask) {
  asm volatile("" : "+r"(mask));
  return mask;
}

// Divides with 32 bits where it can, which is several times quicker.
CCCL_INLINE i64 divide(i64 a, i64 b) { return (a | b) >> 32 ? a / b : unsigned(a) / unsigned(b); }

CCCL_INLINE int clamp(i64 number, int low, int high) { return number < low ? low : number > high ? high : int(number); }

CCCL_INLINE Value from_lane(Value value, int lane) {
  unsigned words[value_words];
  split(value, words);
#pragma unroll
  for (unsigned& word : words) word = __shfl_sync(all_lanes, word, lane);
  join(words, value);
  return value;
}

// The sum over this lane and those before it.
template <class Count>
CCCL_INLINE Count running_count(Count count) {
#pragma unroll
  for (int distance = 1; distance < 32; distance *= 2) {
    const Count earlier = __shfl_up_sync(all_lanes, count, distance);
    if (lane_id() >= distance) count += earlier;
  }
  return count;
}

CCCL_INLINE bool may_begin(const State& state) {
#if __CUDA_ARCH__ >= 900
  // The launch may have begun while the stream's previous kernel was still running.
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  i64 is_needed = 1;
  if constexpr (mode & CCCL_GATED) cccl_needed(&state, &is_needed);
  return is_needed;
}

// A faulting thread carries on, since others may be waiting for it, and reports when it ends.
// If no operator can fail, the linker removes all of this.
struct Thread {
  const Launch& launch;
  const State& state;
  unsigned status = 0;

  CCCL_INLINE Thread(const Launch& launch, const State& state) : launch(launch), state(state) {}

  CCCL_INLINE ~Thread() {
    if (status && launch.fault) *static_cast<volatile u64*>(launch.fault) = u64(launch.fault_tag) << 32 | status;
  }

  CCCL_INLINE void note(int result) { status = max(status, unsigned(result)); }

  CCCL_INLINE Value combine(Value left, Value right) {
    Value result = left;
    note(cccl_combine(&state, &left, &right, &result));
    return result;
  }

  CCCL_INLINE void finish(i64 group, bool has_items, Value value) {
    note(cccl_finish(&state, group, has_items, &value));
  }

  CCCL_INLINE Value initial(i64 index) {
    Value value{};
    note(cccl_initial(&state, index, &value));
    return value;
  }

  CCCL_INLINE i64 offset(i64 group) {
    i64 position = -1;
    note(cccl_offset(&state, group, &position));
    return position;
  }

  // Lane 0 receives the values of the first `count` lanes, combined in order.
  CCCL_INLINE Value warp_reduce(Value value, int count) {
    unsigned words[value_words];
    split(value, words);
    note(warp_reduce_words<value_words>(&state, words, count));
    join(words, value);
    return value;
  }

  // An inclusive scan that begins again at each lane in `heads`, which includes lane 0.
  // CUB's WarpScan has no segments, and would pass the operator values from both sides of one.
  CCCL_INLINE Value warp_scan(Value value, unsigned heads) {
    const int reach = __clz(heads << (31 - lane_id()));
#pragma unroll(value_words <= 8 ? 5 : 1)
    for (int distance = 1; distance < 32; distance *= 2) {
      const Value earlier = from_lane(value, lane_id() - distance);
      if (distance <= reach) value = combine(earlier, value);
    }
    return value;
  }
};

}  // namespace cccl
