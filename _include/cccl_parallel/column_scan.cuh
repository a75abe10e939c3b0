// Scans columns in one pass. A tile is `across` columns wide, and each of its `down` threads scans `rows` neighbouring
// rows. It passes through shared memory, so that narrow arrays are still read and written in order.
#pragma once

#include "carry.cuh"
#include "columns.cuh"

namespace cccl {

constexpr int padding = rows > 1;  // a row after each thread's, against bank conflicts
using Piece = Stretch<true, false>;

// Adds an item to the running value, and returns the item's result.
CCCL_INLINE Value advance(Thread& thread, Value& total, bool is_first, i64 index, Value item) {
  if constexpr (mode & has_init)
    if (is_first) thread.note(cccl_initial(&thread.state, index, &total));
  const Value earlier = total;
  total = mode & has_init || !is_first ? thread.combine(total, item) : item;
  return mode & exclusive ? earlier : total;
}

}  // namespace cccl

// `pieces` is the number of tiles down a column, and `share` the mailboxes of one column. Stage 1 is for short columns.
CCCL_KERNEL(cccl_column_scan) {
  using namespace cccl;
  __shared__ Value tile[threads * (rows + padding)], totals[threads], before_tile[threads / 8];
  Thread thread(launch, state);
  const Split& split = launch.split;
  const Columns columns{launch.num_groups, launch.length, launch.inner};
  if (split.stage == 1)
    return walk_short_columns(thread, columns, [&](i64, i64 row, i64 index, Value item, Value& total) {
      Output::set_item(thread, index, advance(thread, total, row == 0, index, item));
    });

  const int x = threadIdx.x % split.across, y = threadIdx.x / split.across;
  const unsigned strips = gridDim.x / unsigned(split.pieces), piece = blockIdx.x / strips;
  const i64 first_column = i64(blockIdx.x % strips) * split.across, top = i64(piece) * split.down * rows;
  const int width = min(columns.count - first_column, i64(split.across));
  const int height = x < width && y < split.down ? min(columns.length - top, i64(split.down * rows)) : 0;
  const i64 first = columns.first_item(first_column + x) + top * columns.inner;
  auto cell = [&](int row) -> Value& { return tile[(row + row / rows * padding) * split.across + x]; };

  // Load with the threads' rows interleaved.
  {
    Input::Run<1> loaded[rows];
    load_rows(state, loaded, first + y * columns.inner, split.down * columns.inner,
              max(height - y + split.down - 1, 0) / split.down);
#pragma unroll
    for (int r = 0, row = y; r < rows; ++r, row += split.down)
      if (row < height) cell(row) = loaded[r].item(thread, first + row * columns.inner, 0);
  }
  __syncthreads();

  // Fold each thread's own rows, and scan those totals down the tile.
  const int own = min(height - y * rows, rows);
  const bool is_top = top == 0 && y == 0;
  Value total{};
#pragma unroll
  for (int r = 0; r < rows; ++r)
    if (r < own) {
      if (r == 0 && !is_top)
        total = cell(y * rows);
      else
        advance(thread, total, r == 0, first, cell(y * rows + r));
    }
  totals[threadIdx.x] = total;
  __syncthreads();
#pragma unroll 1
  for (int distance = 1; distance < split.down; distance *= 2) {
    if (own > 0 && y >= distance) total = thread.combine(totals[threadIdx.x - distance * split.across], total);
    __syncthreads();
    totals[threadIdx.x] = total;
    __syncthreads();
  }

  // Each warp carries some of the columns. The last tile may be short, so its total stands alone as a head.
#pragma unroll 1
  for (int c = warp_id(); c < width; c += warps) {
    const Piece all{totals[(split.down - 1) * split.across + c], piece == split.pieces - 1, 0};
    const Piece earlier = look_back(thread, (first_column + c) * split.share, piece, split.pieces, all);
    if (lane_id() == 0) before_tile[c] = earlier.value;
  }
  __syncthreads();

  if (own > 0) {
    total = y ? totals[threadIdx.x - split.across] : before_tile[x];
    if (y && piece) total = thread.combine(before_tile[x], total);
  }
#pragma unroll
  for (int r = 0; r < rows; ++r)
    if (r < own) cell(y * rows + r) = advance(thread, total, r == 0 && is_top, first, cell(y * rows + r));
  __syncthreads();
#pragma unroll
  for (int r = 0, row = y; r < rows; ++r, row += split.down)
    if (row < height) Output::set_item(thread, first + row * columns.inner, cell(row));
}
