// The algorithms that carry from tile to tile, as carry.cuh describes.
#include "program.h"

namespace cccl {
namespace {

int64_t count_mailboxes(int64_t tiles) {
  int64_t count = 0;
  for (; tiles > 1; tiles = ceil_div(tiles, 32)) count += tiles;
  return count;
}

int column_rows(int words, int bytes) {
  return words == 1 && bytes <= 4    ? 32
         : words <= 2 && bytes <= 8  ? 16
         : words <= 4 && bytes <= 16 ? 8
         : words <= 8                ? 2
                                     : 1;
}

// Strides decide whether an axis is scanned flat or as columns, so both ask for what the columns need.
// A tile is at least 8 threads deep, and a column of several has just over one mailbox for each.
size_t column_scratch(const Call& call) {
  const int64_t items = call.args.num_items, height = 8 * column_rows(call.words(), call.input_bytes());
  return call.args.inner && items > height ? call.mailboxes(2 * ceil_div(items, height)) : 0;
}

// Far enough to cover the latency of memory, and near enough to stay in L2.
int items_ahead(const Call& call) { return (3 << 20) / std::max(call.input_bytes(), 1); }

// Flat scans.

Tiling tile_scan(const cccl_build& build) {
  const int words = value_words(build);
  if (words > 16) return {128, 2, 1, 1};
  const int bytes = std::max(item_bytes(build.input), 4);
  int run = std::min(std::max(vector_run(build.input, 64), vector_run(build.output, 64)), build.mode & rounds ? 8 : 16);
  while (run > 1 && (run * bytes > 64 || run * words > 16)) run /= 2;
  // Across the wait for other tiles, a running sum holds each item's result, and other scans one value for each run.
  const int free_registers = build.mode & by_offsets ? 28 : 32;
  const int most_held = build.mode & monotone ? free_registers / (run * words) : std::min(32 / run, 12 / words);
  const int rows = std::clamp(std::min(128 / (run * bytes), most_held), 1, build.input.num_leaves ? 8 : 4);
  return {256, words <= 4 ? 4 : 2, run, rows};
}

void run_scan(Call& call) {
  const Tiling& tiling = call.tiling;
  const int64_t tiles = std::max<int64_t>(ceil_div(call.args.num_items, tiling.threads * tiling.run * tiling.rows), 1);
  const int64_t boxes = count_mailboxes(tiles);
  const int64_t box_bytes = call.mailboxes(boxes);
  const bool has_offsets = call.build().mode & by_offsets;
  if (!call.reserve(std::max<size_t>(box_bytes + (has_offsets ? 8 * (tiles + 1) : 0), column_scratch(call)))) return;
  call.clear_for_replay(box_bytes);
  if (has_offsets) call.launch(ceil_div(8 * (tiles + 1), tiling.threads), {1, box_bytes, tiles});
  call.launch(tiles, {0, box_bytes, tiles, 1, 1, items_ahead(call)});
}

// Columns.

Tiling tile_column_scan(const cccl_build& build) {
  const int words = value_words(build);
  return {words > 8 ? 32 : 256, words <= 2 ? 3 : 2, 1, column_rows(words, item_bytes(build.input))};
}

void run_column_scan(Call& call) {
  const Tiling& tiling = call.tiling;
  const int64_t items = call.args.num_items, groups = call.args.num_groups;
  require(groups > 0 && items >= groups && call.args.inner > 0, "columns must not be empty");
  if (!call.reserve(column_scratch(call))) return;
  const int64_t length = items / groups;
  if (length <= 64 || (groups >= 1 << 18 && call.args.inner >= 8 && (length <= 1024 || !(call.build().mode & rounds))))
    return call.launch(ceil_div(groups, tiling.threads * short_columns_a_thread(tiling.rows)), {1});
  // Each warp looks back for its share of the columns in turn, so long chains get narrow tiles.
  const int widest = tiling.threads / (length > 1 << 17 ? 32 : length > 1 << 10 ? 16 : 8);
  const int across = std::min<int64_t>(
      groups, std::min<int64_t>(widest, std::max<int64_t>(call.args.inner, tiling.threads * tiling.rows / length)));
  const int down = tiling.threads / across;
  const int64_t pieces = ceil_div(length, down * tiling.rows), boxes = count_mailboxes(pieces);
  call.clear_for_replay(call.mailboxes(boxes * groups));
  call.launch(ceil_div(groups, across) * pieces, {0, boxes, pieces, across, down});
}

// Selections.

Tiling tile_select(const cccl_build& build) {
  const bool folds = build.mode & by_flags;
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
  const size_t bytes = parts * (16 * boxes + (call.build().mode & by_flags ? call.mailboxes(boxes) : 0));
  if (!call.reserve(bytes)) return;
  call.clear_for_replay(bytes);
  for (int part = 0; part < parts; ++part) call.launch(tiles, {part, boxes, 1, 1, 1, items_ahead(call)});
}

}  // namespace
}  // namespace cccl

CCCL_DEFINE_ALGORITHM(scan, cccl::tile_scan, cccl::run_scan)
CCCL_DEFINE_ALGORITHM(column_scan, cccl::tile_column_scan, cccl::run_column_scan)
CCCL_DEFINE_ALGORITHM(select, cccl::tile_select, cccl::run_select)
