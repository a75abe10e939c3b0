// Reductions into labels.
#include <cccl_parallel/plans/table.h>

#include "program.h"

namespace cccl {
namespace {

Tiling tile_table(const cccl_build& build) {
  const int words = value_words(build);
  return {128, words <= 2 ? 8 : 4, 1, words <= 2 ? 8 : words <= 4 ? 4 : 2, false};
}

void run_table(Call& call) {
  const int64_t slots = call.args.inner, segments = call.args.num_groups;
  require(slots > 0 && slots < 1 << 16, "the number of slots is out of range");
  const int bytes = table_bytes(slots, call.words());
  const int tables = std::min(call.kernel.most_shared_bytes / bytes, call.tiling.threads / 32);
  require(tables > 0, "a table does not fit in shared memory");
  if (!call.reserve(0) || !segments) return;
  // Each warp pays for its table, so warps share a segment only if it is long, or if the GPU would have idle ones.
  const bool shares = call.args.num_items / segments >= 8 * slots || segments < call.kernel.resident_blocks;
  call.shared_bytes = tables * bytes;
  call.launch(shares ? segments : ceil_div(segments, tables), TablePlan{tables, shares ? tables : 1});
}

Tiling tile_tally(const cccl_build& build) {
  const int run = vector_run(build.input, 64);
  return {1024, 1, run, std::clamp(std::min(64 / (run * std::max(item_bytes(build.input), 1)), 8 / run), 1, 2), false};
}

void run_tally(Call& call) {
  const Tiling& tiling = call.tiling;
  const int64_t labels = call.args.num_groups, columns = call.args.inner, items = call.args.num_items;
  require(labels > 0 && labels < 1 << 24 && columns > 0 && columns <= most_tally_columns, "the table is too large");
  require(items < int64_t(1) << 31, "there are too many items to tally");
  if (!call.reserve(0) || !items) return;
  // Beyond a few columns, clearing and handing on would cost more than the rare items that need them.
  const int64_t column_bytes = labels * std::max(call.build().key_bytes, 4);
  const int64_t room = std::min<int64_t>(call.kernel.most_shared_bytes, std::max<int64_t>(6 * column_bytes, 48 << 10));
  const int width = std::min(columns, room / column_bytes);
  call.shared_bytes = width * column_bytes;
  const int64_t tiles = ceil_div(items, tiling.threads * tiling.run * tiling.rows);
  call.launch(ceil_div(tiles, ceil_div(tiles, call.kernel.resident_blocks)), TallyPlan{width});
}

}  // namespace
}  // namespace cccl

CCCL_DEFINE_ALGORITHM(table, cccl::tile_table, cccl::run_table)
CCCL_DEFINE_ALGORITHM(tally, cccl::tile_tally, cccl::run_tally)
