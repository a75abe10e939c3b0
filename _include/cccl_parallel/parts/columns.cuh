// The middle axis of an (outer, length, inner) array. A column is one group, and neighbouring columns are neighbours
// in memory.
#pragma once

#include <cccl_parallel/parts/totals.cuh>
#include <cccl_parallel/values/port.cuh>

namespace cccl {

struct Columns {
  i64 count, length, inner;

  CCCL_INLINE i64 first_item(i64 column) const {
    return inner == 1       ? column * length
           : column < inner ? column
                            : column + divide(column, inner) * (length - 1) * inner;
  }
};

// For short columns: a thread takes several whole ones, so that it still has enough loads in flight.
// `use(column, row, index, item, total)` sees each item in order, with a `Running` that is the column's own.
template <class Running, class Use>
CCCL_INLINE void walk_short_columns(Thread& thread, Columns columns, Use use) {
  constexpr int each = short_columns_a_thread(rows), depth = rows >= 7 ? 2 : 1;
  const i64 first = i64(blockIdx.x) * threads * each + threadIdx.x;
  i64 index[each];
  Running totals[each] = {};
#pragma unroll
  for (int c = 0; c < each; ++c) index[c] = columns.first_item(first + c * threads);
#pragma unroll 1
  for (i64 row = 0; row < columns.length; row += depth) {
    Input::Run<1> loaded[each][depth];
#pragma unroll
    for (int c = 0; c < each; ++c)
      load_rows(thread.state, loaded[c], index[c], columns.inner,
                first + c * threads < columns.count ? clamp(columns.length - row, 0, depth) : 0);
#pragma unroll
    for (int c = 0; c < each; ++c)
#pragma unroll
      for (int r = 0; r < depth; ++r, index[c] += columns.inner)
        if (first + c * threads < columns.count && row + r < columns.length)
          use(first + c * threads, row + r, index[c], loaded[c][r].item(thread, index[c], 0), totals[c]);
  }
}

}  // namespace cccl
