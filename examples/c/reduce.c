/* Adds 42 and the first million squares on the GPU, with a two-phase reduction. It needs no CUDA headers.
 *
 * usage: reduce [libnvrtc.so libnvJitLink.so [-Ifolder...]]
 * Without a GPU it only builds the kernel, and exits with 77.
 */
#include <cccl/c/parallel.h>
#include <stdio.h>
#include <stdlib.h>

/* What the operators need at run time. Only they give it a meaning, so they declare it too. */
typedef struct {
  long long* result;
  long long init;
} State;

static const char operators[] =
    "#include <cccl_parallel/operators.cuh>\n"
    "struct State { long long* result; long long init; };\n"
    "__device__ int cccl_load(const void*, long long index, const void* const*, void* value) {\n"
    "  *(long long*)value = index * index;\n"
    "  return 0;\n"
    "}\n"
    "__device__ int cccl_combine(const void*, const void* left, const void* right, void* value) {\n"
    "  *(long long*)value = *(const long long*)left + *(const long long*)right;\n"
    "  return 0;\n"
    "}\n"
    "__device__ int cccl_finish(const void* state, long long, long long has_items, const void* value) {\n"
    "  const State& own = *(const State*)state;\n"
    "  *own.result = own.init + (has_items ? *(const long long*)value : 0);\n"
    "  return 0;\n"
    "}\n";

static void check(cccl_status status) {
  if (status == CCCL_OK) return;
  fprintf(stderr, "%s\n", cccl_last_error());
  exit(EXIT_FAILURE);
}

int main(int argc, char** argv) {
  const int device = 0;
  const long long n = 1000000;
  const char* const installed[] = {"-I" KERNEL_HEADERS, "-I" CUB_HEADERS, NULL};
  if (argc > 2) check(cccl_load_compilers(argv[1], argv[2]));

  /* Build once. A value is one 64-bit word. */
  cccl_build build = {.state_bytes = sizeof(State), .wide_words = 1, .commutative = 1};
  const int has_gpu = cccl_device_arch(device, &build.arch) == CCCL_OK;
  if (!has_gpu) build.arch = 80;
  build.include_flags = argc > 3 ? (const char* const*)argv + 3 : installed;
  check(cccl_compile(operators, build.include_flags, &build.operators));
  cccl_program* program;
  check(cccl_device_reduce_build(&program, &build));
  if (!has_gpu) {
    printf("built for sm_%d, but there is no GPU to run on\n", build.arch);
    check(cccl_device_reduce_cleanup(program));
    return 77;
  }

  /* Phase 1: without scratch, a call only says how much it needs. The state follows the call in memory. */
  size_t bytes;
  struct {
    cccl_call call;
    State state;
  } run = {{.program = program, .device = device, .num_items = n, .num_groups = 1, .size_out = &bytes}, {.init = 42}};
  check(cccl_device_reduce(&run.call));

  /* Phase 2: with scratch, it launches and returns at once. */
  void* result;
  check(cccl_allocate(device, NULL, sizeof(long long), &result));
  check(cccl_allocate(device, NULL, bytes, &run.call.temp_storage));
  run.call.temp_storage_bytes = bytes;
  run.state.result = result;
  check(cccl_device_reduce(&run.call));

  long long total;
  check(cccl_copy_to_host(device, NULL, &total, result, sizeof total));
  printf("%lld\n", total);
  check(cccl_free(device, NULL, run.call.temp_storage));
  check(cccl_free(device, NULL, result));
  check(cccl_device_reduce_cleanup(program));
  return total == 42 + (n - 1) * n * (2 * n - 1) / 6 ? EXIT_SUCCESS : EXIT_FAILURE;
}
