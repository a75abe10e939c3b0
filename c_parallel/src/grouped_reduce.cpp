// Reductions over segments and columns.
#include <cccl_parallel/plans/reduce.h>

#include "program.h"

namespace cccl {
namespace {

constexpr int64_t large = 1 << 22, most_warps = 1 << 14;

// Strides decide whether an axis is reduced as segments or as columns, so each asks for what either needs.
// A column that is cut has at least 64 rows for each total, and twice that in a large array.
size_t scratch_bytes(const Call& call) {
  const int64_t items = call.args.num_items;
  const int64_t shares = std::clamp<int64_t>((items + end_weight * call.args.num_groups) / 1024, 1, most_warps);
  const bool may_be_cut = call.args.inner && items > 128 * call.args.num_groups;
  const int64_t totals = may_be_cut ? std::max(items / 128, std::min(items, large) / 64) : 0;
  return std::max(shares > 1 ? 16 * shares + call.values(2 * shares) : 0, call.values(totals));
}

// Segments. `rows` is how many batches of 32 ends a tile may hold.

Tiling tile_segments(const cccl_build& build) {
  const int words = value_words(build);
  if (words > 16) return {64, 4, 1, words > 64 ? 1 : 2};
  int run = words <= 4 ? 32 : 4;
  while (run > 1 && run * std::max(item_bytes(build.input), words > 2 ? 4 : 2) > 64) run /= 2;
  if (!build.input.num_leaves) run = std::min(run, 8);
  return words <= 4 ? Tiling{256, 4, run, words <= 2 ? 8 : 4} : Tiling{128, 4, run, 4};
}

void run_segments(Call& call) {
  const int64_t work = call.args.num_items + end_weight * call.args.num_groups, warps = call.tiling.threads / 32;
  const int64_t shares = std::clamp<int64_t>(work / 1024, 1, std::min(call.kernel.resident_blocks * warps, most_warps));
  if (!call.reserve(scratch_bytes(call))) return;
  // Rows are of one length, so if they go into the shares almost evenly, nothing need be searched or joined.
  const int64_t groups = call.args.num_groups, each = std::max<int64_t>(ceil_div(groups, shares), 1);
  if (const int64_t even = ceil_div(groups, each); call.args.inner && 8 * even >= 7 * shares)
    return call.launch(ceil_div(even, warps), SegmentPlan{SegmentPlan::reduce_shares, even, each});
  call.launch(ceil_div(shares, warps), SegmentPlan{SegmentPlan::reduce_shares, shares, 0});
  if (shares > 1) call.launch(ceil_div(shares, warps), SegmentPlan{SegmentPlan::join_shares, shares, 0});
}

// Columns.

Tiling tile_columns(const cccl_build& build) {
  const int words = value_words(build), bytes = item_bytes(build.input);
  if (words > 16) return {64, 4, 1, 1};
  return words <= 4 && bytes <= 16 ? Tiling{256, 4, 1, 8} : Tiling{256, 2, 1, 2};
}

// Gives a thread at most `share` rows, and returns how many pieces that cuts a column into.
int64_t launch_columns(Call& call, ColumnReducePlan::Stage stage, int64_t length, int64_t inner, int64_t share) {
  const int threads = call.tiling.threads;
  const bool has_totals = stage == ColumnReducePlan::piece_totals;
  const int across = std::min<int64_t>(inner, has_totals ? 16 : threads / 4);
  const int down = std::clamp<int64_t>(length / (has_totals ? 2 : 16), 1, threads / across);
  const int64_t blocks = ceil_div(call.args.num_groups, threads / (across * down) * across);
  share = ceil_div(length, ceil_div(length, share * down) * down);  // pieces of equal size
  const int64_t pieces = ceil_div(length, share * down);
  call.launch(blocks * pieces, ColumnReducePlan{stage, across, down, share, pieces}, length * call.args.num_groups,
              inner);
  return pieces;
}

void run_columns(Call& call) {
  const int64_t items = call.args.num_items, groups = call.args.num_groups;
  require(groups > 0 && items >= groups && call.args.inner > 0, "columns must not be empty");
  if (!call.reserve(scratch_bytes(call))) return;
  const int64_t length = items / groups;
  if (length < 16)
    return call.launch(ceil_div(groups, call.tiling.threads * short_columns_a_thread(call.tiling.rows)),
                       ColumnReducePlan{ColumnReducePlan::short_columns});
  const int64_t pieces =
      launch_columns(call, ColumnReducePlan::whole_items, length, call.args.inner, items < large ? 32 : 64);
  if (pieces > 1) launch_columns(call, ColumnReducePlan::piece_totals, pieces, groups, pieces);
}

}  // namespace
}  // namespace cccl

CCCL_DEFINE_ALGORITHM(segmented_reduce, cccl::tile_segments, cccl::run_segments)
CCCL_DEFINE_ALGORITHM(column_reduce, cccl::tile_columns, cccl::run_columns)
