// The carry between the tiles of a one-pass scan, with the same bits on every run.
//
// Tiles form a tree with 32 children a node. Each tile sends its own total, and the last tile under a node sends the
// node's. What lies before a tile is then at most 31 totals from each level, combined in an order that its number
// alone decides. No total waits for one to its left on the same level, so there is no chain through the grid.
#pragma once

#include <cccl_parallel/parts/mailbox.cuh>

namespace cccl {

// What a stretch of items amounts to.
template <bool Folds, bool Counts>
struct Stretch {
  static constexpr int words = Folds * value_words + Counts * 2;
  using Box = Mailbox<words>;

  Value value;    // of the items from the last head on
  bool has_head;  // then nothing earlier adds to `value`
  i64 count;      // of flagged items

  CCCL_INLINE void send(Box box) const {
    typename Box::Message message = {};
    if constexpr (Counts) message[0] = count, message[1] = count >> 32;
    if constexpr (Folds) split(value, message + 2 * Counts);
    box.send(message, has_head);
  }

  static CCCL_INLINE Stretch unpack(const typename Box::Message& message, bool has_head) {
    Stretch stretch{{}, has_head, 0};
    if constexpr (Counts) stretch.count = u64(message[1]) << 32 | message[0];
    if constexpr (Folds) join(message + 2 * Counts, stretch.value);
    return stretch;
  }

  static CCCL_INLINE Stretch wait(Box box) {
    typename Box::Message message;
    return unpack(message, box.wait(message));
  }

  CCCL_INLINE bool try_receive(Box box) {
    typename Box::Message message;
    const bool has_arrived = box.try_receive(message, has_head);
    *this = unpack(message, has_head);
    return has_arrived;
  }

  CCCL_INLINE Stretch of_lane(int lane) const {
    Stretch result{};
    if constexpr (Folds)
      result.value = from_lane(value, lane), result.has_head = __shfl_sync(all_lanes, int(has_head), lane);
    if constexpr (Counts) result.count = __shfl_sync(all_lanes, count, lane);
    return result;
  }

  // Adds the stretch that comes just before this one.
  CCCL_INLINE void extend(Thread& thread, const Stretch& earlier) {
    if constexpr (Folds)
      if (!has_head) value = thread.combine(earlier.value, value);
    has_head |= earlier.has_head;
    count += earlier.count;
  }

  // Lane 0 receives the stretches of the first `lanes` lanes as one.
  CCCL_INLINE Stretch join_lanes(Thread& thread, int lanes) const {
    Stretch joined{};
    if constexpr (Counts) joined.count = __shfl_sync(all_lanes, running_count(count), lanes - 1);
    if constexpr (Folds) {
      const unsigned heads = __ballot_sync(all_lanes, has_head) & low_bits(lanes);
      const int first = 31 - __clz(heads | 1);
      joined.value = thread.warp_reduce(from_lane(value, lane_id() + first), lanes - first);
      joined.has_head = heads;
    }
    return joined;
  }
};

// Goes up the tree with the tile's `own` stretch in lane 0. At each level `meet(sibling, count, ends_node)` receives
// the earlier siblings, one a lane. If `ends_node`, it adds them to `own`. It returns whether the tile needs more of
// them. The `tiles` tiles of a chain use the mailboxes from `first_box` on, and count_mailboxes() says how many.
template <class S, class Meet>
CCCL_INLINE void climb(Thread& thread, i64 first_box, unsigned tile, unsigned tiles, const S& own, Meet meet) {
  bool ends_node = true;
#pragma unroll 1
  for (; tiles > 1; first_box += tiles, tile /= 32, tiles = (tiles + 31) / 32) {
    const int position = tile % 32;
    if (ends_node && lane_id() == 0) own.send({thread.launch, first_box + tile});
    ends_node &= position == 31;
    if (position == 0) continue;
    S sibling{};
    if (lane_id() < position) sibling = S::wait({thread.launch, first_box + tile - position + lane_id()});
    if (!meet(sibling, position, ends_node) && !ends_node) return;
  }
}

// One warp calls this with the tile's `own` stretch in lane 0, which receives all that comes before the tile.
template <bool Folds, bool Counts>
CCCL_INLINE auto look_back(Thread& thread, i64 first_box, unsigned tile, unsigned tiles, Stretch<Folds, Counts> own) {
  Stretch<Folds, Counts> before{};
  bool has_before = false;
  climb(thread, first_box, tile, tiles, own, [&](auto sibling, int count, bool ends_node) {
    const auto siblings = sibling.join_lanes(thread, count);
    if (lane_id() == 0) {
      if (ends_node) own.extend(thread, siblings);
      if (has_before)
        before.extend(thread, siblings);
      else
        before = siblings;
    }
    has_before = true;
    return Counts || !siblings.has_head;
  });
  return before;
}

using Part = Stretch<true, false>;

// The same for a running sum, which needs it in parts: one for each bit of `tile`, back to a head. It calls
// `put(i, total)` for the i-th nearest, and returns how many there are.
template <class Put>
CCCL_INLINE int look_back_in_parts(Thread& thread, i64 first_box, unsigned tile, unsigned tiles, Part own, Put put) {
  const int lane = lane_id(), end = lane + 1;
  int parts = 0;
  bool is_open = true;
  climb(thread, first_box, tile, tiles, own, [&](Part node, int count, bool ends_node) {
    if (ends_node)
      if (const Part last = own.of_lane(0); lane == 31) node = last;
    // Each lane gets the total of as many lanes as the lowest bit of its end says.
    const unsigned heads = __ballot_sync(all_lanes, node.has_head), earlier_heads = heads & low_bits(count);
    const int size = end & -end, reach = min(__clz(heads << (31 - lane)), size - 1);
#pragma unroll
    for (int half = 1; half < 32; half *= 2) {
      const Value earlier = from_lane(node.value, lane - half);
      if (half <= reach) node.value = thread.combine(earlier, node.value);
    }
    if (ends_node) own = {from_lane(node.value, 31), heads != 0, 0};
    const bool is_part = is_open && (count & -size) == end && !(earlier_heads >> lane >> 1);
    const unsigned with_parts = __ballot_sync(all_lanes, is_part);
    if (is_part) put(parts + __popc(with_parts >> lane >> 1), node.value);
    parts += __popc(with_parts);
    return is_open &= !earlier_heads;
  });
  return parts;
}

// All threads call this with their warp's stretch in lane 0, and receive all that comes before their warp.
// A warp that has no items says that it has a head.
template <bool Folds, bool Counts>
CCCL_INLINE Stretch<Folds, Counts> carry_into_warp(Thread& thread, i64 first_box, Stretch<Folds, Counts> own) {
  using S = Stretch<Folds, Counts>;
  __shared__ S of_warps[warps], before_warps[warps];
  const int lane = lane_id();
  if (lane == 0) of_warps[warp_id()] = own;
  __syncthreads();
  if (warp_id() == 0) {
    S upto = of_warps[min(lane, warps - 1)];
    if constexpr (Folds) {
      const unsigned heads = __ballot_sync(all_lanes, upto.has_head || lane >= warps);
      upto.value = thread.warp_scan(upto.value, heads | 1), upto.has_head = heads & low_bits(lane + 1);
    }
    if constexpr (Counts) upto.count = running_count(int(upto.count));
    const S earlier = look_back(thread, first_box, blockIdx.x, gridDim.x, upto.of_lane(warps - 1)).of_lane(0);
    if (lane == 0) before_warps[0] = earlier;
    if (lane < warps - 1) {
      if (blockIdx.x) upto.extend(thread, earlier);
      before_warps[lane + 1] = upto;
    }
  }
  __syncthreads();
  return before_warps[warp_id()];
}

}  // namespace cccl
