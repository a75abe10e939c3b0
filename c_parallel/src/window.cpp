#include <cccl_parallel/plans/window.h>

#include "program.h"

namespace cccl {
namespace {

// Runs are odd, against bank conflicts.
Tiling tile(const cccl_build& build) {
  const int words = value_words(build);
  if (words > 4) return {words <= 16 ? 256 : 32, 2, 1, 1, false};
  return {256, 4, words == 1 ? 17 : words == 2 ? 9 : 5, 1, false};
}

void run(Call& call) {
  const int64_t tile = call.tiling.threads * call.tiling.run, span = call.args.inner;
  require(span > 0 && span <= tile && span <= std::max<int64_t>(call.args.num_groups, 1), "the span is out of range");
  require(span >= call.args.num_groups || !(span & (span - 1)), "spans that leave gaps must be a power of two");
  if (!call.reserve(0) || !call.args.num_items) return;
  const int64_t tiles = ceil_div(call.args.num_items, tile / span * span);
  const int64_t lines = std::clamp<int64_t>(call.args.outer, 1, tiles);
  call.shared_bytes = 2 * tile * 4 * call.words();
  call.launch(ceil_div(tiles, lines) * lines, WindowPlan{unsigned(lines), call.items_ahead()});
}

}  // namespace
}  // namespace cccl

CCCL_DEFINE_ALGORITHM(window, cccl::tile, cccl::run)
