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

enum RadixStage { sort_one_tile, count_digits, scan_digits, sweep_digit, order_short, order_long, place_items };

struct RadixPlan {
  RadixStage stage;
  int row, step;
  int early_steps;  // that come before groups are put in order; 0 for no shortcut
  i64 portion;
  i64 tiles;  // of a portion
};

constexpr int digits = 256;
constexpr int most_fixed_digits = 4;  // the passes over a wider key follow its RadixSteps
constexpr int ordered_rows = 8;
constexpr unsigned most_long_groups = 1 << 14;

// What a radix sort has learnt from the counts of its digits. It begins as zeros.
struct RadixSteps {
  int sweeps, moves;  // the shortcut's last move is no sweep
  int lowest_digit;   // that is swept, if there is a shortcut
  int starts_over;
  unsigned num_long;
  u64 work;
  unsigned char digits[32];
};

// Offsets into the scratch of a radix sort.
struct RadixLayout {
  i64 histograms, steps, long_groups, bins, counter, lookback, end;

  constexpr RadixLayout(BufferLayout buffer, int mode, int passes, i64 tiles)
      : histograms(buffer.size * (mode & CCCL_DIRECT ? 1 : 2)),
        steps(histograms + passes * digits * 8),
        long_groups(steps + sizeof(RadixSteps)),
        bins(long_groups + (passes > most_fixed_digits ? 8 * most_long_groups : 0)),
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
