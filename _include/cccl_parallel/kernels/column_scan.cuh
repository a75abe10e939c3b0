// Scans columns in one pass: whole, or in segments of rows.
#pragma once

#include <cccl_parallel/parts/column_carry.cuh>
#include <cccl_parallel/parts/column_rows.cuh>
#include <cccl_parallel/parts/column_tile.cuh>
#include <cccl_parallel/parts/columns.cuh>

namespace cccl {

// The last thread before `end` that has voted, or -1.
CCCL_INLINE int last_voter(const unsigned (&votes)[warps], int end) {
  const unsigned earlier = lane_id() < warps ? votes[lane_id()] : 0;
  const int warp = end / 32, whole = 31 - __clz(__ballot_sync(all_lanes, earlier) & low_bits(warp));
  if (const unsigned near = votes[warp] & low_bits(end % 32)) return 32 * warp + 31 - __clz(near);
  return whole < 0 ? -1 : 32 * whole + 31 - __clz(votes[whole]);
}

CCCL_INLINE void scan_column_tile(Thread& thread, const ColumnScanPlan& plan) {
  __shared__ Value cells[ColumnTile::num_cells], totals[threads], parts[threads * parts_a_thread(rows)];
  __shared__ unsigned with_heads[warps];  // the threads of one column that have any
  __shared__ bool part_has_head[32];
  ColumnTile tile{thread, plan, cells};
  const int across = plan.across, x = tile.x, y = tile.y;
  tile.prefetch();

  // Find the heads, also in the tile before, and load.
  const RowSegments segments(thread, plan);
  const auto [heads, inside] = segments.masks(tile.top + y * rows);
  const bool sees_head = tile.piece && y < plan.down && segments.masks(tile.top + (y - plan.down) * rows).heads;
  const bool has_head = heads || (inside & tile.present) != low_bits(rows);
  const unsigned votes = __ballot_sync(all_lanes, has_head && x == across - 1 && y < plan.down);
  if (lane_id() == 0) with_heads[warp_id()] = votes;
  ColumnRows own;
  own.inside = x < tile.width ? inside & tile.present : 0;
  own.heads = opaque((heads | ~own.inside) & low_bits(rows));
  tile.load(segments, inside, own.values);

  // Scan each thread's own rows, and then their totals down the tile, in the order that running_sum.cuh explains.
  Value total = totals[threadIdx.x] = own.scan(thread, tile.first, plan.inner);
  const bool follows_head = __syncthreads_or(sees_head), is_open = !(own.heads & 1);
  const int last_head = last_voter(with_heads, y * across);
#pragma unroll 1
  for (int size = 1; size < plan.down; size *= 2) {
    if (is_open && y & size && last_head < (y & -size) * across) {
      const Value earlier = totals[threadIdx.x - ((y & size - 1) + 1) * across];
      if (!own.heads) totals[threadIdx.x] = total = thread.combine(earlier, total);
      if constexpr (mode & CCCL_MONOTONE) own.extend(thread, earlier);
    }
    __syncthreads();
  }

  // Looking back needs the registers, so the results wait in the cells.
  const ColumnCarry carry{thread, plan, tile.piece, i64(tile.chain) * plan.inner + tile.first_column, tile.width};
  if (y == plan.down - 1 && x < tile.width) carry.send(0, x, {total, own.heads || last_head >= 0, 0});
  if (!(mode & CCCL_MONOTONE) && is_open && last_head >= 0) own.extend(thread, totals[threadIdx.x - across]);
  tile.write_cells(own.values);
  const int num_parts = carry.look_back(follows_head, [&](int i, int column, const Part& part) {
    parts[i * across + column] = part.value;
    if (column == 0) part_has_head[i] = part.has_head;
  });
  __syncthreads();

  // Add the tiles before to the rows that they reach, and store.
  auto add_parts = [&] {
    Value before = totals[y ? threadIdx.x - across : 0];
#pragma unroll 1
    for (int i = 0; i < num_parts; ++i) {
      const Value part = parts[i * across + x];
      if constexpr (mode & CCCL_MONOTONE)
        own.extend(thread, part);
      else
        before = y || i ? thread.combine(part, before) : part;
      if (part_has_head[i]) break;
    }
    if constexpr (!(mode & CCCL_MONOTONE)) own.extend(thread, before);
  };
  if (const bool is_reached = is_open && last_head < 0; is_reached || !tile.is_staged) {
    tile.read_cells(own.values);
    if (is_reached) add_parts();
    if (!tile.is_staged) return tile.store(own.values);
    tile.write_cells(own.values);
  }
  tile.store_cells();
}

CCCL_INLINE void scan_short_columns(Thread& thread, Columns columns) {
  walk_short_columns<Total>(thread, columns, [&](i64, i64 row, i64 index, Value item, Total& total) {
    Value earlier{};
    if constexpr (mode & CCCL_EXCLUSIVE) earlier = row ? total.get(thread, row) : thread.initial(index);
    if constexpr (mode & CCCL_HAS_INIT)
      if (row == 0) item = thread.combine(thread.initial(index), item);
    total.add(thread, row, item);
    Output::set_item(thread, index, mode & CCCL_EXCLUSIVE ? earlier : total.get(thread, row + 1));
  });
}

}  // namespace cccl

CCCL_KERNEL(cccl_column_scan, ColumnScanPlan) {
  using namespace cccl;
  Thread thread(launch, state);
  if (plan.stage == ColumnScanPlan::tiles)
    scan_column_tile(thread, plan);
  else if constexpr (mode & CCCL_BY_OFFSETS)
    mark_heads(thread, plan);
  else
    scan_short_columns(thread, {launch.num_groups, plan.length, launch.inner});
}
