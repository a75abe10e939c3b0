// The algorithms that carry from tile to tile, as carry.cuh describes.
#include <cccl_parallel/plans/column_scan.h>
#include <cccl_parallel/plans/scan.h>

#include "program.h"

namespace cccl {
namespace {

int64_t count_mailboxes(int64_t tiles) {
  int64_t count = 0;
  for (; tiles > 1; tiles = ceil_div(tiles, 32)) count += tiles;
  return count;
}

// Odd, against bank conflicts.
int column_rows(int words, int bytes) {
  return words == 1 && bytes <= 4    ? 31
         : words <= 2 && bytes <= 8  ? 15
         : words <= 4 && bytes <= 16 ? 7
         : words <= 8                ? 3
                                     : 1;
}

constexpr int least_down = 4;  // threads, in a tile of a column that has several

int64_t with_nodes(int64_t tiles) { return tiles + tiles / ((1 << carry_bits) - 1); }

// Strides decide whether an axis is scanned flat or as columns, so both ask for what the columns need.
size_t column_scratch(const Call& call) {
  const int64_t tiles = call.args.num_items / (least_down * column_rows(call.words(), call.input_bytes()));
  return call.mailboxes(with_nodes(tiles));
}

// Flat scans.

Tiling tile_scan(const cccl_build& build) {
  const int words = value_words(build);
  if (words > 16) return {128, 2, 1, 1};
  const int bytes = std::max(item_bytes(build.input), 4);
  int run =
      std::min(std::max(vector_run(build.input, 64), vector_run(build.output, 64)), build.mode & CCCL_ROUNDS ? 8 : 16);
  while (run > 1 && (run * bytes > 64 || run * words > 16)) run /= 2;
  // Across the wait for other tiles, a running sum holds each item's result, and other scans one value for each run.
  const int free_registers = build.mode & CCCL_BY_OFFSETS ? 28 : 32;
  const int most_held = build.mode & CCCL_MONOTONE ? free_registers / (run * words) : std::min(32 / run, 12 / words);
  const int rows = std::clamp(std::min(128 / (run * bytes), most_held), 1, build.input.num_leaves ? 8 : 4);
  return {256, words <= 4 ? 4 : 2, run, rows};
}

void run_scan(Call& call) {
  const Tiling& tiling = call.tiling;
  const int64_t tiles = std::max<int64_t>(ceil_div(call.args.num_items, tiling.threads * tiling.run * tiling.rows), 1);
  const int64_t boxes = count_mailboxes(tiles);
  const int64_t box_bytes = call.mailboxes(boxes);
  const bool has_offsets = call.build().mode & CCCL_BY_OFFSETS;
  const size_t bytes = box_bytes + (has_offsets ? 8 * (tiles + 1) : 0);
  if (!call.reserve(std::max(bytes, call.args.inner ? column_scratch(call) : 0))) return;
  call.clear_for_replay(box_bytes);
  if (has_offsets)
    call.launch(ceil_div(8 * (tiles + 1), tiling.threads), ScanPlan{ScanPlan::find_segments, 0, tiles, box_bytes});
  call.launch(tiles, ScanPlan{ScanPlan::scan_tiles, call.items_ahead(), tiles, box_bytes});
}

// Columns.

Tiling tile_column_scan(const cccl_build& build) {
  const int words = value_words(build);
  const int threads = words <= 8 ? 256 : words <= 32 ? 128 : words <= 64 ? 64 : 32;
  return {threads, words <= 2 ? 3 : 2, 1, column_rows(words, item_bytes(build.input)), false};
}

// Narrow tiles are tall, which shortens a chain of many `runs` of a thread's rows. A tile's rows should still be whole
// sectors of memory, or else whole rows.
int tile_width(const Call& call, int inner, int64_t runs) {
  const int threads = call.tiling.threads;
  if (runs < 8) return std::min<int64_t>(inner, threads / runs);
  // A tile holds a part of each column for each bit of its number.
  const int room = std::max(threads * parts_a_thread(call.tiling.rows) / (64 - __builtin_clzll(runs)), 1);
  if (inner % 8 && inner <= std::min(threads / least_down, room)) return inner;
  return std::min({inner, room, threads / (inner % 16 == 0 && inner <= 128 && runs > 512 ? 16 : 8)});
}

void launch_column_tiles(Call& call, ColumnScanPlan plan, int64_t outer) {
  const int threads = call.tiling.threads, rows = call.tiling.rows;
  // Lines of only a few tiles are scanned end to end, so that the tiles are full.
  const int64_t line_runs = ceil_div(plan.length, rows);
  const int64_t chains = line_runs >= 4 * (threads / std::min(plan.inner, threads / 8)) ? outer : 1;
  plan.chains = chains, plan.chain_rows = outer / chains * plan.length, plan.columns = chains * plan.inner;
  const int64_t runs = ceil_div(plan.chain_rows, rows);
  plan.across = tile_width(call, plan.inner, runs);
  plan.down = threads / plan.across;
  const int64_t strips = ceil_div(plan.inner, plan.across), pieces = ceil_div(runs, plan.down);
  plan.strips = strips, plan.pieces = pieces;
  plan.is_staged = strips == 1 && (plan.inner <= 8 || plan.inner % 8);
  // A strip's share of the prefetch is not its own columns, so whole rows of tiles must fit.
  const int ahead = call.items_ahead() / 3;
  plan.ahead = chains == 1 && int64_t(plan.inner) * plan.down * rows <= ahead ? ahead : 0;
  plan.stage = ColumnScanPlan::tiles;
  call.clear_for_replay(call.mailboxes(with_nodes(pieces - 1) * plan.columns));
  call.launch(chains * strips * pieces, plan);
}

void run_segmented_columns(Call& call) {
  const Shape shape = call.shape();
  ColumnScanPlan plan{};
  plan.length = shape.length, plan.inner = shape.inner;
  plan.heads_at = column_scratch(call);
  auto head_bytes = [](int64_t rows) { return 4 * (rows / 32) + 16; };
  if (!call.reserve(plan.heads_at + head_bytes(call.args.num_items))) return;
  call.zero(plan.heads_at, head_bytes(plan.length));
  plan.stage = ColumnScanPlan::mark_heads;
  call.launch(ceil_div(call.args.num_groups + 1, call.tiling.threads * offsets_a_thread), plan);
  if (plan.length) launch_column_tiles(call, plan, shape.outer);
}

void run_column_scan(Call& call) {
  if (call.build().mode & CCCL_BY_OFFSETS) return run_segmented_columns(call);
  const int64_t items = call.args.num_items, groups = call.args.num_groups, inner = call.args.inner;
  require(groups > 0 && items >= groups && inner > 0, "columns must not be empty");
  if (!call.reserve(column_scratch(call))) return;
  ColumnScanPlan plan{};
  plan.length = items / groups, plan.inner = inner;
  if (plan.length > (inner >= 1 << 18 ? 1024 : 64)) return launch_column_tiles(call, plan, groups / inner);
  plan.stage = ColumnScanPlan::short_columns;
  call.launch(ceil_div(groups, call.tiling.threads * short_columns_a_thread(call.tiling.rows)), plan);
}

// Selections.

Tiling tile_select(const cccl_build& build) {
  const bool folds = build.mode & CCCL_BY_FLAGS;
  const int bytes = std::max(item_bytes(build.input), 1);
  const int packed =
      4 * build.kept_words + (folds ? (4 * value_words(build) + 7) / 8 * 8 - 4 * (value_words(build) == 1) : 0);
  int threads = 256, items = 32 >> folds;  // a thread's; halved until they fit registers and shared memory
  while (items > 1 && (items * bytes > 128 || threads * items * packed > 40 << 10)) items /= 2;
  while (threads > 32 && threads * packed > 32 << 10) threads /= 2;
  const int run = folds ? items : std::clamp(vector_run(build.input, 64), std::max(items / 8, 1), items);
  return {threads, bytes + packed <= 16 ? 5 : bytes + packed <= 32 ? 4 : 1, run, items / run};
}

void run_select(Call& call) {
  const Tiling& tiling = call.tiling;
  const int64_t tiles = std::max<int64_t>(ceil_div(call.args.num_items, tiling.threads * tiling.run * tiling.rows), 1);
  const int64_t boxes = count_mailboxes(tiles), parts = call.args.num_groups;
  const size_t bytes = parts * (16 * boxes + (call.build().mode & CCCL_BY_FLAGS ? call.mailboxes(boxes) : 0));
  if (!call.reserve(bytes)) return;
  call.clear_for_replay(bytes);
  for (int part = 0; part < parts; ++part) call.launch(tiles, SelectPlan{part, call.items_ahead(), boxes});
}

}  // namespace
}  // namespace cccl

CCCL_DEFINE_ALGORITHM(scan, cccl::tile_scan, cccl::run_scan)
CCCL_DEFINE_ALGORITHM(column_scan, cccl::tile_column_scan, cccl::run_column_scan)
CCCL_DEFINE_ALGORITHM(select, cccl::tile_select, cccl::run_select)
