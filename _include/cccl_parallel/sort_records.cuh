// What a sort moves: each item with the number of its segment, and apart from that whatever it carries along.
#pragma once

#include <cub/util_type.cuh>

#include "port.cuh"
#include "ranks.cuh"
#include "search.cuh"
#include "sort_layout.h"

namespace cccl {

constexpr bool is_grouped = mode & (by_offsets | by_rows);
constexpr int record_words = value_words + is_grouped;
constexpr unsigned padding = 0xFFFFFFFF;

// Segments count from 1. The items before the first are segment 0, and those after the last are one more segment.
struct alignas(record_words % 2 ? 4 : 8) Record {
  unsigned words[record_words];

  CCCL_INLINE Value value() const {
    Value result;
    join(words, result);
    return result;
  }
  CCCL_INLINE unsigned segment() const { return is_grouped ? words[record_words - 1] : 1; }
};

struct alignas(kept_words % 2 || !kept_words ? 4 : 8) Kept {
  unsigned words[kept_words ? kept_words : 1];
};

struct Sorter : Thread {
  using Thread::Thread;

  CCCL_INLINE int passes() const { return launch.split.across; }
  CCCL_INLINE bool is_inside(unsigned segment) const {
    return !(mode & by_offsets) || segment - 1u < launch.num_groups;
  }

  CCCL_INLINE SortLayout layout() const {
    return {launch.num_items, passes(), launch.split.pieces, sizeof(Record), 4 * kept_words, mode & direct ? 1 : 2};
  }
  template <class T>
  CCCL_INLINE T* at(i64 offset) const {
    return reinterpret_cast<T*>(launch.scratch + offset);
  }

  CCCL_INLINE Record* records(int buffer) const {
    return at<Record>(buffer ? layout().records[1] : layout().records[0]);
  }
  CCCL_INLINE Kept* carried(int buffer) const { return at<Kept>(buffer ? layout().kept[1] : layout().kept[0]); }

  // The offsets at or before each end of [begin, end). A whole warp calls it.
  CCCL_INLINE void bracket(i64 begin, i64 end, i64& low, i64& high) {
    if constexpr (mode & by_offsets) {
      const i64 item = lane_id() < 16 ? begin : end - 1;
      const i64 found = search<16>(0, launch.num_groups + 1, [&](i64 i) { return offset(i) > item; });
      low = __shfl_sync(all_lanes, found, 0), high = __shfl_sync(all_lanes, found, 16);
    }
  }

  CCCL_INLINE unsigned segment_of(i64 index, i64 low, i64 high) {
    if constexpr (mode & by_rows) return divide(index, launch.length) + 1;
    while (mode & by_offsets && low < high) {
      const i64 middle = (low + high) / 2;
      offset(middle) > index ? high = middle : low = middle + 1;
    }
    return is_grouped ? low : 1;
  }

  CCCL_INLINE Record record(Value value, unsigned segment) const {
    Record result;
    split(value, result.words);
    if constexpr (is_grouped) result.words[value_words] = segment;
    return result;
  }

  CCCL_INLINE Kept pick(i64 index) {
    alignas(8) Kept kept{};
    if constexpr (kept_words > 0) note(cccl_carry(&state, index, &kept));
    return kept;
  }

  CCCL_INLINE void place(i64 group, i64 start, i64 position, Value value, Kept kept) {
    alignas(8) const Kept aligned = kept;
    note(cccl_place(&state, group, start, position, &value, &aligned));
  }

  CCCL_INLINE void place(i64 position, Record record, Kept kept) {
    const i64 group = is_inside(record.segment()) ? record.segment() - 1LL : -1;
    const i64 start = group < 0 ? 0 : mode & by_offsets ? offset(group) : group * launch.length;
    place(group, start, position, record.value(), kept);
  }
};

}  // namespace cccl
