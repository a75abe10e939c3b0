#pragma once

#include <cccl_parallel/values/value.cuh>

namespace cccl {

// The first i in [low, high) for which `is_past(i)` holds, or `high`. It ends, and stays in range, whatever the
// answers.
template <class IsPast>
CCCL_INLINE i64 bisect(i64 low, i64 high, IsPast is_past) {
#pragma unroll 1
  while (low < high) {
    const i64 middle = (low + high) / 2;
    is_past(middle) ? high = middle : low = middle + 1;
  }
  return low;
}

// The same by groups of Lanes lanes together, so that a search of millions takes a handful of trips to memory.
template <int Lanes, class IsPast>
CCCL_INLINE i64 search(i64 low, i64 high, IsPast is_past) {
  const int member = lane_id() % Lanes;
  while (__any_sync(all_lanes, low < high)) {
    const i64 step = (high - low + Lanes - 1) / Lanes, probe = low + (member + 1) * step - 1;
    const bool past = low >= high || probe >= high || is_past(probe);
    const int first = __ffs(__ballot_sync(all_lanes, past) >> (lane_id() - member) & low_bits(Lanes)) - 1;
    if (low < high) {
      const i64 found = first < 0 ? high : low + first * step;
      high = min(high, found + step - 1);
      low = found;
    }
  }
  return high;
}

}  // namespace cccl
