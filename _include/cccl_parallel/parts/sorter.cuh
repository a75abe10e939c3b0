// One thread's view of a sort: its items, their order and groups, the buffers, and the output.
#pragma once

#include <cccl_parallel/plans/sort.h>
#include <cccl_parallel/parts/ranks.cuh>
#include <cccl_parallel/parts/search.cuh>
#include <cccl_parallel/values/port.cuh>

namespace cccl {

constexpr bool is_grouped = mode & (CCCL_BY_OFFSETS | CCCL_BY_ROWS);

using Key = Bits<mode & CCCL_BY_LESS ? value_words : rank_words>;  // what is compared: the item, or its rank
using Candidate = Bits<sizeof(Key) / 4 + 1>;                       // a rank, tagged with its item's position

CCCL_INLINE Candidate worst() {
  Candidate result;
  for (unsigned& word : result.words) word = 0xFFFFFFFF;
  return result;
}

struct Sorter : Thread {
  using Thread::Thread;

  CCCL_INLINE Key key(Value value) {
    Key result;
    if constexpr (mode & CCCL_BY_LESS) {
      split(value, result.words);
    } else {
#pragma unroll
      for (int i = 0; i < rank_words; ++i) result.words[i] = rank_limb(*this, value, i / 2) >> 32 * (i % 2);
    }
    return result;
  }

  CCCL_INLINE bool precedes(const Key& a, const Key& b) {
    if constexpr (mode & CCCL_BY_LESS) {
      const Value x = to_value(a), y = to_value(b);
      i64 is_less = 0;
      note(cccl_less(&state, &x, &y, &is_less));
      return is_less;
    } else {
      return a < b;
    }
  }

  CCCL_INLINE i64 start_of(i64 group) { return mode & CCCL_BY_OFFSETS ? offset(group) : group * launch.length; }

  // Which of the groups in [first, end) holds an item.
  CCCL_INLINE i64 group_at(i64 index, i64 first, i64 end) {
    if constexpr (mode & CCCL_BY_OFFSETS)
      return bisect(first + 1, end, [&](i64 group) { return offset(group) > index; }) - 1;
    return end - first > 1 ? divide(index, launch.length) : first;
  }

  // How many items at the front of each group matter.
  CCCL_INLINE i64 wanted() const { return mode & CCCL_FIRST_ONLY ? launch.inner : launch.num_items; }

  template <class T>
  CCCL_INLINE T* at(i64 offset) const {
    return reinterpret_cast<T*>(launch.scratch + offset);
  }
  CCCL_INLINE BufferLayout buffer() const { return {launch.num_items, value_words, kept_words}; }
  CCCL_INLINE Record* records(int which) const { return at<Record>(which * buffer().size); }
  CCCL_INLINE Kept* carried(int which) const { return at<Kept>(which * buffer().size + buffer().kept); }

  CCCL_INLINE void save(int which, i64 position, Value value, Kept kept) const {
    records(which)[position] = to_record(value);
    if constexpr (kept_words > 0) carried(which)[position] = kept;
  }

  CCCL_INLINE Kept carry(i64 index) {
    alignas(8) Kept kept{};
    if constexpr (kept_words > 0) note(cccl_carry(&state, index, &kept));
    return kept;
  }

  // The item's group is one of [first, end).
  CCCL_INLINE void place(i64 first, i64 end, i64 start, i64 position, Value value, Kept kept) {
    alignas(8) const Kept aligned = kept;
    const i64 group = mode & CCCL_FIRST_ONLY && u64(position - start) < launch.inner ? group_at(start, first, end) : -1;
    note(cccl_place(&state, group, start, position, &value, &aligned));
  }
};

}  // namespace cccl
