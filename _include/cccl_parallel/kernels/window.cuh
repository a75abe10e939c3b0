// Finishes each item with the fold of itself and the `num_groups` items before it, or as many as there are.
//
// The items are cut into spans of `inner`. A window is a suffix of the span that lies `num_groups` items back, then
// cccl_initial(span) if that leaves a gap, and then a prefix of its own span (van Herk; Gil and Werman).
#pragma once

#include <cccl_parallel/plans/window.h>
#include <cccl_parallel/values/port.cuh>

namespace cccl {

constexpr int tile_items = threads * run;

// Items up to `count` go to the tile from `first` on, or with a `step` of -1 from there back.
CCCL_INLINE void stage(Thread& thread, Record* tile, i64 first, int step, int count) {
  const int filled = (count - int(threadIdx.x) + threads - 1) / threads;
  Input::Run<1> loaded[run];
  load_rows(thread.state, loaded, first + step * int(threadIdx.x), step * threads, filled);
#pragma unroll
  for (int r = 0; r < run; ++r) {
    const int place = r * threads + threadIdx.x;
    if (r < filled) tile[place] = to_record(loaded[r].item(thread, first + step * place, 0));
  }
}

// A scan that begins again at each of the `heads`, which has a bit for each item of the thread's run.
template <bool Backwards>
CCCL_INLINE void scan_tile(Thread& thread, Record* tile, unsigned heads) {
  __shared__ Record totals[warps];
  __shared__ bool has_heads[warps];
  auto then = [&](Value a, Value b) { return Backwards ? thread.combine(b, a) : thread.combine(a, b); };
  Value values[run];
#pragma unroll
  for (int k = 0; k < run; ++k) {
    values[k] = to_value(tile[threadIdx.x * run + k]);
    if (k && !(heads >> k & 1)) values[k] = then(values[k - 1], values[k]);
  }
  const unsigned lanes = __ballot_sync(all_lanes, heads);
  const int reach = __clz((lanes | 1) << (31 - lane_id()));
  Value total = values[run - 1];
#pragma unroll(value_words <= 8 ? 5 : 1)
  for (int distance = 1; distance < 32; distance *= 2) {
    const Value earlier = from_lane(total, lane_id() - distance);
    if (distance <= reach) total = then(earlier, total);
  }
  if (lane_id() == 31) totals[warp_id()] = to_record(total), has_heads[warp_id()] = lanes;
  Value before = from_lane(total, lane_id() - 1);
  __syncthreads();
  if (!(heads & 1) && !(lanes & low_bits(lane_id()))) {
    int warp = warp_id() - 1;
    before = lane_id() ? then(to_value(totals[warp]), before) : to_value(totals[warp]);
#pragma unroll 1
    while (!has_heads[warp]) before = then(to_value(totals[--warp]), before);
  }
#pragma unroll
  for (int k = 0; k < run; ++k)
    tile[threadIdx.x * run + k] = to_record(heads & low_bits(k + 1) ? values[k] : then(before, values[k]));
}

}  // namespace cccl

CCCL_KERNEL(cccl_window, WindowPlan) {
  using namespace cccl;
  extern __shared__ __align__(16) char memory[];
  Record *const prefixes = reinterpret_cast<Record*>(memory), *const suffixes = prefixes + tile_items;
  Thread thread(launch, state);
  const int span = launch.inner, spans = tile_items / span;
  // Lines that are neighbours in memory go to blocks that run at one time.
  const unsigned lines = plan.lines, each = gridDim.x / lines;
  const i64 tile = blockIdx.x % lines * i64(each) + blockIdx.x / lines, begin = tile * spans * span;
  const i64 reach = launch.num_groups;
  const int count = clamp(launch.num_items - begin, 0, spans * span), padded = (count + span - 1) / span * span;
  const int earlier = reach ? clamp(begin + padded - reach, 0, padded) : 0;  // how many items the suffixes have
  if (!count) return;
  if (threadIdx.x == 0 && lines == 1) Input::prefetch(state, begin + plan.ahead, spans * span, launch.num_items);
  if (threadIdx.x == 32 && lines == 1 && reach > plan.ahead && begin >= reach)
    Input::prefetch(state, begin + plan.ahead - reach, spans * span, launch.num_items);
  stage(thread, prefixes, begin, 1, count);
  stage(thread, suffixes, begin + padded - reach - 1, -1, earlier);
  __syncthreads();

  const int own = threadIdx.x * run;
  unsigned heads = 0;
  for (int k = (span - own % span) % span; k < run; k += span) heads |= 1 << k;
  scan_tile<false>(thread, prefixes, heads | ~low_bits(count - own) & low_bits(run));
  scan_tile<true>(thread, suffixes, heads | ~low_bits(earlier - own) & low_bits(run));
  __syncthreads();

  const int first_with_suffix = earlier ? (padded - earlier) / span * span : count;
  Value gap{};
#pragma unroll
  for (int r = 0; r < run; ++r) {
    const int place = r * threads + threadIdx.x;
    if (place >= count) break;
    Value value = to_value(prefixes[place]);
    const int which = place >> __ffs(span) - 1;
    if (reach > span && (tile || which)) {
      if (!r || spans > 1) gap = thread.initial(tile * spans + which);
      value = thread.combine(gap, value);
    }
    if (place >= first_with_suffix)
      value = thread.combine(to_value(suffixes[min(padded - 1 - place, earlier - 1)]), value);
    thread.finish(begin + place, true, value);
  }
}
