// Reductions over ranges.
#include <cccl_parallel/plans/range.h>

#include "program.h"

namespace cccl {
namespace {

constexpr int least_leaf_bits = 6;

// `run` is how many columns a thread takes.
Tiling tile_ranges(const cccl_build& build) {
  const int words = std::max<int>(value_words(build), ceil_div(item_bytes(build.input), 4));
  if (build.mode & CCCL_WIDE && words <= 2) return {128, words == 2 ? 4 : gathers(build.input) ? 8 : 9, 4, 4, false};
  if (words > 8) return {128, 2, 1, 1, false};
  return {128, words == 1 ? 12 : words == 2 ? 8 : 4, 1, words <= 4 ? 8 : 4, false};
}

// Cuts a row into strips of about equal width.
int strip_width(int width, int widest) { return ceil_div(width, ceil_div(width, widest)); }

// Leaves grow rather than take more bytes than this.
int64_t most_leaves(const Call& call) {
  return (call.build().mode & CCCL_BY_OFFSETS ? 16 << 20 : 64 << 20) / call.values(1);
}

// A leaf gives each lane of a warp up to 64 rows. The top level may be longer than the fan-out, which saves a launch.
void plan_tree(const Call& call, RangePlan& plan) {
  plan.leaf_bits = least_leaf_bits;
  while (2 << plan.leaf_bits <= 64 * (32 / plan.across)) ++plan.leaf_bits;
  while ((plan.length >> plan.leaf_bits) * plan.outer * plan.inner > most_leaves(call)) ++plan.leaf_bits;
  for (int64_t count = plan.length >> plan.leaf_bits; count > 1; count >>= fan_out_bits) {
    plan.level_ends[plan.levels + 1] = plan.level_ends[plan.levels] + count;
    if (++plan.levels == most_levels || count <= 512 * call.tiling.rows) break;
  }
}

// Leaves room for the most nodes that so many rows and lines could have, however the lines split.
size_t plan_scratch(const Call& call, RangePlan& plan) {
  auto with_parents = [&](int64_t leaves) { return std::min(leaves, most_leaves(call)) * 32 / 31; };
  const int64_t leaves = plan.length >> least_leaf_bits;
  const int64_t most_long = call.build().mode & CCCL_BY_OFFSETS ? plan.length / most_short : INT64_MAX;
  plan.most_listed = std::min<int64_t>({call.args.num_groups, most_long, 1 << 20});
  plan.list_at = sizeof(RangeCounts) + 16 * ceil_div(with_parents(leaves) + 1, 128);
  plan.nodes_at = plan.list_at + 8 * plan.most_listed;
  return plan.nodes_at + call.values(with_parents(leaves * plan.outer * plan.inner));
}

void run_ranges(Call& call) {
  const auto [outer, length, inner] = call.shape();
  const int64_t groups = call.args.num_groups, threads = call.tiling.threads, resident = call.kernel.resident_blocks;
  const bool are_disjoint = call.build().mode & CCCL_BY_OFFSETS;
  RangePlan plan{};
  plan.outer = outer, plan.length = length, plan.inner = inner, plan.width = ceil_div(inner, call.tiling.run);
  if (!call.reserve(length > most_short ? plan_scratch(call, plan) : 0) || !groups) return;
  require(!(call.build().mode & CCCL_WIDE) || inner >= 8, "CCCL_WIDE needs at least 8 columns");
  auto launch = [&](std::initializer_list<RangeJob> jobs, int64_t blocks_each) {
    plan.num_jobs = std::copy(jobs.begin(), jobs.end(), plan.jobs) - plan.jobs;
    call.launch(plan.num_jobs * blocks_each, plan);
  };
  // The blocks for so many tasks. Threads and warps go on to further tasks, so fewer will do.
  auto by_threads = [&](int64_t count) { return std::min(ceil_div(count, threads), 16 * resident); };
  auto by_warps = [&](int64_t count, int across) {
    return ceil_div(plan.outer * count * ceil_div(plan.width, across), threads / 32);
  };
  const int64_t one_row = ceil_div(plan.width, threads);
  const int64_t short_blocks = std::max(by_threads(outer * groups * plan.width), one_row);
  if (length <= most_short) return launch({RangeJob::fold_short}, short_blocks);

  // In a small input even the longest range takes a warp less time than more launches would.
  plan.across = strip_width(plan.width, 8);
  if (length <= 256 * (32 / plan.across) && by_warps(groups, plan.across) <= 4 * resident)
    return launch({RangeJob::fold_all}, std::min(by_warps(groups, least_across), resident));

  plan.across = strip_width(plan.width, plan.width % 32 ? 16 : 32);
  plan_tree(call, plan);
  plan.level = 1;
  launch({RangeJob::clear}, ceil_div(plan.list_at / 16, threads));
  const int64_t leaves = (length >> plan.leaf_bits) + 1;
  const int64_t long_blocks = by_warps(are_disjoint ? leaves : std::max(leaves, groups), plan.across);
  if (groups * 16 > length) {
    launch({RangeJob::fold_short_and_list}, short_blocks);
    launch({RangeJob::fold_plain, RangeJob::build_nodes}, std::min(long_blocks, resident));
  } else {
    // Ranges are few, so looking at them twice costs little. Short ones mostly wait for memory, so they share a launch
    // with the leaves.
    launch({RangeJob::list_long}, by_threads(groups));
    launch({RangeJob::fold_short, RangeJob::fold_plain, RangeJob::build_nodes},
           std::max(std::min(long_blocks, 3 * resident), one_row));
  }
  plan.across = strip_width(plan.width, 8);
  for (plan.level = 2; plan.level <= plan.levels; ++plan.level)
    launch({RangeJob::build_nodes},
           std::min(by_warps(plan.level_ends[plan.level] - plan.level_ends[plan.level - 1], least_across), resident));
  if (plan.levels) launch({RangeJob::fold_with_nodes}, std::min(by_warps(groups, least_across), resident));
}

}  // namespace
}  // namespace cccl

CCCL_DEFINE_ALGORITHM(range_reduce, cccl::tile_ranges, cccl::run_ranges)
