// What a sort's launches and its kernel agree on.
#pragma once

#include "launch.h"

namespace cccl {

enum SortStage {
  check_segments,
  count_ranks,
  gather_records,
  scan_digits,
  sweep_digit,
  sort_tiles,
  merge_runs,
  place_records
};

// What check_segments found, which decides the stages that have work to do.
enum Verdict : unsigned { all_short, some_long, unsound };

constexpr int short_segment = 32, counting_rows = 8, digits = 256;

// How many items a thread takes in a merge.
constexpr int merge_rows(int entry_bytes) {
  return entry_bytes <= 8 ? 7 : entry_bytes <= 16 ? 5 : entry_bytes <= 32 ? 3 : 1;
}

// Offsets into the scratch. The verdict is its first word.
struct SortLayout {
  i64 histograms = 16, bins, counter, lookback, records[2], kept[2], end;

  constexpr SortLayout(i64 items, int passes, i64 tiles, int record_bytes, int kept_bytes, int buffers)
      : bins(histograms + passes * digits * 8),
        counter(bins + 2 * digits * 8),
        lookback(counter + 16),
        records{},
        kept{},
        end(lookback + tiles * digits * 4) {
    for (int i = 0; i < buffers; ++i) {
      records[i] = end, kept[i] = records[i] + (items * record_bytes + 15) / 16 * 16;
      end = kept[i] + (items * kept_bytes + 15) / 16 * 16;
    }
  }
};

// CUB's look-back counts in 30 bits, so a longer array is swept in portions.
constexpr i64 portion_items(int tile) { return (1 << 28) / tile * i64(tile); }

}  // namespace cccl
