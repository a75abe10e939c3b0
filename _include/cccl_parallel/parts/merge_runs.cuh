// Merges the sorted pieces of long groups, in one launch: each pass doubles the runs, until a group is one run.
//
// Whatever a comparison answers, every index here stays inside its run. If a pass finds that it has lost items, its
// source is still whole, and the next pass only hands that out.
#pragma once

#include <cccl_parallel/parts/sort_tile.cuh>

namespace cccl {

// One piece of a pass's result: `count` items, of which `a_count` come from `a` on, and the rest from `b` on.
struct Merge {
  Piece piece;
  i64 a, b;
  int a_count, count;
  bool is_last, loses_items;
};

// A whole warp calls it. Only the wanted front of each run is kept, so for top_k most pieces have nothing to do.
CCCL_INLINE Merge find_merge(Sorter& sorter, const Piece& piece, int pass) {
  const i64 length = i64(tile_items) << pass;
  const i64 a = piece.start + (divide(piece.begin - piece.start, tile_items) >> pass + 1) * 2 * length, b = a + length;
  const i64 most = min(length, sorter.wanted()), left = min(piece.end - a, most),
            right = max(min(piece.end - b, most), 0LL);
  const int count = clamp(a + min(left + right, sorter.wanted()) - piece.begin, 0, tile_items);
  if (!count || piece.end - piece.start <= length) return {};

  const Record* const records = sorter.records(pass % 2);
  const i64 diagonal = piece.begin - a + (lane_id() < 16 ? 0 : count);
  const i64 taken = search<16>(max(diagonal - right, 0LL), min(diagonal, left), [&](i64 i) {
    return sorter.precedes(sorter.key(to_value(records[b + diagonal - 1 - i])), sorter.key(to_value(records[a + i])));
  });
  const i64 a_taken = __shfl_sync(all_lanes, taken, 0), b_taken = piece.begin - a - a_taken;
  const i64 found = __shfl_sync(all_lanes, taken, 16) - a_taken;
  const int a_count = clamp(found, clamp(count - (right - b_taken), 0, count), count);
  return {piece, a + a_taken, b + b_taken, a_count, count, piece.end - piece.start <= 2 * length, a_count != found};
}

// The piece as `pass` found it, unless its group was finished by then.
CCCL_INLINE Merge unmerged(const Piece& piece, int pass) {
  const int count =
      piece.end - piece.start > i64(tile_items) << pass ? clamp(piece.end - piece.begin, 0, tile_items) : 0;
  return {piece, piece.begin, piece.begin, count, count, true, false};
}

// Returns whether items were lost, which shows as a thread that did not stop where the next one began.
CCCL_INLINE bool merge_piece(Sorter& sorter, Tile& tile, const Merge& merge, int pass) {
  const int count = merge.count, a_count = merge.a_count, b_count = count - a_count;
  // Position i of the two runs, laid end to end.
  auto from = [a_count, a = merge.a, b = merge.b - a_count](const auto* buffer, unsigned i) {
    const auto *const in_a = buffer + a, *const in_b = buffer + b;
    return (i < a_count ? in_a : in_b)[i];
  };
  Record records[run] = {};
#pragma unroll
  for (int r = 0; r < run; ++r)
    if (striped(r) < count) records[r] = from(sorter.records(pass % 2), striped(r));
  __syncthreads();
#pragma unroll
  for (int r = 0; r < run; ++r)
    if (striped(r) < count) tile.loose.keys[striped(r)] = sorter.key(to_value(records[r]));
  __syncthreads();

  auto precedes = [&](const Key& x, const Key& y) { return sorter.precedes(x, y); };
  const int first = min(blocked(0), count);
  const int own_a = cub::MergePath(tile.loose.keys, tile.loose.keys + a_count, a_count, b_count, first, precedes),
            own_b = first - own_a;
  Key merged[run] = {};
  unsigned origins[run];
  cub::SerialMerge(tile.loose.keys, own_a, a_count + own_b, a_count - own_a, b_count - own_b, merged,
                   reinterpret_cast<int (&)[run]>(origins), precedes);
  const int last = origins[run - 1], a_end = last < a_count ? last + 1 : first + run - (last + 1 - a_count);
  if constexpr (mode & CCCL_BY_LESS) tile.witnesses[threadIdx.x] = own_a;
  transpose(tile, origins);

  Kept kept[run] = {};
#pragma unroll
  for (int r = 0; r < run; ++r) {
    if (striped(r) >= count) continue;
    records[r] = mode & CCCL_BY_LESS ? to_record(to_value(tile.loose.keys[origins[r]]))
                                     : from(sorter.records(pass % 2), origins[r]);
    if (kept_words) kept[r] = from(sorter.carried(pass % 2), origins[r]);
  }
  const Piece piece = merge.piece;
  const bool is_last = merge.is_last;
#pragma unroll
  for (int r = 0; r < run; ++r) {
    if (striped(r) >= count) break;
    if (is_last)
      sorter.place(piece.group, piece.group + 1, piece.start, piece.begin + striped(r), to_value(records[r]), kept[r]);
    else
      sorter.save(1 - pass % 2, piece.begin + striped(r), to_value(records[r]), kept[r]);
  }
  if constexpr (!(mode & CCCL_BY_LESS)) return false;
  __syncthreads();
  return merge.loses_items || (first + run < count && a_end != tile.witnesses[threadIdx.x + 1]);
}

// A job is a few pieces of one pass, whose searches run side by side. Jobs are handed out in order, so those that a
// block waits for have all begun.
CCCL_INLINE void merge_pieces(Sorter& sorter, Tile& tile, MergeProgress& progress, const Piece* pieces) {
  __shared__ Merge merges[warps];
  __shared__ i64 taken;
  const i64 count = progress.pieces;
  if (blockIdx.x >= count) return;
  const int each = clamp(divide(count, 4 * gridDim.x), 1, warps);
  const int passes = 64 - __clzll(divide(progress.longest - 1, tile_items));
  const i64 jobs = divide(count + each - 1, each);
  for (;;) {
    if (threadIdx.x == 0) {
      const i64 job = taken = atomicAdd(&progress.jobs_taken, 1), earlier = divide(job, jobs) * jobs;
      while (job < (passes + bool(mode & CCCL_BY_LESS)) * jobs &&
             *static_cast<volatile u64*>(&progress.jobs_done) < earlier)
        __nanosleep(100);
      __threadfence();
    }
    __syncthreads();
    const int pass = divide(taken, jobs);
    const int rescuing_pass = mode & CCCL_BY_LESS ? *static_cast<volatile u64*>(&progress.rescuing_pass) : 0;
    const bool rescues = rescuing_pass && pass == rescuing_pass, is_over = rescuing_pass && pass > rescuing_pass;
    if (pass >= passes + rescues) return;
    if (const i64 which = (taken - pass * jobs) * each + warp_id(); warp_id() < each) {
      Merge merge{};
      if (which < count && !is_over)
        merge = rescues ? unmerged(pieces[which], pass - 1) : find_merge(sorter, pieces[which], pass);
      if (lane_id() == 0) merges[warp_id()] = merge;
    }
    __syncthreads();
#pragma unroll 1
    for (int i = 0; i < each; ++i)
      if (merges[i].count && merge_piece(sorter, tile, merges[i], pass - rescues))
        progress.rescuing_pass = pass + 1, sorter.note(bad_order);
    __syncthreads();
    if (threadIdx.x == 0) __threadfence(), atomicAdd(&progress.jobs_done, 1);
  }
}

}  // namespace cccl
