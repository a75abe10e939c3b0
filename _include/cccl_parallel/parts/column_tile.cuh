// A block's tile of a column scan, and how its items move. The tile is `across` columns wide, and each of its `down`
// threads takes `rows` neighbouring rows.
//
// A tile of whole rows is one stretch of memory. It may be staged: moved in that order, and shared out in `cells`.
#pragma once

#include <cccl_parallel/plans/column_scan.h>
#include <cccl_parallel/parts/row_segments.cuh>
#include <cccl_parallel/values/port.cuh>

namespace cccl {

// Moves a thread's items between memory and `at(r)`. Item r lies at `first + r * step`, if `present` has that bit.
template <int Count, int FixedStep = 0>
struct Mover {
  Thread& thread;
  i64 first;
  unsigned present;
  int step = FixedStep;

  template <class Port, class Use>
  CCCL_INLINE void for_each(Use use) const {
    typename Port::Cursor cursor(thread.state, first);
    const unsigned mask = opaque(present);
#pragma unroll
    for (int r = 0; r < Count; ++r, cursor = FixedStep ? cursor.after(FixedStep) : cursor.after(1, step))
      if (mask >> r & 1) use(r, cursor);
  }

  // Copies the items that are not `inside` to the output, and forgets them.
  CCCL_INLINE void keep_only(unsigned inside) {
    if constexpr (mode & CCCL_BY_OFFSETS) {
#pragma unroll 1
      for (unsigned outside = present & ~inside; outside; outside &= outside - 1)
        thread.note(cccl_copy(&thread.state, first + i64(__ffs(outside) - 1) * step));
      present &= inside;
    }
  }

  template <class At>
  CCCL_INLINE void load(At at) const {
    Input::Run<1> loaded[Count] = {};
    load_items(thread.state, [&](auto load) { for_each<Input>([&](int r, auto from) { load(loaded[r], from); }); });
    __syncwarp();  // or the last loads would be put off until the first have been used
    for_each<Input>([&](int r, auto from) { at(r) = loaded[r].item(thread, from.index, 0); });
  }

  template <class At>
  CCCL_INLINE void store(At at) const {
    for_each<Output>([&](int r, auto to) { to.set_item(thread, at(r)); });
  }
};

struct ColumnTile {
  static constexpr int num_cells = rows > 1 ? threads * rows : 1;  // one row a thread needs no staging
  Thread& thread;
  const ColumnScanPlan& plan;
  Value* cells;

  // Columns run against the threads, so that 31 rows a thread meet no bank conflicts.
  const int y = threadIdx.x / plan.across, x = (y + 1) * plan.across - 1 - threadIdx.x;
  const unsigned piece = blockIdx.x / plan.strips / plan.chains, chain = blockIdx.x / plan.strips % plan.chains;
  const int first_column = blockIdx.x % plan.strips * plan.across, width = min(plan.inner - first_column, plan.across);
  const i64 top = i64(piece) * (plan.down * rows);
  const int height = min(plan.chain_rows - top, i64(plan.down* rows));
  const i64 corner = (chain * plan.chain_rows + top) * plan.inner + first_column;

  const i64 first = corner + i64(y * rows) * plan.inner + x;  // of the thread's own rows
  const unsigned present = low_bits(min(height - y * rows, rows));

  const bool is_staged = rows > 1 && plan.is_staged;
  const int first_staged = threadIdx.x - int(corner & 31);  // so that warps move whole lines of the cache
  unsigned moved;

  CCCL_INLINE void prefetch() const {
    if (plan.ahead && threadIdx.x == 0)
      Input::prefetch(thread.state, corner + i64(first_column) * (height - 1) + plan.ahead, width * height,
                      thread.launch.num_items);
  }

  CCCL_INLINE void read_cells(Value (&values)[rows]) const {
    for_own_cells([&](int r, Value& cell) { values[r] = cell; });
  }

  CCCL_INLINE void write_cells(const Value (&values)[rows]) const {
    if (y < plan.down) for_own_cells([&](int r, Value& cell) { cell = values[r]; });
  }

  // All threads call this. `inside` marks those of the thread's own rows that lie in a segment.
  CCCL_INLINE void load(const RowSegments& segments, unsigned inside, Value (&values)[rows]) {
    if (is_staged) {
      const int count = (height * plan.across - first_staged + threads - 1) / threads;
      auto mover = staged_mover(low_bits(count) & ~unsigned(first_staged < 0));
      if (!segments.cover(top, height)) mover.keep_only(staged_inside(segments));
      moved = mover.present;
      mover.load([&](int r) -> Value& { return cells[first_staged + r * threads]; });
      __syncthreads();
      read_cells(values);
    } else {
      Mover<rows> mover{thread, first, x < width ? present : 0, plan.inner};
      mover.keep_only(inside);
      moved = mover.present;
      mover.load([&](int r) -> Value& { return values[r]; });
    }
  }

  CCCL_INLINE void store(const Value (&values)[rows]) const {
    Mover<rows>{thread, first, moved, plan.inner}.store([&](int r) { return values[r]; });
  }

  // All threads of a staged tile call this instead.
  CCCL_INLINE void store_cells() const {
    __syncthreads();
    staged_mover(moved).store([&](int r) { return cells[first_staged + r * threads]; });
  }

  template <class Use>
  CCCL_INLINE void for_own_cells(Use use) const {
    const int step = opaque(plan.across);  // or the compiler would keep all the addresses
    Value* const own = cells + min(y, plan.down - 1) * rows * plan.across + x;
#pragma unroll
    for (int r = 0; r < rows && rows > 1; ++r) use(r, own[r * step]);
  }

  CCCL_INLINE Mover<rows + 1, threads> staged_mover(unsigned mask) const {
    return {thread, corner + first_staged, mask};
  }

  CCCL_INLINE unsigned staged_inside(const RowSegments& segments) const {
    const i64 place = segments.place_of(top);
    unsigned inside = 0;
#pragma unroll 1
    for (int r = 0; r <= rows; ++r)
      inside |= unsigned(segments.cover(place + unsigned(first_staged + r * threads) / plan.across, 1)) << r;
    return inside;
  }
};

}  // namespace cccl
