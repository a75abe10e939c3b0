// The neighbouring rows of one column that a thread of a column scan holds: first their items, then their results.
//
// Rows past the end, or outside all segments, count as heads, which keeps them from the operator.
#pragma once

#include <cccl_parallel/values/value.cuh>

namespace cccl {

struct ColumnRows {
  Value values[rows];
  unsigned heads, inside;
  bool lacks_first = mode & CCCL_EXCLUSIVE;  // nothing has yet come before an exclusive scan's first row

  // Returns the running value after the last row.
  CCCL_INLINE Value scan(Thread& thread, i64 first, i64 inner) {
    constexpr int chain = mode & CCCL_ROUNDS ? 8 : rows;
    Value total{}, in_chain{}, before_chain{};
#pragma unroll
    for (int r = 0; r < rows; ++r) {
      Value item = values[r], earlier = total;
      if constexpr (mode & CCCL_HAS_INIT)
        if ((heads & inside) >> r & 1) item = thread.combine(earlier = thread.initial(first + r * inner), item);
      if (r % chain == 0) before_chain = total;
      total = in_chain = r % chain == 0 || heads >> r & 1 ? item : thread.combine(in_chain, item);
      if (r >= chain && !(heads & low_bits(r + 1) & ~low_bits(r - r % chain)))
        total = thread.combine(before_chain, total);
      values[r] = mode & CCCL_EXCLUSIVE ? earlier : total;
    }
    return total;
  }

  // Adds what comes earlier to the rows before the first head.
  CCCL_INLINE void extend(Thread& thread, Value earlier) {
    const unsigned open = opaque(~heads & heads - 1);
#pragma unroll
    for (int r = 0; r < rows; ++r)
      if (open >> r & 1) values[r] = r == 0 && lacks_first ? earlier : thread.combine(earlier, values[r]);
    lacks_first = false;
  }
};

}  // namespace cccl
