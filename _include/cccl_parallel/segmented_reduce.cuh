// Reduces adjacent segments of any lengths.
//
// Items and segment ends form one merged sequence, which is cut into equal shares, one for each warp. A warp walks
// its share tile by tile. A second launch joins the pieces of segments that crossed from one share into the next.
#pragma once

#include "port.cuh"
#include "search.cuh"

namespace cccl {

constexpr int tile_items = 32 * run;
constexpr int batches = 4;                                     // of 32 offsets, loaded together
constexpr int most_ends = 32 * rows;                           // in one tile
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

  CCCL_INLINE explicit Scratch(const Launch& launch)
      : leftovers(reinterpret_cast<Leftover*>(launch.scratch)), tails(reinterpret_cast<Value*>(leftovers + launch.split.pieces)) {}
};

struct Staging {
  Value totals[most_ends];   // of the segments that end in the tile and have items there
  unsigned last_items[32];   // for each lane, which of its items end a segment
  unsigned has_items[rows];  // for each batch, which of its segments
};

struct Walker {
  Thread& thread;
  Staging& staging;
  Leftover* leftover;
  i64 item, item_end, segment, segment_end;
  bool inherits;        // the current segment began in an earlier share
  bool carries = false;  // lane 0's `carry` holds the current segment's items so far
  Value carry{};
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
      for (int b = 0; b < at_once; ++b)
        ends[b] = clamp(thread.offset(segment + 1 + min(first + 32 * b + lane, wanted - 1)) - base, -1, 1 << 30);
#pragma unroll
      for (int b = 0; b < at_once; ++b) {
        if (!is_open) break;
        const int end = ends[b], before = __shfl_up_sync(all_lanes, end, 1), begin = lane ? before : previous;
        is_bad |= end < begin || end > limit;
        const bool is_inside = end <= high && count + lane < wanted, has_items = is_inside && end > max(begin, low);
        if (has_items) atomicOr(&staging.last_items[(end - 1) / run], 1u << (end - 1) % run);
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

  // Folds the items in [low, high) between the marks, into `totals` and the carry.
  CCCL_INLINE void fold_between_marks(Input::Run<run>& loaded, i64 first, int low, int high) {
    const int lane = lane_id();
    const unsigned valid = low_bits(min(high - lane * run, run)) & ~low_bits(low - lane * run);
    const unsigned lasts = staging.last_items[lane];
    const unsigned joins = (valid & ~lasts) << 1 | (carries && lane == 0);
    Value* const own = staging.totals + running_count(__popc(lasts)) - __popc(lasts);
    Value total = carry, *next = own;
#pragma unroll
    for (int k = 0; k < run; ++k)
      if (valid >> k & 1) {
        const Value value = loaded.item(thread, first, k);
        total = joins >> k & 1 ? thread.combine(total, value) : value;
        if (lasts >> k & 1) *next++ = total;
      }

    // A lane's open segment runs on into the next lane.
    const unsigned open = __ballot_sync(all_lanes, is_open(valid, lasts));
    const bool continues = valid && (open << 1 >> lane & 1);
    total = thread.warp_scan(total, __ballot_sync(all_lanes, !continues || lasts));
    const Value before = from_lane(total, lane - 1);
    if (continues && lasts) *own = thread.combine(before, *own);
    carry = from_lane(total, (high - 1) / run);
    carries = open >> (high - 1) / run & 1;
    __syncwarp();
  }

  // Whether a lane's last item leaves its segment unfinished.
  static CCCL_INLINE bool is_open(unsigned valid, unsigned lasts) { return __clz(valid) < __clz(lasts); }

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
      const i64 base = item / run * run, first = base + lane_id() * run;
      const int low = item - base;
      int high = min(item_end - base, i64(tile_items));
      Input::Run<run> loaded[1];
      const int in_input = clamp(thread.launch.num_items - first, 0, run);
      load_remaining(thread.state, loaded, first, tile_items, lane_id() * run < high && low < high ? in_input : 0);

      if (high - low == tile_items && (next_end > base + high || segment == segment_end)) {
        const Value total = thread.warp_reduce(loaded->fold(thread, first), 32);
        if (lane_id() == 0) carry = carries ? thread.combine(carry, total) : total;
        carries = true;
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

CCCL_INLINE void reduce_share(Thread& thread, i64 share, Staging& staging) {
  const Launch& launch = thread.launch;
  const Scratch scratch(launch);
  const i64 segments = launch.num_groups, origin = thread.offset(0), total = thread.offset(segments) - origin + end_weight * segments;
  const i64 size = max((total + launch.split.pieces - 1) / launch.split.pieces, 1LL);

  // Half of the warp finds where the share begins, and half where it ends: at a segment's start, or strictly inside it.
  const i64 which = share + lane_id() / 16, cut = which * size;
  i64 segment = search<16>(1, segments + 1, [&](i64 i) { return thread.offset(i) - origin + end_weight * i > cut; }) - 1;
  if (which == 0 || which == launch.split.pieces) segment = which ? segments : 0;
  const i64 start = thread.offset(segment), start_in_merged = start - origin + end_weight * segment;
  const i64 end = thread.offset(min(segment + 1, segments));
  i64 item = segment == segments || which == 0 ? start : min(start + cut - start_in_merged, end);
  const bool is_inside = item > start && item < end;
  if (item > start && item == end) ++segment;

  auto of_begin = [](auto number) { return __shfl_sync(all_lanes, number, 0); };
  auto of_end = [](auto number) { return __shfl_sync(all_lanes, number, 16); };
  Walker walker{thread, staging, scratch.leftovers + share, of_begin(item), of_end(item), of_begin(segment), of_end(segment),
                bool(of_begin(int(is_inside)))};
  if (lane_id() == 0)
    *walker.leftover = {walker.inherits && walker.segment < walker.segment_end ? segment : -1, start_in_merged / size, {}};
  const bool is_sound = !__any_sync(all_lanes, start < 0 || item < start || item > launch.num_items) &&
                        walker.item <= walker.item_end && walker.segment <= walker.segment_end;
  if (!is_sound || !walker.walk()) thread.note(bad_offsets);
  if (lane_id() == 0) scratch.tails[share] = walker.carry;
}

CCCL_INLINE void join_shares(Thread& thread, i64 share) {
  const Scratch scratch(thread.launch);
  const Leftover& own = scratch.leftovers[share];
  const i64 segment = own.segment, first = max(own.first_share, 0LL);
  if (segment < 0 || first >= share) return;
  const Value earlier = thread.warp_fold(share - first, [&](int i) { return scratch.tails[first + i]; });
  if (lane_id() == 0) thread.finish(segment, true, thread.combine(earlier, own.head));
}

}  // namespace cccl

// `pieces` is the number of shares.
CCCL_KERNEL(cccl_segmented_reduce) {
  using namespace cccl;
  __shared__ Staging staging[warps];
  Thread thread(launch, state);
  const i64 share = i64(blockIdx.x) * warps + warp_id();
  if (share >= launch.split.pieces) return;
  if (launch.split.stage == 0)
    reduce_share(thread, share, staging[warp_id()]);
  else
    join_shares(thread, share);
}
