// Folds rows of an array that is `inner` columns wide, by a thread or by a warp.
#pragma once

#include <cccl_parallel/parts/totals.cuh>
#include <cccl_parallel/values/port.cuh>

namespace cccl {

// A thread's `run` columns lie `width` apart, so that a warp's loads are neighbours. Only a fourth may be missing.
struct Cells {
  Value values[run];
};

// A warp is `across` columns wide and `down` lanes deep.
struct Lanes {
  int across, down, x, y;

  CCCL_INLINE explicit Lanes(int across)
      : across(across), down(32 / across), x(lane_id() % across), y(lane_id() / across) {}
};

// To save registers the compiler would put later loads off until earlier ones have been used. It moves nothing past
// this signal to a profiler.
CCCL_INLINE void end_loads() { asm volatile("pmevent 0;" ::: "memory"); }

struct RowFolder {
  Thread& thread;
  unsigned inner, width, column;

  CCCL_INLINE bool has_cell(int k) const { return k < 3 || column < inner - k * width; }

  // Calls `use(k, index)` for the thread's cells of a row.
  template <class Use>
  CCCL_INLINE void for_cells(i64 row, Use use) const {
#pragma unroll
    for (int k = 0; k < run; ++k)
      if (has_cell(k)) use(k, row * inner + column + k * width);
  }

  // Every `step`-th of the `count` rows from `row` on, up to `rows` of them: of `nodes`, or if that is null the input.
  CCCL_INLINE Cells fold_batch(const Value* nodes, i64 row, int step, int count) const {
    auto for_present = [&](auto use) {
#pragma unroll
      for (int r = 0; r < rows; ++r)
        if (r == 0 || r * step < count) for_cells(row + r * step, [&](int k, i64 index) { use(r, k, index); });
    };
    // For a missing cell another is read. Tests would use up the predicates, and so delay the last loads.
    auto for_all = [&](auto use) {
#pragma unroll
      for (int r = 0; r < rows; ++r)
#pragma unroll
        for (int k = 0; k < run; ++k) use(r, k, r ? min(r * step, count - 1) : 0, has_cell(k) ? k : 0);
    };
    const i64 first = row * inner + column;
    Cells total{}, fetched[rows] = {};
    auto add = [&](int r, int k, Value value) { total.values[k] = r ? thread.combine(total.values[k], value) : value; };
    auto add_fetched = [&] { end_loads(), for_present([&](int r, int k, i64) { add(r, k, fetched[r].values[k]); }); };
    if (nodes) {
      for_all([&](int r, int k, unsigned down, int right) {
        fetched[r].values[k] = nodes[first + u64(down) * inner + right * width];
      });
      add_fetched();
      return total;
    }
    Input::Run<1> loaded[rows][run];
    load_items(thread.state, [&](auto load) {
      const Input::Cursor corner(thread.state, first);
      for_all([&](int r, int k, int down, int right) {
        const Input::Cursor left = r ? corner.after(down, inner) : corner;
        load(loaded[r][k], k ? left.after(right, width) : left);
      });
    });
    end_loads();
    for_present([&](int r, int k, i64 index) {
      const Value item = loaded[r][k].cell(thread, index, row + r * step, column + k * width);
      gathers ? void(fetched[r].values[k] = item) : add(r, k, item);
    });
    if constexpr (gathers) add_fetched();
    return total;
  }

  // The same for a few batches.
  CCCL_INLINE Cells fold_rows(const Value* nodes, i64 row, int step, int count) const {
    Cells total{};
#pragma unroll 1
    for (int done = 0; done < count; done += rows * step) {
      const Cells batch = fold_batch(nodes, row + done, step, count - done);
#pragma unroll
      for (int k = 0; k < run; ++k)
        total.values[k] = done && has_cell(k) ? thread.combine(total.values[k], batch.values[k]) : batch.values[k];
    }
    return total;
  }

  // All lanes call this, for up to `Each * down` rows, and those with y = 0 receive the totals. To keep order a lane
  // takes neighbouring rows. Otherwise the lanes interleave, which reads memory in order.
  template <int Each>
  CCCL_INLINE Cells fold_by_lanes(const Lanes& lanes, const Value* nodes, i64 row, int count) const {
    const int y = lanes.y, skipped = commutative ? y : y * Each;
    const int holders = column >= width ? 0 : commutative ? min(count, lanes.down) : (count - 1) / Each + 1;
    const int own = y >= holders ? 0 : commutative ? count - skipped : min(count - skipped, Each);
    Cells total = fold_rows(nodes, row + skipped, commutative ? lanes.down : 1, own);
    const int reach = min(y ? y & -y : 32, holders - y);
#pragma unroll(run* value_words <= 4 ? 5 : 1)
    for (int distance = 1; distance < 32; distance *= 2) {
      if (distance >= lanes.down) break;
#pragma unroll
      for (int k = 0; k < run; ++k) {
        const Value later = from_lane(total.values[k], lane_id() + distance * lanes.across);
        if (distance < reach && has_cell(k)) total.values[k] = thread.combine(total.values[k], later);
      }
    }
    return total;
  }
};

}  // namespace cccl
