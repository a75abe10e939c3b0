// Finds `inner` items by their places in the order of each of `num_groups` ranges, and the next item after each.
//
// A value is a rank of `key_bytes`, and 1; or the largest rank and 0 for no item, or 2 for one that spoils its range.
// A block takes a range, and learns one byte of a rank in each pass over it. Both ranks go to cccl_finish, with the
// number of items, which is 0 for a spoiled range.
#pragma once

#include <cccl_parallel/values/port.cuh>

namespace cccl {

template <int Wide>
struct RankOf {
  using type = unsigned;
};
template <>
struct RankOf<2> {
  using type = u64;
};
using Rank = RankOf<wide_words>::type;

constexpr int cached_items = (32 << 10) / sizeof(Rank), vector = 16 / sizeof(Rank);
static_assert(threads == 256, "a thread clears one count");

struct Pair {
  Rank first, second;
};

struct Range {
  Thread& thread;
  i64 begin;
  unsigned length;
  Rank* cache;  // of the first items, filled up to a whole vector

  // `visit(place, pair)` for the items from `from` on.
  template <class Visit>
  CCCL_INLINE void read(unsigned from, Visit visit) const {
#pragma unroll 1
    for (i64 place = i64(from) + threadIdx.x; place < length; place += rows * threads) {
      const int filled = (clamp(length - place, 0, rows * threads) + threads - 1) / threads;
      Input::Run<1> loaded[rows];
      load_rows(thread.state, loaded, begin + place, threads, filled);
#pragma unroll
      for (int r = 0; r < rows; ++r) {
        if (r >= filled) break;
        const Value value = loaded[r].item(thread, begin + place + r * threads, 0);
        visit(unsigned(place) + r * threads, reinterpret_cast<const Pair&>(value));
      }
    }
  }

  template <class Visit>
  CCCL_INLINE void for_each(Visit visit) const {
#pragma unroll 2
    for (int i = threadIdx.x * vector; i < min(length, cached_items); i += threads * vector) {
      const uint4 words = *reinterpret_cast<const uint4*>(cache + i);
#pragma unroll
      for (int k = 0; k < vector; ++k) visit(reinterpret_cast<const Rank*>(&words)[k]);
    }
    read(cached_items, [&](unsigned, Pair item) { visit(item.first); });
  }
};

struct Digit {
  unsigned digit, before, count;
};

// The one that the item at `place` has. Each warp works it out for itself.
CCCL_INLINE Digit digit_at(const unsigned* counts, unsigned place) {
  unsigned own[8], total = 0;
#pragma unroll
  for (int i = 0; i < 8; ++i) total += own[i] = counts[lane_id() * 8 + i];
  Digit found{lane_id() * 8u, running_count(total) - total, own[0]};
  const int lane = __popc(__ballot_sync(all_lanes, found.before <= place)) - 1;
#pragma unroll
  for (int i = 1; i < 8; ++i)
    if (found.before + found.count <= place) found = {found.digit + 1, found.before + found.count, own[i]};
  return {__shfl_sync(all_lanes, found.digit, lane), __shfl_sync(all_lanes, found.before, lane),
          __shfl_sync(all_lanes, found.count, lane)};
}

CCCL_INLINE void lower(Rank* least, Rank own) {
#pragma unroll
  for (int distance = 16; distance; distance /= 2) own = min(own, __shfl_xor_sync(all_lanes, own, distance));
  if (lane_id() == 0) atomicMin(least, own);
}

}  // namespace cccl

CCCL_KERNEL(cccl_nth) {
  using namespace cccl;
  __shared__ alignas(16) Rank cache[cached_items];
  __shared__ alignas(16) unsigned top_counts[256], counts[256];
  __shared__ unsigned missing;
  __shared__ Pair found;
  Thread thread(launch, state);
  constexpr int top = 8 * key_bytes - 8;
  constexpr Rank largest = ~Rank(0) >> (8 * sizeof(Rank) - 8 * key_bytes);
  const i64 group = blockIdx.x, begin = thread.offset(group);
  i64 end = -1;
  thread.note(cccl_end(&state, group, &end));
  const Range range{thread, begin, unsigned(begin < 0 || end < 0 ? 0 : end - begin), cache};
  top_counts[threadIdx.x] = 0;
  if (threadIdx.x == 0) missing = 0;
  if (threadIdx.x < vector && range.length + threadIdx.x < cached_items) cache[range.length + threadIdx.x] = largest;
  __syncthreads();

  unsigned own_missing = 0, kinds = 0;
  range.read(0, [&](unsigned place, Pair item) {
    if (place < cached_items) cache[place] = item.first;
    atomicAdd(&top_counts[item.first >> top], 1);
    own_missing += !item.second, kinds |= item.second;
  });
  if (own_missing) atomicAdd(&missing, own_missing);
  const unsigned count = __syncthreads_or(kinds & 2) ? 0 : range.length - missing;

#pragma unroll 1
  for (i64 job = group * launch.inner; job < (group + 1) * launch.inner; ++job) {
    i64 wanted = 0;
    if (count) thread.note(cccl_wanted(&state, job, count, &wanted));
    Digit digit = digit_at(top_counts, wanted);
    Rank prefix = digit.digit;
    unsigned place = wanted - digit.before;
    int shift = top;
    for (; count && shift && digit.count > 1; shift -= 8) {
      __syncthreads();
      counts[threadIdx.x] = 0;
      __syncthreads();
      range.for_each([&](Rank rank) {
        if (rank >> shift == prefix) atomicAdd(&counts[rank >> shift - 8 & 255], 1);
      });
      __syncthreads();
      digit = digit_at(counts, place);
      prefix = prefix << 8 | digit.digit, place -= digit.before;
    }
    // The least distances from the first rank with this prefix, and from the first after those. Lesser ranks wrap.
    const Rank low = prefix << shift, high = prefix + 1 << shift;
    Pair own{~Rank(0), ~Rank(0)};
    if (threadIdx.x == 0) found = own;
    __syncthreads();
    range.for_each([&](Rank rank) { own = {min(own.first, rank - low), min(own.second, rank - high)}; });
    lower(&found.first, own.first), lower(&found.second, own.second);
    __syncthreads();
    if (threadIdx.x == 0) {
      const Pair ranks{low + found.first, place + 1 < digit.count ? low + found.first : high + found.second};
      thread.note(cccl_finish(&state, job, count, &ranks));
    }
  }
}
