// A stable sort of rows or segments, or by a comparison. Each launch is one MergeStage.
//
// The items are divided into slots of one size. A slot's block sorts the groups that start in it, and
// they are done if they fit a tile. A longer group is cut into tiles from its own start, and only those are merged.
#pragma once

#include <cccl_parallel/parts/merge_runs.cuh>
#include <cccl_parallel/parts/select_tile.cuh>
#include <cccl_parallel/parts/sort_short.cuh>

namespace cccl {

struct Slots {
  Sorter& sorter;
  const MergePlan& plan;
  const Launch& launch = sorter.launch;
  const MergeLayout layout{sorter.buffer(), plan.slots};

  CCCL_INLINE MergeProgress& progress() const { return *sorter.at<MergeProgress>(layout.progress); }
  CCCL_INLINE Boundary* boundaries() const { return sorter.at<Boundary>(layout.boundaries); }
  CCCL_INLINE Piece* pieces() const { return sorter.at<Piece>(layout.pieces); }
  CCCL_INLINE i64 start(i64 slot) const { return min(slot * plan.slot_items, launch.num_items); }

  CCCL_INLINE Boundary find_boundary(i64 slot) const {
    const i64 group = mode & CCCL_BY_OFFSETS
                          ? bisect(0, launch.num_groups, [&](i64 i) { return sorter.offset(i) >= start(slot); })
                          : divide(start(slot) + launch.length - 1, launch.length);
    return {group, sorter.start_of(group), sorter.start_of(max(group - 1, 0LL))};
  }
};

// Checks the offsets and finds the boundaries. For top_k it also blanks the results that a segment is too short to
// give.
CCCL_INLINE void survey(Sorter& sorter, const Slots& slots) {
  const Launch& launch = sorter.launch;
  if (const i64 slot = i64(blockIdx.x) * threads + threadIdx.x; slot <= slots.plan.slots)
    slots.boundaries()[slot] = slots.find_boundary(slot);

  // Backwards, which leaves in the cache the offsets that the next stage reads first.
  const i64 first = i64(gridDim.x - 1 - blockIdx.x) * threads * surveyed_rows + threadIdx.x;
  i64 begins[surveyed_rows], ends[surveyed_rows];
#pragma unroll
  for (int r = 0; r < surveyed_rows; ++r) {
    begins[r] = sorter.offset(min(first + r * threads, launch.num_groups));
    ends[r] = sorter.offset(min(first + r * threads + 1, launch.num_groups));
  }
  bool is_bad = false;
#pragma unroll
  for (int r = 0; r < surveyed_rows; ++r) is_bad |= u64(begins[r]) > ends[r] | u64(ends[r]) > launch.num_items;
  if (is_bad) return slots.progress().has_bad_offsets = 1, sorter.note(bad_offsets);
#pragma unroll
  for (int r = 0; r < surveyed_rows; ++r)
#pragma unroll 1
    for (i64 rank = ends[r] - begins[r]; rank < launch.inner && first + r * threads < launch.num_groups; ++rank)
      sorter.note(cccl_count(&sorter.state, first + r * threads, rank));
}

CCCL_INLINE void copy_outside(Sorter& sorter, i64 begin, i64 end) {
#pragma unroll 1
  for (i64 i = begin + threadIdx.x; i < end && !(mode & CCCL_FIRST_ONLY); i += threads)
    sorter.place(0, 0, i + 1, i, Input::item(sorter, i), sorter.carry(i));
}

CCCL_INLINE void sort_slot(Sorter& sorter, const Slots& slots, Tile& tile) {
  const Launch& launch = sorter.launch;
  const i64 slot = blockIdx.x, begin = slots.start(slot), end = slots.start(slot + 1);
  const Boundary low = mode & CCCL_BY_OFFSETS ? slots.boundaries()[slot] : slots.find_boundary(slot),
                 high = mode & CCCL_BY_OFFSETS ? slots.boundaries()[slot + 1] : slots.find_boundary(slot + 1);
  if constexpr (mode & CCCL_BY_OFFSETS) {
    if (slots.progress().has_bad_offsets) return;
    if (low.group == 0) copy_outside(sorter, begin, min(low.start, end));
    if (high.group == launch.num_groups) copy_outside(sorter, max(high.start, begin), end);
  }

  // Up to three stretches: the groups that fit a tile, a last one that does not, and a piece of one from before.
  enum { fitting = 1, last = 2, earlier = 4 };
  const bool overflows = high.start - low.start > tile_items, continues = low.start - low.start_before > tile_items;
  Stretch stretch{low.start, int((overflows ? high.start_before : high.start) - low.start), low.group,
                  high.group - overflows, false};
  bool has_work = stretch.count;
  if (is_grouped && has_work) {
    if constexpr (mode & CCCL_BY_LESS)
      mark_heads(sorter, tile, stretch), __syncthreads();
    else
      has_work = !sort_if_short(sorter, tile, stretch);
  }
#pragma unroll 1
  for (unsigned parts = has_work * fitting | overflows * last | continues * earlier; parts; parts &= parts - 1) {
    if (!(parts & fitting)) {
      const Boundary after = parts & last ? high : low;
      const i64 passed = divide(max(begin - after.start_before, 0LL) + tile_items - 1, tile_items) * tile_items;
      const Piece piece{after.group - 1, after.start_before, after.start, after.start_before + passed};
      stretch = {piece.begin, piece.begin < end ? clamp(piece.end - piece.begin, 0, tile_items) : 0, piece.group,
                 after.group, piece.end - piece.start > tile_items};
      if (threadIdx.x == 0 && stretch.count && stretch.is_piece) {
        slots.pieces()[atomicAdd(&slots.progress().pieces, 1)] = piece;
        if (!passed) atomicMax(&slots.progress().longest, piece.end - piece.start);
      }
    }
    if (!stretch.count || (mode & CCCL_FIRST_ONLY && !(mode & CCCL_BY_LESS) && select_if_few(sorter, tile, stretch)))
      continue;
    sort_stretch(sorter, tile, stretch);
  }
}

}  // namespace cccl

CCCL_KERNEL(cccl_merge_sort, MergePlan) {
  using namespace cccl;
  __shared__ Tile tile;
  Sorter sorter(launch, state);
  const Slots slots{sorter, plan};
  if (plan.stage == sort_tiles) return sort_slot(sorter, slots, tile);
  if (plan.stage == merge_runs) return merge_pieces(sorter, tile, slots.progress(), slots.pieces());
  if constexpr (mode & CCCL_BY_OFFSETS) survey(sorter, slots);
}
