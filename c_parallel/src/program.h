// The core under every algorithm: build a program, load it on a device, size its scratch, launch it.
#pragma once

#include <cccl_parallel/plans/launch.h>

#include <algorithm>
#include <atomic>

#include "driver.h"

namespace cccl {

// How a kernel divides its work. The header sees these as constants of the same names.
struct Tiling {
  int threads;
  int blocks_per_sm;
  int run;                // neighbouring items that one thread takes
  int rows;               // runs that a thread has in flight
  bool links_cub = true;  // for warp.cuh
};

struct Kernel {
  void *module, *function;
  int64_t resident_blocks;
  int most_shared_bytes;  // that a launch may ask for
  mutable std::atomic<bool> is_in_graph;
};

// Of an array whose middle axis is cut by offsets.
struct Shape {
  int64_t outer, length, inner;
};

inline int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

inline int value_words(const cccl_build& build) { return 2 * build.wide_words + build.words; }

// The bytes that one item of a port takes in memory.
int item_bytes(const cccl_port& port);

// Whether the operators may read arrays that the kernel does not move.
bool gathers(const cccl_port& port);

// The shortest run that fills 16-byte vectors of a port's narrowest leaf, or as near as `most_bytes` allows.
int vector_run(const cccl_port& port, int most_bytes);

// One call of a program. `Algorithm::run` asks it for scratch, then launches.
class Call {
 public:
  explicit Call(const cccl_call& call);

  // Reports the size. False if that was all the caller wanted.
  bool reserve(size_t bytes);

  // A graph replays its nonce, so it must first clear the mailboxes that no reader clears.
  void clear_for_replay(size_t bytes);
  void zero(size_t offset, size_t bytes);

  // `plan` is the kernel's third parameter, if it has one. A launch may be on a shape other than the caller's.
  void launch(int64_t blocks) { launch_kernel(blocks, nullptr, args.num_items, args.inner); }
  template <class Plan>
  void launch(int64_t blocks, const Plan& plan) {
    launch_kernel(blocks, &plan, args.num_items, args.inner);
  }
  template <class Plan>
  void launch(int64_t blocks, const Plan& plan, int64_t num_items, int64_t inner) {
    launch_kernel(blocks, &plan, num_items, inner);
  }

  const cccl_build& build() const;
  Shape shape() const;
  int words() const;
  int input_bytes() const;

  // For a prefetch: far enough to cover the latency of memory, and near enough to stay in L2.
  int items_ahead() const { return (3 << 20) / std::max(input_bytes(), 1); }

  // The bytes of so many values, or mailboxes for a value.
  size_t values(int64_t count) const;
  size_t mailboxes(int64_t count) const;

  const cccl_call& args;
  const Tiling& tiling;
  const OnDevice scope;
  const Kernel& kernel;
  unsigned shared_bytes = 0;  // for the next launches

 private:
  void launch_kernel(int64_t blocks, const void* plan, int64_t num_items, int64_t inner);

  char* scratch = nullptr;
  void* fault = nullptr;  // as the device sees it
  bool is_for_graph = false;
};

cccl_status build_program(cccl_program** program, const cccl_build* build, const char* name,
                          Tiling (*tile)(const cccl_build&));
cccl_status run_program(const cccl_call* call, const char* name, void (*run)(Call&));
cccl_status destroy_program(cccl_program* program);

}  // namespace cccl

// Defines an algorithm's three C functions. Its kernel is `cccl_<name>` in cccl_parallel/kernels/<name>.cuh.
#define CCCL_DEFINE_ALGORITHM(name, tile, run)                                                          \
  cccl_status cccl_device_##name##_build(cccl_program** program, const cccl_build* build) {             \
    return cccl::build_program(program, build, #name, tile);                                            \
  }                                                                                                     \
  cccl_status cccl_device_##name(const cccl_call* call) { return cccl::run_program(call, #name, run); } \
  cccl_status cccl_device_##name##_cleanup(cccl_program* program) { return cccl::destroy_program(program); }
