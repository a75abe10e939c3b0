#include <cccl_parallel/plans/histogram.h>

#include "program.h"

namespace cccl {
namespace {

Tiling tile(const cccl_build& build) {
  const int run = vector_run(build.input, 64);
  return {1024, 1, run, std::clamp(std::min(64 / (run * std::max(item_bytes(build.input), 1)), 16 / run), 1, 4)};
}

void run(Call& call) {
  const Tiling& tiling = call.tiling;
  const int64_t bins = call.args.num_groups, room = call.kernel.most_shared_bytes;
  require(bins > 0 && bins < int64_t(1) << 31, "the number of bins is out of range");
  const int width = 4 * bins + 4 <= room ? 32 : 2 * bins + 4 <= room ? 16 : 0;
  const int64_t tiles = ceil_div(call.args.num_items, tiling.threads * tiling.run * tiling.rows);
  const int64_t most_blocks = std::clamp<int64_t>(tiles, 1, call.kernel.resident_blocks);
  const int64_t turns = ceil_div(tiles, most_blocks), blocks = turns ? ceil_div(tiles, turns) : 1;  // all end together
  // The rows are reserved at any width, so that the scratch also does for fewer bins.
  const int64_t row_bytes = most_blocks > 1 ? most_blocks * std::min(4 * bins, room) : 0;
  if (!call.reserve(std::max(row_bytes, width < 32 ? 8 * bins : 0))) return;
  if (width < 32) call.zero(0, 8 * bins);
  const int cache_lines = std::min<int64_t>({room / 8, 1 << 14, turns * 1024 + 1});
  call.shared_bytes = width ? ceil_div((bins + 1) * width, 32) * 4 : 8 * cache_lines;
  call.launch(blocks, HistogramPlan{HistogramPlan::count, width, cache_lines, blocks});
  call.shared_bytes = 0;
  if (blocks > 1 || width < 32)
    call.launch(ceil_div(bins, width < 32 ? tiling.threads : 32),
                HistogramPlan{HistogramPlan::hand_out, width, 0, blocks});
}

}  // namespace
}  // namespace cccl

CCCL_DEFINE_ALGORITHM(histogram, cccl::tile, cccl::run)
