#pragma once

#include "value.cuh"

namespace cccl {

// The first i in [low, high) for which `is_past(i)` holds, or `high`. Groups of Lanes lanes search together, so a
// search of millions takes a handful of trips to memory. It ends, and stays in range, whatever `is_past` answers.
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
