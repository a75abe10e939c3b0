/* libcccl.c.parallel: compiles a kernel with NVRTC, links the caller's operators into it, and launches it.
 *
 * A kernel knows sizes, not meanings: _include/cccl_parallel/operators.cuh declares the device functions that give
 * them. Every function here is thread-safe, reports failure through its status, and never prints, throws or exits.
 */
#ifndef CCCL_C_PARALLEL_H
#define CCCL_C_PARALLEL_H

#include <cccl_parallel/modes.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define CCCL_API extern "C" __attribute__((visibility("default")))
#else
#define CCCL_API
#endif

typedef enum {
  CCCL_OK,
  CCCL_INVALID_ARGUMENT,
  CCCL_MISSING_LIBRARY,
  CCCL_COMPILE_FAILED,
  CCCL_DRIVER_FAILED,
  CCCL_INTERRUPTED
} cccl_status;

/* Why this thread's last failed call failed. */
CCCL_API const char* cccl_last_error(void);

typedef struct {
  const char* data;
  size_t size;
} cccl_bytes;

/* ---- Describing a program ---- */

typedef enum {
  CCCL_LOAD_DEFAULT,
  CCCL_LOAD_STREAM,
  CCCL_LOAD_GLOBAL,
  CCCL_LOAD_READONLY,
  CCCL_LOAD_VOLATILE
} cccl_hint;

/* One array of a port. If it is contiguous, the kernel moves it itself, up to 16 bytes at a time. */
typedef struct {
  int32_t address_at; /* where in the state the address of item 0 lies; -1 if the operators address it */
  int32_t step;       /* the size of an item; negative if the array runs backwards */
  int32_t align;      /* a power of two that divides every item's address */
  int32_t hint;       /* a cccl_hint */
} cccl_leaf;

/* One input or output of an algorithm. Its arrays' sizes set the tiling, and so the scratch, at any strides. */
typedef struct {
  const cccl_leaf* leaves;
  size_t num_leaves;
} cccl_port;

typedef struct {
  int32_t arch;        /* 90 for sm_90 */
  int32_t state_bytes; /* a multiple of 8 */
  int32_t wide_words;  /* a value is this many 64-bit words... */
  int32_t words;       /* ...followed by this many 32-bit words */
  int32_t kept_words;  /* the size of what a selection keeps, or a sort carries along, in 32-bit words */
  int32_t key_bytes;   /* the size of the ranks that a sort orders by */
  int32_t commutative;
  int32_t mode; /* cccl_mode bits */
  int32_t fastmath;
  int32_t line_info;
  cccl_port input;
  cccl_port output;
  const char* const* include_flags; /* "-I...", ended by a null pointer */
  cccl_bytes operators;             /* LTO-IR that defines the functions of operators.cuh */
  cccl_bytes warp_ir;               /* optional: what cccl_compile made of cccl_parallel/warp_cub.cuh */
  cccl_bytes cubin;                 /* optional: an earlier build of the same description; nothing is compiled */
  const cccl_bytes* callees;        /* optional: more LTO-IR, which defines functions that the operators call */
  size_t num_callees;
} cccl_build;

typedef struct cccl_program cccl_program;

/* One call. The program's state_bytes of state follow this struct directly in memory. */
typedef struct {
  cccl_program* program;
  int64_t device;
  int64_t num_items;
  int64_t num_groups;
  int64_t inner;    /* along an axis: how many items lie between neighbours in a group; else 0 */
  int64_t outer;    /* where offsets cut the middle axis of (outer, length, inner); 0 counts as 1 */
  size_t* size_out; /* if not null, receives the scratch size: at least 1, and enough for any smaller call */
  size_t temp_storage_bytes;
  void* stream;    /* a CUstream of the device's primary context */
  uint64_t* fault; /* optional, from cccl_allocate_faults: set to fault_tag << 32 | status if an operator fails */
  uint64_t fault_tag;
  void* temp_storage; /* any alignment and contents; null launches nothing */
} cccl_call;

/* ---- Algorithms: build once, call any number of times on any device of that architecture, clean up ---- */

/* A build with a null `program` needs no operators. It compiles the kernel, so that the real build only has to link. */
#define CCCL_ALGORITHM(name)                                                                  \
  CCCL_API cccl_status cccl_device_##name##_build(cccl_program** program, const cccl_build*); \
  CCCL_API cccl_status cccl_device_##name(const cccl_call*);                                  \
  CCCL_API cccl_status cccl_device_##name##_cleanup(cccl_program*);

CCCL_ALGORITHM(transform)
CCCL_ALGORITHM(reduce)
CCCL_ALGORITHM(segmented_reduce) /* num_groups segments, between num_groups + 1 offsets */
CCCL_ALGORITHM(range_reduce)     /* num_groups ranges of rows, cccl_offset to cccl_end; disjoint if CCCL_BY_OFFSETS */
CCCL_ALGORITHM(column_reduce)    /* the middle axis of (num_groups / inner, num_items / num_groups, inner) */
CCCL_ALGORITHM(scan)
CCCL_ALGORITHM(column_scan) /* num_groups columns; with CCCL_BY_OFFSETS, num_groups segments of rows */
CCCL_ALGORITHM(select)      /* into num_groups parts; with CCCL_BY_FLAGS, also reduces from each kept item on */
CCCL_ALGORITHM(sort)        /* num_groups rows by radix, one after another */
CCCL_ALGORITHM(merge_sort)  /* cccl_count(segment, rank) marks each rank below `inner` that a segment lacks */
CCCL_ALGORITHM(top_k)       /* the first `inner` of each of num_groups rows */
CCCL_ALGORITHM(histogram)   /* into num_groups bins */
CCCL_ALGORITHM(table)       /* each of num_groups segments into `inner` slots, in order */
CCCL_ALGORITHM(tally)       /* integers into num_groups labels of `inner` columns, in any order */
CCCL_ALGORITHM(window)      /* each item with num_groups before it, in spans of `inner`; `outer` lines interleave */
CCCL_ALGORITHM(nth)         /* `inner` items of each of num_groups ranges, by their places in its order */

/* The kernel's source and its machine code, valid until the program's cleanup. */
CCCL_API cccl_status cccl_program_code(const cccl_program*, cccl_bytes* source, cccl_bytes* cubin);

/* ---- Compilers ---- */

/* Chooses the files of NVRTC and nvJitLink. Without this call they are looked up by name at first use. */
CCCL_API cccl_status cccl_load_compilers(const char* nvrtc_path, const char* nvjitlink_path);

/* Compiles CUDA C++ to LTO-IR for any architecture. `flags` ends with a null pointer; `ir` lives until exit. */
CCCL_API cccl_status cccl_compile(const char* source, const char* const* flags, cccl_bytes* ir);

/* ---- Loops on the CPU ---- */

/* Does the tasks [first, last) of a stage, and returns 0 or a fault. It must take no lock and own no memory. */
typedef int (*cccl_loop)(const void* call, int64_t stage, int64_t first, int64_t last);

typedef struct {
  int64_t tasks;
  int64_t threads; /* that it has work for */
} cccl_stage;

/* For a caller that holds a lock, such as Python's, and may be interrupted. It `leave`s the lock for the call, and
 * `enter`s it fifty times a second to ask. One thread at a time may have a watch: it takes over SIGURG for the call. */
typedef struct {
  void* (*leave)(void);
  void (*enter)(void*);
  int (*is_interrupted)(void);
} cccl_watch;

/* Runs the stages in order, on the cores that the calling thread may use, up to the first fault. `watch` is optional.
 */
CCCL_API cccl_status cccl_host_run(cccl_loop loop, const void* call, const cccl_stage* stages, int64_t num_stages,
                                   int64_t most_threads, const cccl_watch* watch, int* fault);

/* ---- Devices and streams ---- */

/* Work goes to a device's primary context, and the thread's current one is put back afterwards. A call fails if the
 * current one is not a primary context, or if the device has been reset since this library first used it. */

/* The device of this thread's current context, else 0. */
CCCL_API cccl_status cccl_current_device(int* device);
CCCL_API cccl_status cccl_device_arch(int device, int* arch);
CCCL_API cccl_status cccl_pointer_device(const void* pointer, int* device);
CCCL_API cccl_status cccl_synchronize(int device);

/* Waits on the host for the stream, unless it is being captured into a graph. */
CCCL_API cccl_status cccl_stream_synchronize(int device, void* stream);

/* Whether the stream is being captured into a graph. */
CCCL_API cccl_status cccl_stream_is_captured(int device, void* stream, int* is_captured);

/* Makes later work on `stream` wait for the work now on `other`. */
CCCL_API cccl_status cccl_stream_wait(int device, void* stream, void* other);

/* Memory in the order of a stream, for arrays that no other library can allocate. */
CCCL_API cccl_status cccl_allocate(int device, void* stream, size_t bytes, void** memory);
CCCL_API cccl_status cccl_free(int device, void* stream, void* memory);

/* Memory that any stream may use. Freeing it waits for them all, and is safe during a capture. */
CCCL_API cccl_status cccl_allocate_shared(int device, size_t bytes, void** memory);
CCCL_API cccl_status cccl_free_shared(int device, void* memory);

/* These return when the copy is complete. */
CCCL_API cccl_status cccl_copy_to_device(int device, void* stream, void* to, const void* from, size_t bytes);
CCCL_API cccl_status cccl_copy_to_host(int device, void* stream, void* to, const void* from, size_t bytes);

/* Zeroed host words that every device can write. They live until exit, since a CUDA graph may hold them. */
CCCL_API cccl_status cccl_allocate_faults(int device, size_t count, uint64_t** faults);

#endif
