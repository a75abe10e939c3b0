#include <cccl_parallel/plans/reduce.h>

#include "program.h"

namespace cccl {
namespace {

Tiling tile(const cccl_build& build) {
  // Large values need more registers, so fewer threads.
  const int words = value_words(build);
  const int threads = words <= 4 ? 512 : words <= 16 ? 256 : 128;
  int run = words <= 16 ? vector_run(build.input, 96) : 1;
  if (!build.commutative && words <= 4 && run * item_bytes(build.input) == 16) run *= 2;  // fewer runs to put in order
  const int rows = words <= 16 ? std::clamp(64 / (run * std::max(item_bytes(build.input), 1)), 1, 4) : 1;
  return {threads, 2, run, rows};
}

void run(Call& call) {
  const Tiling& tiling = call.tiling;
  const int64_t tiles = ceil_div(call.args.num_items / tiling.run, 32 * tiling.rows), warps = tiling.threads / 32;
  const int64_t blocks = std::clamp<int64_t>(ceil_div(tiles, warps), 1, call.kernel.resident_blocks);
  if (call.reserve(call.mailboxes(blocks - 1))) call.launch(blocks, ReducePlan{tiles / (blocks * warps)});
}

}  // namespace
}  // namespace cccl

CCCL_DEFINE_ALGORITHM(reduce, cccl::tile, cccl::run)
