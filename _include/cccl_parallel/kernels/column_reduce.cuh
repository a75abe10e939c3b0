// Reduces columns. A block is `across` columns wide and `down` threads deep, and stacks such strips if it has threads
// to spare. Long columns are cut into `pieces`, whose totals a second launch reduces in the same way.
#pragma once

#include <cccl_parallel/plans/reduce.h>
#include <cccl_parallel/parts/columns.cuh>

namespace cccl {

// `fold(first, step, count)` combines `count` items. `finish(piece, column, total)` takes the results.
template <class Fold, class Finish>
CCCL_INLINE void reduce_columns(Thread& thread, const ColumnReducePlan& plan, Columns columns, Value* shared, Fold fold,
                                Finish finish) {
  const int x = threadIdx.x % plan.across, y = threadIdx.x / plan.across % plan.down;
  const int z = threadIdx.x / (plan.across * plan.down), stacked = threads / (plan.across * plan.down);
  const unsigned blocks_a_piece = gridDim.x / unsigned(plan.pieces), piece = blockIdx.x / blocks_a_piece;
  const i64 column = (i64(blockIdx.x % blocks_a_piece) * stacked + z) * plan.across + x;

  // To keep order a thread takes neighbouring rows. Otherwise the threads interleave, which reads memory in order.
  const i64 begin = piece * plan.rows_a_thread * plan.down,
            length = min(columns.length - begin, plan.rows_a_thread * plan.down);
  const i64 row = commutative ? y : y * plan.rows_a_thread;
  const int holders =
      commutative ? min(length, i64(plan.down)) : divide(length + plan.rows_a_thread - 1, plan.rows_a_thread);
  const bool is_holder = z < stacked && column < columns.count && y < holders;
  Value total{};
  if (is_holder)
    total =
        fold(columns.first_item(column) + (begin + row) * columns.inner, columns.inner * (commutative ? plan.down : 1),
             commutative ? divide(length - y + plan.down - 1, plan.down) : min(length - row, plan.rows_a_thread));

#pragma unroll 1
  for (int distance = 1; distance < plan.down; distance *= 2) {
    if (y % (2 * distance) == distance) shared[threadIdx.x] = total;
    __syncthreads();
    if (is_holder && y % (2 * distance) == 0 && y + distance < holders)
      total = thread.combine(total, shared[threadIdx.x + distance * plan.across]);
  }
  if (is_holder && y == 0) finish(piece, column, total);
}

}  // namespace cccl

CCCL_KERNEL(cccl_column_reduce, ColumnReducePlan) {
  using namespace cccl;
  __shared__ Value shared[threads];
  Thread thread(launch, state);
  Value* const partials = reinterpret_cast<Value*>(launch.scratch);
  const bool has_totals = plan.stage == ColumnReducePlan::piece_totals;
  const i64 length = launch.length;
  const Columns columns{launch.num_groups, length, launch.inner};

  if (plan.stage == ColumnReducePlan::short_columns)
    return walk_short_columns<Value>(thread, columns, [&](i64 column, i64 row, i64, Value item, Value& total) {
      total = row ? thread.combine(total, item) : item;
      if (row == length - 1) thread.finish(column, true, total);
    });

  auto fold_rows = [&](i64 index, i64 step, int count) {
    if (has_totals) return fold(thread, count, [&](int i) { return partials[index + i * step]; });
    Total total;
    unsigned batches = 0;
#pragma unroll 1
    for (int done = 0; done < count; done += rows, index += rows * step) {
      Input::Run<1> loaded[rows];
      load_rows(state, loaded, index, step, count - done);
      Value batch = loaded[0].item(thread, index, 0);
#pragma unroll
      for (int r = 1; r < rows; ++r)
        if (done + r < count) batch = thread.combine(batch, loaded[r].item(thread, index + r * step, 0));
      total.add(thread, batches++, batch);
    }
    return total.get(thread, batches);
  };
  // The second launch sees the totals as an array of (pieces, columns), and is told that shape.
  reduce_columns(thread, plan, columns, shared, fold_rows, [&](i64 piece, i64 column, Value total) {
    if (plan.pieces > 1)
      partials[piece * columns.count + column] = total;
    else
      thread.finish(column, true, total);
  });
}
