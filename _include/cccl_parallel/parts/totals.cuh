// Totals of many values, taken one after another. If the operator `rounds`, they are combined as a tree: in a chain,
// the error of a sum would grow with its length.
#pragma once

#include <cccl_parallel/values/value.cuh>

namespace cccl {

// One thread's, for up to about a thousand values. The caller counts them.
class Total {
  static constexpr int levels = !(mode & CCCL_ROUNDS) ? 1 : value_words <= 8 ? 3 : 2, bits = levels == 3 ? 3 : 4;
  Value parts[levels] = {};  // each holds as many totals of the level below as its digit of the count says

  static CCCL_INLINE unsigned digit(unsigned count, int level) {
    return level < levels - 1 ? count >> level * bits & (1 << bits) - 1 : count >> level * bits;
  }

 public:
  CCCL_INLINE void add(Thread& thread, unsigned count_before, Value value) {
#pragma unroll
    for (int level = 0; level < levels; ++level) {
      if (digit(count_before, level)) value = thread.combine(parts[level], value);
      parts[level] = value;
      if (digit(count_before + 1, level)) break;
    }
  }

  CCCL_INLINE Value get(Thread& thread, unsigned count) const {
    Value value = parts[0];
#pragma unroll
    for (int level = 1; level < levels; ++level)
      if (digit(count, level))
        value = count & (1 << level * bits) - 1 ? thread.combine(parts[level], value) : parts[level];
    return value;
  }
};

// A warp's, for any number of values. All lanes call it, and lane 0 gives and receives the values.
struct WarpTotal {
  Value held{};  // lane i holds a total of 2^i values while bit i of the count is set
  unsigned count = 0;

  CCCL_INLINE void add(Thread& thread, Value value) {
    if constexpr (mode & CCCL_ROUNDS) {
      const int level = __ffs(~count) - 1;
      if (__builtin_expect(level, 0)) value = from_lane(join(thread, low_bits(level), value), 0);
      if (lane_id() == level) held = value;
      ++count;
    } else {
      if (lane_id() == 0) held = count ? thread.combine(held, value) : value;
      count = 1;
    }
  }

  // Leaves the whole total as one value.
  CCCL_INLINE Value get(Thread& thread) {
    if (mode & CCCL_ROUNDS && __builtin_expect(count > 1, 0))
      held = join(thread, count & count - 1, from_lane(held, __ffs(count) - 1)), count = 1;
    return held;
  }

 private:
  CCCL_INLINE Value join(Thread& thread, unsigned levels, Value value) const {
#pragma unroll 1
    for (; levels; levels &= levels - 1) {
      const Value earlier = from_lane(held, __ffs(levels) - 1);
      if (lane_id() == 0) value = thread.combine(earlier, value);
    }
    return value;
  }
};

// `get(i)` for all i in [0, count), combined in order.
template <class Get>
CCCL_INLINE Value fold(Thread& thread, int count, Get get) {
  constexpr int batch = value_words <= 4 ? 4 : 1;
  Total total;
  unsigned batches = 0;
#pragma unroll 1
  for (int done = 0; done < count; done += batch) {
    Value values[batch] = {};
#pragma unroll
    for (int i = 0; i < batch; ++i)
      if (done + i < count) values[i] = get(done + i);
#pragma unroll
    for (int i = 1; i < batch; ++i)
      if (done + i < count) values[0] = thread.combine(values[0], values[i]);
    total.add(thread, batches++, values[0]);
  }
  return total.get(thread, batches);
}

// The same by a whole warp, into lane 0. Each lane takes neighbouring values.
template <class Get>
CCCL_INLINE Value warp_fold(Thread& thread, int count, Get get) {
  const int each = (count + 31) / 32, first = lane_id() * each;
  const Value total = fold(thread, min(each, count - first), [&](int i) { return get(first + i); });
  return thread.warp_reduce(total, (count + each - 1) / max(each, 1));
}

}  // namespace cccl
