// Moves runs of neighbouring items between memory and registers, as widely as their alignment allows.
#pragma once

#include <cccl_parallel/values/value.cuh>

namespace cccl {

template <int Hint, class Word>
CCCL_INLINE Word load_word(const char* address) {
  auto word = reinterpret_cast<const Word*>(address);
  if constexpr (Hint == 1) return __ldcs(word);
  if constexpr (Hint == 2) return __ldcg(word);
  if constexpr (Hint == 3) return __ldg(word);
  if constexpr (Hint == 4) return __ldcv(word);
  return *word;
}

template <int Bytes>
struct WordOf {
  using type = unsigned;
};
template <>
struct WordOf<8> {
  using type = uint2;
};
template <>
struct WordOf<16> {
  using type = uint4;
};

template <int AddressAt, int Step, int Align, int Hint>
struct Leaf {
  static constexpr int step = Step, size = Step < 0 ? -Step : Step;

  static CCCL_INLINE char* address(const State& state, i64 index) {
    // The compiler infers global memory. Saying so with a cast sends nvJitLink 13.0 into an endless loop.
    return reinterpret_cast<char*>(state.words[AddressAt / 8]) + index * Step;
  }

  static CCCL_INLINE void prefetch(const State& state, i64 first, int count) {
#if __CUDA_ARCH__ >= 900
    const u64 low = u64(address(state, Step < 0 ? first + count - 1 : first)), begin = (low + 15) & -16,
              end = (low + count * size) & -16;
    if (begin < end)
      asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(begin), "r"(unsigned(end - begin)));
#endif
  }

  struct Cursor {
    char* at;

    // A 32-bit product, where the compiler would work out each address in full.
    CCCL_INLINE void advance(int rows, int stride) {
      i64 bytes;
      asm("mul.wide.s32 %0, %1, %2;" : "=l"(bytes) : "r"(rows * Step), "r"(stride));
      at += bytes;
    }
  };

  // `Count` items, held in the order they have in memory.
  template <int Count>
  struct Run {
    static constexpr int bytes = Count * size;
    static constexpr int width = bytes % 16 == 0 ? 16 : bytes % 8 == 0 ? 8 : 4;
    using Vector = typename WordOf<width>::type;
    // An unaligned run is cut from the aligned grains around it. Vectors cost more registers, words more loads.
    static constexpr int grain = bytes % 16 == 0 && bytes >= 64 ? 16 : 4;
    using Grain = typename WordOf<grain>::type;
    alignas(16) unsigned words[(bytes + grain) / 4];

    static CCCL_INLINE char* lowest(const State& state, i64 first) {
      return address(state, Step < 0 ? first + Count - 1 : first);
    }

    // Runs start at multiples of Count, so the first one speaks for all.
    static CCCL_INLINE bool aligned(const State& state) {
      return bytes % 4 || width <= Align || u64(lowest(state, 0)) % width == 0;
    }

    CCCL_INLINE char* item(int k) { return reinterpret_cast<char*>(words) + (Step < 0 ? Count - 1 - k : k) * size; }

    template <bool Aligned>
    CCCL_INLINE void load(const State& state, const char* from) {
      if constexpr (bytes % 4) {
#pragma unroll
        for (int i = 0; i < bytes; ++i) reinterpret_cast<char*>(words)[i] = load_word<Hint, char>(from + i);
      } else if constexpr (Aligned) {
#pragma unroll
        for (int i = 0; i < bytes / width; ++i)
          reinterpret_cast<Vector*>(words)[i] = load_word<Hint, Vector>(from + i * width);
      } else {
        // Each grain holds at least one byte of the run.
#pragma unroll
        for (int i = 0; i <= bytes / grain; ++i)
          if (i < bytes / grain || skew(state))
            reinterpret_cast<Grain*>(words)[i] = load_word<Hint, Grain>(from - skew(state) + grain * i);
      }
    }

    static CCCL_INLINE int skew(const State& state) { return u64(lowest(state, 0)) % grain & -Align; }

    template <int Dropped>
    CCCL_INLINE void drop_words(bool drops) {
#pragma unroll
      for (int i = 0; i < bytes / 4 + Dropped; ++i) {
        const unsigned here = words[i], further = words[i + Dropped];
        words[i] = drops ? further : here;
      }
    }

    // Completes an unaligned load. It is a step of its own so that no load waits for an earlier one.
    CCCL_INLINE void shift(const State& state) {
      if constexpr (bytes % 4 == 0) {
        if constexpr (grain == 16) drop_words<2>(skew(state) & 8), drop_words<1>(skew(state) & 4);
#pragma unroll
        for (int i = 0; i < bytes / 4 && Align < 4; ++i)
          words[i] = __funnelshift_r(words[i], words[i + 1], 8 * skew(state));
      }
    }

    // The first `count` items only, for the run that the end of the input cuts short.
    CCCL_INLINE void load_some(const State& state, i64 first, int count) {
      const unsigned char* from = reinterpret_cast<unsigned char*>(lowest(state, first));
      const int begin = Step < 0 ? (Count - count) * size : 0, end = begin + count * size;
      if constexpr (Align >= 4 && size % 4 == 0) {
#pragma unroll
        for (int i = 0; i < bytes / 4; ++i)
          if (4 * i >= begin && 4 * i < end) words[i] = reinterpret_cast<const unsigned*>(from)[i];
        return;
      }
#pragma unroll 1
      for (int at = 0; at < bytes; at += 4) {
        unsigned word = 0;
#pragma unroll
        for (int i = 0; i < 4; ++i)
          if (at + i >= begin && at + i < end) word |= unsigned(from[at + i]) << 8 * i;
#pragma unroll
        for (int i = 0; i < (bytes + 3) / 4; ++i) words[i] = 4 * i == at ? word : words[i];
      }
    }

    // The run must be aligned.
    CCCL_INLINE void store(const State& state, i64 first) {
      char* to = lowest(state, first);
      if constexpr (bytes % 4) {
#pragma unroll
        for (int i = 0; i < bytes; ++i) to[i] = reinterpret_cast<char*>(words)[i];
      } else {
#pragma unroll
        for (int i = 0; i < bytes / width; ++i) reinterpret_cast<Vector*>(to)[i] = reinterpret_cast<Vector*>(words)[i];
      }
    }
  };
};

// The same item of each of a port's leaves.
template <class... Leaves>
struct Cursors : Leaves::Cursor... {
  i64 index;

  CCCL_INLINE Cursors(const State& state, i64 index) : Leaves::Cursor{Leaves::address(state, index)}..., index(index) {}

  // For a constant, which goes into the instruction that loads or stores.
  CCCL_INLINE Cursors after(int items) const {
    Cursors later = *this;
    ((static_cast<Leaves::Cursor&>(later).at += items * Leaves::step), ...), later.index += items;
    return later;
  }

  CCCL_INLINE Cursors after(int rows, int stride) const {
    Cursors later = *this;
    (static_cast<Leaves::Cursor&>(later).advance(rows, stride), ...), later.index += i64(rows) * stride;
    return later;
  }

  CCCL_INLINE void set_item(Thread& thread, Value value) const {
    void* leaves[] = {Leaves::Cursor::at..., nullptr};
    thread.note(cccl_store(&thread.state, index, &value, leaves));
  }
};

// The same run of each of a port's leaves.
template <int Count, class... Leaves>
struct Runs : Leaves::template Run<Count>... {
  static CCCL_INLINE bool aligned(const State& state) { return (Leaves::template Run<Count>::aligned(state) && ...); }

  template <bool Aligned>
  CCCL_INLINE void load(const State& state, i64 first) {
    (Leaves::template Run<Count>::template load<Aligned>(state, Leaves::template Run<Count>::lowest(state, first)),
     ...);
  }

  // A run of one item.
  template <bool Aligned>
  CCCL_INLINE void load(const State& state, const Cursors<Leaves...>& from) {
    (Leaves::template Run<1>::template load<Aligned>(state, static_cast<const Leaves::Cursor&>(from).at), ...);
  }

  CCCL_INLINE void shift(const State& state) { (Leaves::template Run<Count>::shift(state), ...); }

  CCCL_INLINE void load_some(const State& state, i64 first, int count) {
    (Leaves::template Run<Count>::load_some(state, first, count), ...);
  }

  // The k-th item of the run that was loaded from `first`.
  CCCL_INLINE Value item(Thread& thread, i64 first, int k) {
    const void* leaves[] = {Leaves::template Run<Count>::item(k)..., nullptr};
    Value value{};
    thread.note(cccl_load(&thread.state, first + k, leaves, &value));
    return value;
  }

  // The only item, for a kernel that knows its row and column.
  CCCL_INLINE Value cell(Thread& thread, i64 index, i64 row, i64 column) {
    if constexpr (mode & CCCL_WIDE) {
      const void* leaves[] = {Leaves::template Run<Count>::item(0)..., nullptr};
      Value value{};
      thread.note(cccl_load_cell(&thread.state, index, row, column, leaves, &value));
      return value;
    } else {
      return item(thread, index, 0);
    }
  }

  CCCL_INLINE bool flag(Thread& thread, int part, i64 first, int k) {
    const void* leaves[] = {Leaves::template Run<Count>::item(k)..., nullptr};
    const void* before[] = {
        (k ? Leaves::template Run<Count>::item(k - 1) : Leaves::address(thread.state, first - 1))..., nullptr};
    i64 is_set = 0;
    __builtin_assume(first >= 0 && first < 1LL << 62);  // so that only k = 0 need be tested for being the first item
    thread.note(cccl_flag(&thread.state, part, first + k, leaves, before, &is_set));
    return is_set;
  }

  CCCL_INLINE int label(Thread& thread, i64 first, int k) {
    const void* leaves[] = {Leaves::template Run<Count>::item(k)..., nullptr};
    i64 slot = -1;
    thread.note(cccl_label(&thread.state, first + k, leaves, &slot));
    return slot;
  }

  CCCL_INLINE void pick(Thread& thread, i64 first, int k, void* kept) {
    const void* leaves[] = {Leaves::template Run<Count>::item(k)..., nullptr};
    thread.note(cccl_pick(&thread.state, first + k, leaves, kept));
  }

  CCCL_INLINE void set_item(Thread& thread, i64 first, int k, Value value) {
    void* leaves[] = {Leaves::template Run<Count>::item(k)..., nullptr};
    thread.note(cccl_store(&thread.state, first + k, &value, leaves));
  }

  CCCL_INLINE void store(const State& state, i64 first) { (Leaves::template Run<Count>::store(state, first), ...); }

  template <int Begin = 0, int End = Count>
  CCCL_INLINE Value fold(Thread& thread, i64 first) {
    if constexpr (mode & CCCL_ROUNDS && End - Begin > 4) {
      const Value left = fold<Begin, (Begin + End) / 2>(thread, first);
      return thread.combine(left, fold<(Begin + End) / 2, End>(thread, first));
    } else {
      Value total = item(thread, first, Begin);
#pragma unroll
      for (int k = Begin + 1; k < End; ++k) total = thread.combine(total, item(thread, first, k));
      return total;
    }
  }
};

template <class... Leaves>
struct Port {
  template <int Count>
  using Run = Runs<Count, Leaves...>;
  using Cursor = Cursors<Leaves...>;

  // Asks for items to be brought into L2, so that memory stays busy while their future reader is waiting for others.
  static CCCL_INLINE void prefetch(const State& state, i64 first, int most, i64 end) {
    if (first < end) (Leaves::prefetch(state, first, min(end - first, i64(most))), ...);
  }

  template <class T, int Which>
  static CCCL_INLINE T* base(const State& state) {
    char* const addresses[] = {Leaves::address(state, 0)..., nullptr, nullptr};
    return reinterpret_cast<T*>(addresses[Which]);
  }

  // One item, straight from memory.
  static CCCL_INLINE Value item(Thread& thread, i64 index) {
    const void* leaves[] = {Leaves::address(thread.state, index)..., nullptr};
    Value value{};
    thread.note(cccl_load(&thread.state, index, leaves, &value));
    return value;
  }

  static CCCL_INLINE void set_item(Thread& thread, i64 index, Value value) {
    void* leaves[] = {Leaves::address(thread.state, index)..., nullptr};
    thread.note(cccl_store(&thread.state, index, &value, leaves));
  }
};

using Input = Port<CCCL_INPUT_LEAVES>;
using Output = Port<CCCL_OUTPUT_LEAVES>;

// Starts loads of single items, none of which waits for another. `for_each(load)` calls `load(run, cursor)` for each.
template <class ForEach>
CCCL_INLINE void load_items(const State& state, ForEach for_each) {
  if (Input::Run<1>::aligned(state))
    return for_each([&](auto& run, auto from) { run.template load<true>(state, from); });
  for_each([&](auto& run, auto from) { run.template load<false>(state, from); });
  for_each([&](auto& run, auto) { run.shift(state); });
}

// Starts all of a thread's loads before any is used. Row r holds the run at `first + r * stride` if `r < count`.
template <int Count, int Rows, class... Leaves>
CCCL_INLINE void load_rows(const State& state, Runs<Count, Leaves...> (&loaded)[Rows], i64 first, i64 stride,
                           int count) {
  if (count >= Rows && loaded->aligned(state)) {
#pragma unroll
    for (int r = 0; r < Rows; ++r) loaded[r].template load<true>(state, first + r * stride);
  } else {
#pragma unroll
    for (int r = 0; r < Rows; ++r) loaded[r] = {};  // or the compiler would keep their undefined contents alive
#pragma unroll
    for (int r = 0; r < Rows; ++r)
      if (r < count) loaded[r].template load<false>(state, first + r * stride);
#pragma unroll
    for (int r = 0; r < Rows; ++r) loaded[r].shift(state);
  }
}

// The same, for as much of the rows as lies in the `remaining` items from `first`.
template <int Count, int Rows, class... Leaves>
CCCL_INLINE void load_remaining(const State& state, Runs<Count, Leaves...> (&loaded)[Rows], i64 first, int stride,
                                int remaining) {
  const int whole = max(remaining - Count + stride, 0) / stride, rest = remaining - whole * stride;
  load_rows(state, loaded, first, stride, whole);
  if (Count > 1 && whole < Rows && rest > 0) {
    Runs<Count, Leaves...> cut{};
    cut.load_some(state, first + whole * stride, rest);
#pragma unroll
    for (int r = 0; r < Rows; ++r)
      if (r == whole) loaded[r] = cut;
  }
}

}  // namespace cccl
