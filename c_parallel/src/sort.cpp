// Sorting, and selecting the first k.
#include <cccl_parallel/sort_layout.h>

#include "program.h"

namespace cccl {
namespace {

int record_bytes(const cccl_build& build) {
  return 4 * value_words(build) + (build.mode & (by_offsets | by_rows) ? 4 : 0);
}

Tiling tile_sort(const cccl_build& build) {
  const int widest = std::max(record_bytes(build), 4 * build.kept_words);
  require(widest <= 136 && build.key_bytes <= 32, "an item or a key is too large to sort");
  if (widest == 4 && build.kept_words) return {512, 2, 1, 16};
  if (widest == 8 && !(build.mode & by_less)) return {512, 2, 1, 11};
  return {256, widest <= 32 ? 3 : 1, 1, std::max(128 / widest, 1)};
}

void run_sort(Call& call) {
  const cccl_build& build = call.build();
  const int64_t items = call.args.num_items, groups = call.args.num_groups, threads = call.tiling.threads;
  require(groups < (int64_t(1) << 32) - 2, "there are too many segments to sort");
  const bool compares = build.mode & by_less, has_offsets = build.mode & by_offsets,
             is_grouped = has_offsets || build.mode & by_rows;
  int passes = compares ? 0 : build.key_bytes;
  for (int64_t last = groups + has_offsets; is_grouped && !compares && last; last >>= 8) ++passes;
  const int64_t sweep_tile = threads * call.tiling.rows, portion = portion_items(sweep_tile);
  const int64_t tiles = compares ? 0 : ceil_div(std::min(items, portion), sweep_tile);
  const int64_t merge_tile = threads * merge_rows(record_bytes(build) + 4);
  const SortLayout layout(items, passes, tiles, record_bytes(build), 4 * build.kept_words, build.mode & direct ? 1 : 2);
  if (!call.reserve(items > merge_tile ? layout.end : has_offsets ? layout.histograms : 0)) return;
  auto launch = [&](SortStage stage, int64_t blocks, int down = 0, int64_t share = 0) {
    call.launch(blocks, {stage, share, tiles, passes, down});
  };

  const bool counts_ranks = is_grouped && !compares && build.key_bytes <= 8;
  if (has_offsets) {
    call.zero(0, layout.histograms);
    launch(check_segments, ceil_div(groups + 1, threads));
  }
  if (!items) return;
  if (counts_ranks && (has_offsets || items <= groups * short_segment)) {
    launch(count_ranks, ceil_div(items, threads * counting_rows));
    if (!has_offsets) return;
  }
  if (items <= merge_tile) return launch(sort_tiles, 1);

  int buffer = 0;
  if (compares) {
    launch(sort_tiles, ceil_div(items, merge_tile));
    for (int64_t length = merge_tile; length < items; length *= 2, buffer ^= 1)
      launch(merge_runs, ceil_div(items, merge_tile), buffer, length);
  } else {
    call.zero(layout.histograms, layout.bins - layout.histograms);
    launch(gather_records, std::min(ceil_div(items, 8 * threads), call.kernel.resident_blocks));
    launch(scan_digits, passes);
    for (int pass = 0; pass < passes; ++pass, buffer ^= 1)
      for (int64_t done = 0; done < items; done += portion) {
        call.zero(layout.counter, layout.records[0] - layout.counter);
        launch(sweep_digit, ceil_div(std::min(items - done, portion), sweep_tile), pass, done / portion);
      }
  }
  if (!(build.mode & direct))
    launch(place_records, std::min(ceil_div(items, threads), 8 * call.kernel.resident_blocks), buffer);
}

int candidate_bytes(const cccl_build& build) { return 4 * ((build.key_bytes + 3) / 4 + 1); }

// Shared memory holds `run` candidates for each thread.
Tiling tile_top_k(const cccl_build& build) {
  const int bytes = candidate_bytes(build);
  require(bytes <= 20, "a key is too large to select by");
  return {512, 2,
          bytes <= 8    ? 9
          : bytes <= 12 ? 7
                        : 3,
          item_bytes(build.input) > 16                 ? 2
          : bytes <= 8 && item_bytes(build.input) <= 4 ? 16
                                                       : 6};
}

void run_top_k(Call& call) {
  const Tiling& tiling = call.tiling;
  const int64_t rows = call.args.num_groups, k = call.args.inner, resident = call.kernel.resident_blocks;
  require(rows > 0 && k > 0 && 2 * k <= tiling.threads * tiling.run, "k is out of range");
  int64_t length = call.args.num_items / rows;
  require(k <= length && length < (int64_t(1) << 32) - 1, "the rows' length is out of range");
  const int64_t least = std::max<int64_t>(tiling.threads * tiling.rows, 8 * k),
                half = std::min(resident, call.args.num_items / least) * k;
  if (!call.reserve(call.args.num_items >= 2 * least ? 2 * half * candidate_bytes(call.build()) : 0)) return;
  for (int stage = 0;; ++stage) {
    const int64_t pieces = std::max<int64_t>(std::min(resident / rows, length / (stage ? 4 * least : least)), 1);
    call.launch(rows * pieces, {stage, length, pieces, int(half)});
    if (pieces == 1) return;
    length = pieces * k;
  }
}

}  // namespace
}  // namespace cccl

CCCL_DEFINE_ALGORITHM(sort, cccl::tile_sort, cccl::run_sort)
CCCL_DEFINE_ALGORITHM(top_k, cccl::tile_top_k, cccl::run_top_k)
