// The items that one thread of a flat scan holds.
//
// A head is an item that begins a group. Items past the end, or outside all segments, count as heads, which keeps them
// from the operator.
#pragma once

#include <cccl_parallel/values/port.cuh>

namespace cccl {

constexpr int row_items = 32 * run, warp_items = rows * row_items, tile_items = warps * warp_items;
constexpr bool is_grouped = mode & (CCCL_BY_FLAGS | CCCL_BY_OFFSETS | CCCL_BY_ROWS);

// Bit `r * run + k` of a mask stands for item k of row r.
struct Items {
  Thread& thread;
  i64 first;
  Input::Run<run> loaded[rows];
  unsigned valid, heads;

  CCCL_INLINE i64 index(int r) const { return first + r * row_items; }
  static CCCL_INLINE bool has(unsigned mask, int r, int k) { return mask >> (r * run + k) & 1; }
  static CCCL_INLINE unsigned of_row(unsigned mask, int r) { return mask >> r * run & low_bits(run); }

  CCCL_INLINE unsigned before(i64 end) const {
    const int remaining = clamp(end - first, 0, warp_items);
    unsigned mask = 0;
#pragma unroll
    for (int r = 0; r < rows; ++r) mask |= low_bits(min(remaining - r * row_items, run)) << r * run;
    return mask;
  }

  CCCL_INLINE bool begins_group(int r, int k) const { return (is_grouped || r + k == 0) && has(heads & valid, r, k); }

  // The running value after an item.
  CCCL_INLINE Value step(Value total, int r, int k, bool is_fresh) {
    Value item;  // left undefined past the end, which spares a plain array any test
    if (has(valid, r, k)) item = loaded[r].item(thread, index(r), k);
    const bool seeds = mode & CCCL_HAS_INIT && begins_group(r, k);
    if constexpr (mode & CCCL_HAS_INIT)
      if (seeds) total = thread.initial(index(r) + k);
    return seeds || !(is_fresh || has(heads, r, k)) ? thread.combine(total, item) : item;
  }

  // The results of a row, from the running value before it. Returns the running value after it.
  CCCL_INLINE Value scan_row(int r, Value total, bool is_fresh, Value (&results)[run]) {
#pragma unroll
    for (int k = 0; k < run; ++k) {
      const Value earlier = total;
      results[k] = total = step(total, r, k, is_fresh && k == 0);
      if constexpr (mode & CCCL_EXCLUSIVE) results[k] = begins_group(r, k) ? thread.initial(index(r) + k) : earlier;
    }
    return total;
  }

  CCCL_INLINE void store_row(int r, const Value (&results)[run]) {
    if (of_row(valid, r) == low_bits(run) && Output::Run<run>::aligned(thread.state)) {
      Output::Run<run> stored{};
#pragma unroll
      for (int k = 0; k < run; ++k) stored.set_item(thread, index(r), k, results[k]);
      stored.store(thread.state, index(r));
    } else {
#pragma unroll
      for (int k = 0; k < run; ++k)
        if (has(valid, r, k)) Output::set_item(thread, index(r) + k, results[k]);
    }
  }

  CCCL_INLINE unsigned row_starts() const {
    const i64 length = max(thread.launch.length, 1LL), place = first - divide(first, length) * length;
    const int period = min(length, i64(1) << 30), drift = period > row_items ? row_items : row_items % period;
    unsigned pattern = 1, mask = 0;
    for (int k = period; k < run; k += period) pattern |= 1u << k;
    int distance = place ? min(length - place, i64(1) << 30) : 0;
#pragma unroll
    for (int r = 0; r < rows; ++r) {
      if (distance < run) mask |= (pattern << distance & low_bits(run)) << r * run;
      distance += distance < drift ? period - drift : -drift;
    }
    return mask;
  }
};

}  // namespace cccl
