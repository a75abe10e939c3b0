// Reduces adjacent segments of any lengths.
//
// Items and segment ends form one merged sequence, which is cut into equal shares, one for each warp. A warp walks
// its share tile by tile. A second launch joins the pieces of segments that crossed from one share into the next.
#pragma once

#include <cccl_parallel/plans/reduce.h>
#include <cccl_parallel/parts/search.cuh>
#include <cccl_parallel/parts/totals.cuh>
#include <cccl_parallel/values/port.cuh>

namespace cccl {

constexpr int tile_items = 32 * run;
constexpr int batches = 4;            // of 32 offsets, loaded together
constexpr int most_ends = 32 * rows;  // in one tile
constexpr int at_once = rows < batches ? rows : batches;

// What a share leaves for the second launch.
struct Leftover {
  i64 segment;      // the segment that began in an earlier share and ends in this one, or -1
  i64 first_share;  // where it began
  Value head;       // its items here
};

struct Scratch {
  Leftover* leftovers;
  Value* tails;  // a share's items of the segment that it does not end

  CCCL_INLINE Scratch(const Launch& launch, const SegmentPlan& plan)
      : leftovers(reinterpret_cast<Leftover*>(launch.scratch)),
        tails(reinterpret_cast<Value*>(leftovers + plan.shares)) {}
};

struct Staging {
  Value totals[most_ends + 1];  // of the segments that have items in the tile
  unsigned last_items[32];      // for each lane, which of its items end a segment
  unsigned has_items[rows];     // for each batch, which of its segments
};

struct Walker {
  Thread& thread;
  Staging& staging;
  Leftover* leftover;
  i64 item, item_end, segment, segment_end;
  bool inherits;     // the current segment began in an earlier share
  WarpTotal carry;   // its items so far
  i64 next_end = 0;  // the current segment ends here or later

  // Marks the segments that end by `high`, which it lowers if there are too many. Returns how many, or -1.
  CCCL_INLINE int mark_ends(i64 base, int low, int& high) {
    const int lane = lane_id(), wanted = min(segment_end - segment, i64(most_ends));
    const int limit = clamp(item_end - base, 0, 1 << 30);
    staging.last_items[lane] = 0;
    __syncwarp();
    int count = 0, previous = low;
    bool is_bad = false, is_open = wanted > 0;
    next_end = 0;
#pragma unroll 1
    for (int first = 0; is_open; first += 32 * at_once) {
      int ends[at_once];
#pragma unroll
      for (int b = 0; b < at_once; ++b) {
        const u64 end = u64(thread.offset(segment + 1 + unsigned(min(first + 32 * b + lane, wanted - 1)))) - base;
        ends[b] = end >> 30 ? 1 << 30 : int(end);  // also if it is negative
      }
#pragma unroll
      for (int b = 0; b < at_once; ++b) {
        if (!is_open) break;
        const int end = ends[b], before = __shfl_up_sync(all_lanes, end, 1), begin = lane ? before : previous;
        is_bad |= end < begin || end > limit;
        const bool is_inside = end <= high && count + lane < wanted, has_items = is_inside && end > max(begin, 0);
        if (has_items) atomicOr(&staging.last_items[(end - 1u) / run], 1u << (end - 1u) % run);
        const unsigned with_items = __ballot_sync(all_lanes, has_items);
        if (lane == 0) staging.has_items[count / 32] = with_items;
        const int inside = __popc(__ballot_sync(all_lanes, is_inside));
        previous = __shfl_sync(all_lanes, end, min(inside, 31));
        count += inside;
        if (inside < 32 && count < wanted) next_end = base + previous;
        is_open = inside == 32 && count < wanted && previous < high;
      }
    }
    if (__any_sync(all_lanes, is_bad)) return -1;
    if (count == most_ends && segment + count < segment_end) high = previous;
    __syncwarp();
    return count;
  }

  // Folds the items in [low, high) between the marks into `totals`. What follows the last mark becomes the carry.
  CCCL_INLINE void fold_between_marks(Input::Run<run>& loaded, i64 first, int low, int high) {
    const int lane = lane_id();
    const unsigned valid = low_bits(min(high - lane * run, run)) & ~low_bits(low - lane * run);
    const unsigned marked = staging.last_items[lane], final = lane == (high - 1) / run ? 1u << (high - 1) % run : 0;
    const unsigned lasts = opaque(marked | final), joins = opaque((valid & ~lasts) << 1);
    const int running = running_count(__popc(lasts));
    Value* const own = staging.totals + running - __popc(lasts);
    Value total{}, *next = own;
#pragma unroll
    for (int k = 0; k < run; ++k) {
      Value item;  // left undefined outside the tile, which spares a plain array any test
      if (valid >> k & 1) item = loaded.item(thread, first, k);
      total = joins >> k & 1 ? thread.combine(total, item) : item;
      if (lasts >> k & 1) *next++ = total;
    }

    // A lane's last segment may run on into the next lane, and the tile's first may come from the tile before.
    const bool continues = __ballot_sync(all_lanes, (valid & ~lasts) >> (run - 1)) << 1 >> lane & 1;
    const Value before = from_lane(thread.warp_scan(total, __ballot_sync(all_lanes, !continues || lasts)), lane - 1);
    if (continues && lasts) *own = thread.combine(before, *own);
    const Value carried = carry.get(thread);
    __syncwarp();
    if (carry.count && lane == 0) staging.totals[0] = thread.combine(carried, staging.totals[0]);
    __syncwarp();
    carry = {staging.totals[__shfl_sync(all_lanes, running, 31) - 1], __any_sync(all_lanes, final & ~marked) != 0};
  }

  CCCL_INLINE void finish_marked(int count) {
    int done = 0;
#pragma unroll 1
    for (int first = 0; first < count; first += 32) {
      const unsigned with_items = staging.has_items[first / 32];
      const bool has_items = with_items >> lane_id() & 1;
      const Value total = has_items ? staging.totals[done + __popc(with_items & low_bits(lane_id()))] : Value{};
      if (inherits && lane_id() == 0)
        leftover->head = total;
      else if (first + lane_id() < count)
        thread.finish(segment + first + lane_id(), has_items, total);
      inherits = false;
      done += __popc(with_items);
    }
    __syncwarp();
  }

  // False if the offsets are bad.
  CCCL_INLINE bool walk() {
#pragma unroll 1
    while (item < item_end || segment < segment_end) {
      const i64 base = item & -run, first = base + lane_id() * run;
      const int low = item - base;
      int high = min(item_end - base, i64(tile_items));
      Input::Run<run> loaded[1];
      const int in_input = clamp(thread.launch.num_items - first, 0, run);
      load_remaining(thread.state, loaded, first, tile_items, lane_id() * run < high && low < high ? in_input : 0);

      if (high - low == tile_items && (next_end > base + high || segment == segment_end)) {
        carry.add(thread, thread.warp_reduce(loaded->fold(thread, first), 32));
      } else {
        const int count = mark_ends(base, low, high);
        if (count < 0) return false;
        if (low < high) fold_between_marks(*loaded, first, low, high);
        finish_marked(count);
        segment += count;
      }
      item = base + high;
    }
    return true;
  }
};

// A share begins and ends at a segment's start, or strictly inside one.
struct Cut {
  i64 item, segment;
  i64 first_share;  // the one in which that segment begins, if the cut is inside it; else -1
};

// Each half of the warp may ask for another cut.
CCCL_INLINE Cut find_cut(Thread& thread, const SegmentPlan& plan, i64 which) {
  const i64 segments = thread.launch.num_groups, shares = plan.shares;
  if (const i64 each = plan.segments_a_share) {
    const i64 segment = min(which * each, segments);
    return {thread.offset(segment), segment, -1};
  }
  auto offset = [&](i64 i) { return max(min(thread.offset(i), 1LL << 60), -1LL); };  // so that nothing overflows
  const i64 origin = offset(0), total = offset(segments) - origin + end_weight * segments;
  const i64 size = max((total + shares - 1) / shares, 1LL), cut = which * size;
  i64 segment = search<16>(1, segments + 1, [&](i64 i) { return offset(i) - origin + end_weight * i > cut; }) - 1;
  if (which == 0 || which == shares) segment = which ? segments : 0;
  const i64 start = offset(segment), end = offset(min(segment + 1, segments));
  const i64 start_in_merged = start - origin + end_weight * segment;
  const i64 item = segment == segments || which == 0 ? start : min(start + cut - start_in_merged, end);
  if (start < 0 || item < start) return {-1, segment, -1};
  return {item, segment + (item > start && item == end),
          item > start && item < end ? max(start_in_merged / size, 0LL) : -1};
}

CCCL_INLINE void reduce_share(Thread& thread, const SegmentPlan& plan, i64 share, Staging& staging) {
  const Scratch scratch(thread.launch, plan);
  const Cut cut = find_cut(thread, plan, share + lane_id() / 16);
  auto of_begin = [](i64 number) { return __shfl_sync(all_lanes, number, 0); };
  auto of_end = [](i64 number) { return __shfl_sync(all_lanes, number, 16); };
  Walker walker{thread,
                staging,
                scratch.leftovers + share,
                of_begin(cut.item),
                of_end(cut.item),
                of_begin(cut.segment),
                of_end(cut.segment),
                of_begin(cut.first_share) >= 0};
  const bool leaves_parts = lane_id() == 0 && plan.shares > 1;  // a lone share has no scratch
  if (leaves_parts)
    *walker.leftover = {walker.inherits && walker.segment < walker.segment_end ? cut.segment : -1, cut.first_share, {}};
  const bool is_sound = 0 <= walker.item && walker.item <= walker.item_end &&
                        walker.item_end <= thread.launch.num_items && walker.segment <= walker.segment_end;
  if (!is_sound || !walker.walk()) thread.note(bad_offsets);
  const Value tail = walker.carry.get(thread);
  if (leaves_parts) scratch.tails[share] = tail;
}

CCCL_INLINE void join_shares(Thread& thread, const SegmentPlan& plan, i64 share) {
  const Scratch scratch(thread.launch, plan);
  const Leftover& own = scratch.leftovers[share];
  const i64 segment = own.segment, first = own.first_share;
  if (segment < 0 || first >= share) return;
  const Value earlier = warp_fold(thread, share - first, [&](int i) { return scratch.tails[first + i]; });
  if (lane_id() == 0) thread.finish(segment, true, thread.combine(earlier, own.head));
}

}  // namespace cccl

CCCL_KERNEL(cccl_segmented_reduce, SegmentPlan) {
  using namespace cccl;
  __shared__ Staging staging[warps];
  Thread thread(launch, state);
  const i64 share = i64(blockIdx.x) * warps + warp_id();
  if (share >= plan.shares) return;
  if (plan.stage == SegmentPlan::reduce_shares)
    reduce_share(thread, plan, share, staging[warp_id()]);
  else
    join_shares(thread, plan, share);
}
