#include "program.h"

namespace cccl {
namespace {

Tiling tile(const cccl_build& build) {
  // A run fills one vector of the output. Longer ones would leave gaps between the lanes of each store.
  int run = vector_run(build.output, 64);
  while (run > 1 && run * item_bytes(build.input) > 128) run /= 2;
  const int rows = value_words(build) <= 8 ? std::clamp(16 / (run * std::max(item_bytes(build.input), 1)), 1, 4) : 1;
  return {256, 1, run, rows};
}

void run(Call& call) {
  const Tiling& tiling = call.tiling;
  if (call.reserve(0) && call.args.num_items)
    call.launch(ceil_div(call.args.num_items, tiling.threads * tiling.run * tiling.rows));
}

}  // namespace
}  // namespace cccl

CCCL_DEFINE_ALGORITHM(transform, cccl::tile, cccl::run)
