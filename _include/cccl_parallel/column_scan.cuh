// Scans columns in one pass. A tile is `across` columns wide, and each of its `down` threads scans `rows` neighbouring
// rows.
#pragma once

#include "carry.cuh"
#include "columns.cuh"

namespace cccl {

constexpr int padding = rows > 1;  // a row after each thread's, against bank conflicts

// Adds a column's next item to the `count` in `total`, and returns the running value. `is_top` marks its first row.
CCCL_INLINE Value advance(Thread& thread, Total& total, unsigned count, bool is_top, i64 index, Value item) {
  if constexpr (mode & has_init)
    if (is_top) item = thread.combine(thread.initial(index), item);
  total.add(thread, count, item);
  return total.get(thread, count + 1);
}

// The results of a thread's own rows, as they grow from all that comes before.
struct Results {
  Value values[rows];
  int count;
  bool lacks_first;  // nothing has yet come before an exclusive scan's first row

  CCCL_INLINE bool has(int r) const { return mode & monotone || r < count; }

  CCCL_INLINE void extend(Thread& thread, Value earlier) {
#pragma unroll
    for (int r = 0; r < rows; ++r)
      if (has(r)) values[r] = r == 0 && lacks_first ? earlier : thread.combine(earlier, values[r]);
    lacks_first = false;
  }
};

}  // namespace cccl

// `pieces` is the number of tiles down a column, and `share` the mailboxes of one column. Stage 1 is for short columns.
CCCL_KERNEL(cccl_column_scan) {
  using namespace cccl;
  __shared__ Value tile[threads * (rows + padding)], totals[threads],
      before_tile[mode & monotone ? threads : threads / 8];
  Thread thread(launch, state);
  const Split& split = launch.split;
  const Columns columns{launch.num_groups, launch.length, launch.inner};
  if (split.stage == 1)
    return walk_short_columns<Total>(thread, columns, [&](i64, i64 row, i64 index, Value item, Total& total) {
      Value earlier{};
      if constexpr (mode & exclusive) earlier = row ? total.get(thread, row) : thread.initial(index);
      const Value running = advance(thread, total, row, row == 0, index, item);
      Output::set_item(thread, index, mode & exclusive ? earlier : running);
    });

  const int x = threadIdx.x % split.across, y = threadIdx.x / split.across;
  const unsigned strips = gridDim.x / unsigned(split.pieces), piece = blockIdx.x / strips;
  const i64 first_column = i64(blockIdx.x % strips) * split.across, top = i64(piece) * split.down * rows;
  const int width = min(columns.count - first_column, i64(split.across));
  const int height = x < width && y < split.down ? min(columns.length - top, i64(split.down * rows)) : 0;
  const i64 first = columns.first_item(first_column + x) + top * columns.inner;
  auto cell = [&](unsigned row) -> Value& { return tile[(row + row / rows * padding) * split.across + x]; };

  // Load. In a narrow array neighbouring threads take neighbouring rows, and then trade them.
  const bool is_narrow = columns.inner <= min(split.across, 8), is_top = top == 0 && y == 0;
  Results results{{}, min(height - y * rows, rows), mode & exclusive && !is_top};
  const int moved = is_narrow ? max(height - y + split.down - 1, 0) / split.down : results.count;
  const i64 start = first + (is_narrow ? y : y * rows) * columns.inner;
  const i64 step = (is_narrow ? split.down : 1) * columns.inner;
  auto trade = [&](int from, int from_step, int to, int to_step) {
#pragma unroll
    for (int r = 0; r < rows; ++r)
      if (height) cell(from + r * from_step) = results.values[r];
    __syncthreads();
#pragma unroll
    for (int r = 0; r < rows; ++r)
      if (height) results.values[r] = cell(to + r * to_step);
  };
  {
    Input::Run<1> loaded[rows];
    load_rows(state, loaded, start, step, moved);
#pragma unroll
    for (int r = 0; r < rows; ++r)
      if (r < moved) results.values[r] = loaded[r].item(thread, start + r * step, 0);
  }
  if (is_narrow) trade(y, split.down, y * rows, 1);

  // Scan each thread's own rows.
  Total own_rows;
  Value total{};
  if constexpr (mode & exclusive)
    if (is_top && results.count > 0) total = thread.initial(first);
#pragma unroll
  for (int r = 0; r < rows; ++r) {
    const Value earlier = total;
    if (results.has(r)) total = advance(thread, own_rows, r, r == 0 && is_top && height, first, results.values[r]);
    results.values[r] = mode & exclusive ? earlier : total;
  }

  // Scan their totals down the tile, in the order that running_sum.cuh explains.
  totals[threadIdx.x] = total;
  __syncthreads();
#pragma unroll 1
  for (int size = 1; size < split.down; size *= 2) {
    if (results.count > 0 && y & size) {
      const Value earlier = totals[((y & -size) - 1) * split.across + x];
      totals[threadIdx.x] = total = thread.combine(earlier, total);
      if constexpr (mode & monotone) results.extend(thread, earlier);
    }
    __syncthreads();
  }

  // Each warp carries some of the columns. The last tile may be short, so its total stands alone as a head.
#pragma unroll 1
  for (int c = warp_id(); c < width; c += warps) {
    const Part all{totals[(split.down - 1) * split.across + c], piece == split.pieces - 1, 0};
    const i64 first_box = (first_column + c) * split.share;
    if constexpr (mode & monotone) {
      // The launch gives long columns narrow tiles, so their parts fit.
      look_back_in_parts(thread, first_box, piece, split.pieces, all,
                         [&](int i, Value part) { before_tile[i * split.across + c] = part; });
    } else {
      const Part earlier = look_back(thread, first_box, piece, split.pieces, all);
      if (lane_id() == 0) before_tile[c] = earlier.value;
    }
  }
  __syncthreads();

  if (results.count > 0 && !is_top) {
    if constexpr (mode & monotone) {
#pragma unroll 1
      for (int i = 0; i < __popc(piece); ++i) results.extend(thread, before_tile[i * split.across + x]);
    } else {
      const Value above = y ? totals[threadIdx.x - split.across] : before_tile[x];
      results.extend(thread, y && piece ? thread.combine(before_tile[x], above) : above);
    }
  }
  if (is_narrow) trade(y * rows, 1, y, split.down);
  const int stored = opaque(moved);
#pragma unroll
  for (int r = 0; r < rows; ++r)
    if (r < stored) Output::set_item(thread, start + r * step, results.values[r]);
}
