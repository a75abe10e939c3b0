// Sorting, and selecting by order.
#include <cccl_parallel/plans/sort.h>

#include "program.h"

namespace cccl {
namespace {

constexpr int merge_threads = 256;

int key_words(const cccl_build& build) {
  return build.mode & CCCL_BY_LESS ? value_words(build) : (build.key_bytes + 3) / 4;
}

int tagged_key_bytes(const cccl_build& build) { return 4 * key_words(build) + 4; }

// How many items a thread takes when a block sorts a tile. Odd, so that threads meet in no bank of shared memory.
int tile_run(const cccl_build& build, int threads) {
  require(value_words(build) <= 32 && build.kept_words <= 32 && build.key_bytes <= 32,
          "an item or a key is too large to sort");
  const int bytes = std::max(tagged_key_bytes(build), 4 * (value_words(build) + build.kept_words)) * threads / 256;
  return bytes <= 8 ? 9 : bytes <= 12 ? 7 : bytes <= 20 ? 5 : bytes <= 36 ? 3 : 1;
}

BufferLayout buffer_for(const Call& call, int64_t items) { return {items, call.words(), call.build().kept_words}; }

// The most scratch that a merge sort of so many items takes, however they are grouped.
int64_t merge_bytes(const Call& call, int64_t items) {
  const int64_t share = merge_threads * tile_run(call.build(), merge_threads) - short_group;
  return MergeLayout(buffer_for(call, items), ceil_div(items, share)).end;
}

Tiling tile_radix_sort(const cccl_build& build) {
  require(!(build.mode & (CCCL_BY_LESS | CCCL_BY_OFFSETS)), "this mode needs merge_sort");
  const int widest = 4 * std::max(value_words(build), build.kept_words);
  if (widest == 4 && build.kept_words) return {512, 2, tile_run(build, 512), 16};
  if (widest == 8) return {512, 2, tile_run(build, 512), 11};
  return {256, widest <= 32 ? 3 : 1, tile_run(build, 256), std::max(128 / widest, 1)};
}

void run_radix_sort(Call& call) {
  const cccl_build& build = call.build();
  const int64_t rows = std::max<int64_t>(call.args.num_groups, 1), items = call.args.num_items / rows;
  require(rows < int64_t(1) << 31, "there are too many rows to sort one by one");
  const int64_t threads = call.tiling.threads, resident = call.kernel.resident_blocks;
  const int64_t sweep_tile = threads * call.tiling.rows, portion = portion_items(sweep_tile);
  const int64_t tiles = ceil_div(std::min(items, portion), sweep_tile);
  const bool fits_a_tile = items <= threads * call.tiling.run;
  const RadixLayout layout(buffer_for(call, items), build.mode, build.key_bytes, tiles);
  // A plan's scratch must also do for shorter rows, which are merged: see MOST_MERGED in cuda/patterns.py.
  const int64_t merged = build.mode & CCCL_BY_ROWS ? rows * std::min<int64_t>(items, 1 << 20) : 0;
  const int64_t bytes = std::max<int64_t>(layout.end, merge_bytes(call, merged));
  if (!call.reserve(fits_a_tile ? 0 : bytes) || !items) return;

  // The launches that a shortcut may not need cost less than it saves only if there are many items.
  const int early_steps = build.key_bytes >= 7 && items >= 1 << 21 ? 5 : 0;
  const int steps = early_steps + build.key_bytes + (early_steps && build.key_bytes % 2);
  for (int row = 0; row < rows; ++row) {
    auto launch = [&](RadixStage stage, int64_t blocks, int step = 0, int64_t which_portion = 0) {
      call.launch(blocks, RadixPlan{stage, row, step, early_steps, which_portion, tiles}, items, call.args.inner);
    };
    if (fits_a_tile) {
      launch(sort_one_tile, 1);
      continue;
    }
    call.zero(layout.histograms, layout.long_groups - layout.histograms);
    launch(count_digits, std::min(ceil_div(items, 8 * threads), resident));
    launch(scan_digits, 1);
    for (int step = 0; step < steps; ++step) {
      if (step && step == early_steps)
        launch(order_short, ceil_div(items, threads * ordered_rows)), launch(order_long, resident);
      for (int64_t done = 0; done < items; done += portion) {
        call.zero(layout.counter, layout.end - layout.counter);
        launch(sweep_digit, ceil_div(std::min(items - done, portion), sweep_tile), step, done / portion);
      }
    }
    if (!(build.mode & CCCL_DIRECT)) launch(place_items, std::min(ceil_div(items, threads), 8 * resident));
  }
}

Tiling tile_merge_sort(const cccl_build& build) {
  const int words = value_words(build) + build.kept_words;
  // More blocks hide the wait for the offsets, but leave a merge fewer registers.
  const bool is_light = build.mode & CCCL_BY_OFFSETS && words == 1 && key_words(build) == 1;
  return {merge_threads, is_light ? 6 : words <= 8 ? 4 : 2, tile_run(build, merge_threads), 1};
}

void run_merge_sort(Call& call) {
  const int64_t items = call.args.num_items, groups = call.args.num_groups, threads = call.tiling.threads;
  const int64_t tile = threads * call.tiling.run;
  const bool has_offsets = call.build().mode & CCCL_BY_OFFSETS;
  // A slot leaves room in the tile for a short segment that starts at its end. Rows that fit are never cut.
  const int64_t longest = has_offsets || groups < 1 ? items : items / groups;
  const int64_t share = has_offsets ? tile - short_group : longest > tile || !longest ? tile : tile / longest * longest;
  const int64_t slots = ceil_div(items, share);
  const bool needs_scratch = has_offsets || longest > tile;
  if (!call.reserve(needs_scratch ? merge_bytes(call, items) : 0)) return;
  auto launch = [&](MergeStage stage, int64_t blocks) {
    if (blocks) call.launch(blocks, MergePlan{stage, slots, share});
  };

  if (needs_scratch) call.zero(MergeLayout(buffer_for(call, items), slots).progress, sizeof(MergeProgress));
  if (has_offsets) launch(survey_offsets, std::max(ceil_div(groups, threads * surveyed_rows), slots / threads + 1));
  launch(sort_tiles, slots);
  if (longest > tile) launch(merge_runs, std::min(2 * slots, call.kernel.resident_blocks));
}

// Shared memory holds `run` candidates for each thread.
Tiling tile_top_k(const cccl_build& build) {
  const int bytes = tagged_key_bytes(build);
  require(bytes <= 20, "a key is too large to select by");
  const int run = bytes <= 8 ? 9 : bytes <= 12 ? 7 : 3, item = item_bytes(build.input);
  return {512, 2, run, item > 16 ? 2 : bytes <= 8 && item <= 4 ? 8 : 6};
}

void run_top_k(Call& call) {
  const Tiling& tiling = call.tiling;
  const int64_t rows = call.args.num_groups, k = call.args.inner, resident = call.kernel.resident_blocks;
  require(rows > 0 && k > 0 && 2 * k <= tiling.threads * tiling.run, "k is out of range");
  int64_t length = call.args.num_items / rows;
  require(k <= length && length < (int64_t(1) << 32) - 1, "the rows' length is out of range");
  const int64_t least = std::max<int64_t>(tiling.threads * tiling.rows, 8 * k),
                half = std::min(resident, call.args.num_items / least) * k;
  if (!call.reserve(call.args.num_items >= 2 * least ? 2 * half * tagged_key_bytes(call.build()) : 0)) return;
  for (int round = 0;; ++round) {
    const int64_t pieces = std::max<int64_t>(std::min(resident / rows, length / (round ? 4 * least : least)), 1);
    call.launch(rows * pieces, TopPlan{round, int(half), length, pieces});
    if (pieces == 1) return;
    length = pieces * k;
  }
}

Tiling tile_nth(const cccl_build& build) { return {256, 6, 1, item_bytes(build.input) <= 4 ? 16 : 8, false}; }

void run_nth(Call& call) {
  if (call.reserve(0) && call.args.num_groups) call.launch(call.args.num_groups);
}

}  // namespace
}  // namespace cccl

CCCL_DEFINE_ALGORITHM(sort, cccl::tile_radix_sort, cccl::run_radix_sort)
CCCL_DEFINE_ALGORITHM(merge_sort, cccl::tile_merge_sort, cccl::run_merge_sort)
CCCL_DEFINE_ALGORITHM(top_k, cccl::tile_top_k, cccl::run_top_k)
CCCL_DEFINE_ALGORITHM(nth, cccl::tile_nth, cccl::run_nth)
