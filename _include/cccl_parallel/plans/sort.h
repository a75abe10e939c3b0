// What the sorts' launches and their kernels agree on.
#pragma once

#include <cccl_parallel/plans/launch.h>

namespace cccl {

// A sort's scratch begins with one or two buffers. Each holds the items, and then what they carry.
struct BufferLayout {
  i64 kept, size;

  constexpr BufferLayout(i64 items, int value_words, int kept_words)
      : kept((items * value_words + 3) / 4 * 16), size(kept + (items * kept_words + 3) / 4 * 16) {}
};

enum RadixStage { sort_one_tile, count_digits, scan_digits, sweep_digit, place_items };

struct RadixPlan {
  RadixStage stage;
  int row, pass;
  i64 portion;
  i64 tiles;  // of a portion
};

constexpr int digits = 256;

// Offsets into the scratch of a radix sort.
struct RadixLayout {
  i64 histograms, bins, counter, lookback, end;

  constexpr RadixLayout(BufferLayout buffer, int mode, int passes, i64 tiles)
      : histograms(buffer.size * (mode & CCCL_DIRECT ? 1 : 2)),
        bins(histograms + passes * digits * 8),
        counter(bins + 2 * digits * 8),
        lookback(counter + 16),
        end(lookback + tiles * digits * 4) {}
};

// CUB's look-back counts in 30 bits, so a longer array is swept in portions.
constexpr i64 portion_items(int tile) { return (1 << 28) / tile * i64(tile); }

enum MergeStage { survey_offsets, sort_tiles, merge_runs };

struct MergePlan {
  MergeStage stage;
  i64 slots, slot_items;
};

constexpr int short_group = 32, surveyed_rows = 8;

// What one stage of a merge sort tells the next. It begins as zeros.
struct MergeProgress {
  u64 has_bad_offsets, pieces, longest, jobs_taken, jobs_done;
  u64 rescuing_pass;  // if not 0: the pass before it lost items
};

// The first group that starts at or after the start of a slot, and where the group before it starts.
struct Boundary {
  i64 group, start, start_before;
};

// One tile's worth, from `begin`, of a longer group.
struct Piece {
  i64 group, start, end, begin;
};

// Offsets into the scratch of a merge sort. At most two pieces begin in a slot.
struct MergeLayout {
  i64 progress, boundaries, pieces, end;

  constexpr MergeLayout(BufferLayout buffer, i64 slots)
      : progress(2 * buffer.size),
        boundaries(progress + sizeof(MergeProgress)),
        pieces(boundaries + (slots + 1) * sizeof(Boundary)),
        end(pieces + 2 * slots * sizeof(Piece)) {}
};

// Each round of top_k reads the candidates that the round before wrote, in one half of the scratch.
struct TopPlan {
  int round;
  int candidates_a_half;
  i64 candidates_a_row;  // after the first round
  i64 pieces;            // of a row
};

}  // namespace cccl
