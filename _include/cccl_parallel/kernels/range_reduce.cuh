// Reduces ranges of the middle axis of (outer, length, inner). They may overlap or leave gaps.
//
// A thread folds a short range itself. A long one is listed for a warp, and marks the nodes of range_tree.cuh that lie
// within it. A launch for each level builds those, and the last folds the ranges that use them.
#pragma once

#include <cccl_parallel/parts/range_tree.cuh>
#include <cccl_parallel/parts/row_fold.cuh>

namespace cccl {

// The most rows that a lane takes in one step of a warp, or of a team. Neighbouring rows should be few.
constexpr int rows_a_lane = commutative ? 32 : 8, rows_a_member = commutative ? 32 : 16;
constexpr int teams = 4;

// What a warp folds: a first piece, which one lane has worked out, and then the rest.
struct Task {
  Piece piece;
  Range rest;
  int levels;
  unsigned first_column;
  i64 line;
  i64 result;  // a row of the output, or of the nodes
};

struct RangeWorker {
  Thread& thread;
  const RangePlan& plan;
  RangeJob job;
  unsigned block, blocks;  // among those with this job
  RangeTree tree{plan, thread.launch.scratch};

  CCCL_INLINE Range range_of(i64 group) const {
    Range range{thread.offset(group), -1};
    thread.note(cccl_end(&thread.state, group, &range.end));
    if (u64(range.begin) <= u64(range.end) && u64(range.end) <= plan.length) return range;
    thread.note(bad_offsets);
    return {};
  }

  // Threads take the results in order, and each keeps to its columns.
  CCCL_INLINE void visit_ranges() const {
    const bool folds = job != RangeJob::list_long;
    const unsigned id = block * threads + threadIdx.x, width = folds ? plan.width : 1,
                   stride = blocks * threads / width;
    const RowFolder folder{thread, plan.inner, plan.width, id % width};
    if (id / width >= stride) return;
    const i64 groups = thread.launch.num_groups;
    i64 line = 0;
#pragma unroll 1
    for (i64 group = id / width;; group += stride) {
      if (group >= groups) {
        const i64 lines = divide(group, groups);
        group -= lines * groups;
        if ((line += lines) >= plan.outer || !folds) return;
      }
      const Range range = range_of(group);
      if (range.length() > most_short) {
        if (job != RangeJob::fold_short && line == 0 && folder.column == 0) tree.add(group, range);
      } else if (folds) {
        const int count = range.length();
        const Cells total = folder.fold_rows(nullptr, line * plan.length + range.begin, 1, count);
        folder.for_cells(line * groups + group,
                         [&](int k, i64 index) { thread.finish(index, count, total.values[k]); });
      }
    }
  }

  CCCL_INLINE void fold(const Lanes& lanes, const Task& task) const {
    const RowFolder folder{thread, plan.inner, plan.width, task.first_column + lanes.x};
    const bool is_holder = lanes.y == 0 && folder.column < plan.width;
    const int most = rows_a_lane * lanes.down;
    Total totals[run];
    unsigned done = 0;
    Piece piece = task.piece;
#pragma unroll 1
    for (Range rest = task.rest; piece.count > 0; ++done) {
      const Cells part = folder.fold_by_lanes<rows_a_lane>(lanes, piece.level ? tree.nodes() : nullptr, piece.first,
                                                           min(piece.count, most));
      if (is_holder) folder.for_cells(0, [&](int k, i64) { totals[k].add(thread, done, part.values[k]); });
      piece.first += most, piece.count -= most;
      if (piece.count <= 0 && rest.begin < rest.end) piece = tree.take_piece(task.line, rest, task.levels);
    }
    if (!is_holder) return;
    folder.for_cells(task.result, [&](int k, i64 index) {
      const Value total = totals[k].get(thread, done);
      job == RangeJob::build_nodes ? void(tree.nodes()[index] = total) : thread.finish(index, done, total);
    });
  }

  // One range that is only just long would leave most of a narrow warp's loads unused, so it takes several at once.
  CCCL_INLINE void fold_by_teams(Lanes lanes, const Task* tasks, unsigned waiting) const {
    lanes.down /= teams;
    const int team = lanes.y / lanes.down;
    lanes.y %= lanes.down;
#pragma unroll 1
    while (waiting) {
      int own = -1;
#pragma unroll
      for (int t = 0; t < teams; ++t, waiting &= waiting - 1)
        if (t == team) own = __ffs(waiting) - 1;
      const Task& task = tasks[max(own, 0)];
      const RowFolder folder{thread, plan.inner, plan.width, own < 0 ? plan.width : task.first_column + lanes.x};
      const Cells total = folder.fold_by_lanes<rows_a_member>(lanes, nullptr, task.piece.first, task.piece.count);
      if (lanes.y == 0 && folder.column < plan.width)
        folder.for_cells(task.result, [&](int k, i64 index) { thread.finish(index, true, total.values[k]); });
    }
  }

  // Whether there is anything to do for the `which`-th node, or range of the list.
  CCCL_INLINE bool find_task(i64 which, bool is_listed, Task& task) const {
    if (job == RangeJob::build_nodes) {
      task.rest = {which << tree.bits(plan.level), which + 1 << tree.bits(plan.level)};
      task.levels = plan.level - 1;
      task.result = task.line * tree.nodes_a_line() + plan.level_ends[plan.level - 1] + which;
      return tree.is_needed(plan.level, which);
    }
    const bool with_nodes = job == RangeJob::fold_with_nodes;
    const i64 group = is_listed ? tree.listed(with_nodes, which) : which;
    task.rest = range_of(group);
    task.levels = tree.levels_for(task.rest);
    task.result = task.line * thread.launch.num_groups + group;
    return job == RangeJob::fold_all || (task.rest.length() > most_short && (task.levels > 0) == with_nodes);
  }

  // Each lane looks up one of the warp's next tasks, so that they wait for memory together.
  CCCL_INLINE void fold_by_warps() const {
    __shared__ Task tasks[warps][32];
    i64 count = thread.launch.num_groups;
    bool is_listed = false;  // if the list has overflowed, all ranges are looked at again
    if (job != RangeJob::fold_all) {
      const auto [plain, with_nodes] = tree.counts();
      const u64 wanted = job == RangeJob::fold_plain ? plain : with_nodes;
      if (!wanted) return;
      if ((is_listed = plain + with_nodes <= plan.most_listed)) count = wanted;
      if (job == RangeJob::build_nodes) count = plan.level_ends[plan.level] - plan.level_ends[plan.level - 1];
    }

    // While warps would be idle, narrower strips put more lanes on a column.
    const i64 all_warps = i64(blocks) * warps;
    int across = plan.across;
#pragma unroll 1
    while (across > least_across && 2 * plan.outer * count * plan.width <= all_warps * across)
      across = (across + 1) / 2;
    const Lanes lanes(across);
    const i64 strips = (plan.width + across - 1) / across, end = plan.outer * count * strips;
    const int warp = __shfl_sync(all_lanes, warp_id(), 0);  // so that the compiler knows that the lanes agree
#pragma unroll 1
    for (i64 first = i64(block) * warps + warp; first < end; first += 32 * all_warps) {
      const i64 i = first + lane_id() * all_warps;
      bool is_wanted = false;
      if (i < end) {
        const i64 whole = divide(i, strips);
        Task task{.first_column = unsigned(i - whole * strips) * across, .line = divide(whole, count)};
        is_wanted = find_task(whole - task.line * count, is_listed, task);
        task.piece = tree.take_piece(task.line, task.rest, task.levels);
        tasks[warp][lane_id()] = task;
      }
      __syncwarp();
      if (run == 1 && job == RangeJob::fold_plain && lanes.down >= teams) {
        const bool is_small = is_wanted && tasks[warp][lane_id()].piece.count <= rows_a_member * (lanes.down / teams);
        fold_by_teams(lanes, tasks[warp], __ballot_sync(all_lanes, is_small));
        is_wanted &= !is_small;
      }
#pragma unroll 1
      for (unsigned waiting = __ballot_sync(all_lanes, is_wanted); waiting; waiting &= waiting - 1)
        fold(lanes, tasks[warp][__ffs(waiting) - 1]);
      __syncwarp();
    }
  }
};

}  // namespace cccl

CCCL_KERNEL(cccl_range_reduce, RangePlan) {
  using namespace cccl;
  Thread thread(launch, state);
  const unsigned jobs = plan.num_jobs;
  const RangeWorker worker{thread, plan, plan.jobs[blockIdx.x % jobs], blockIdx.x / jobs, gridDim.x / jobs};
  if (worker.job == RangeJob::clear)
    worker.tree.clear(blockIdx.x * threads + threadIdx.x);
  else if (worker.job < RangeJob::fold_plain)
    worker.visit_ranges();
  else
    worker.fold_by_warps();
}
