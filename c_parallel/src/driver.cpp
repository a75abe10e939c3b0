#include "driver.h"

#include <sys/mman.h>

#include <atomic>
#include <memory>
#include <mutex>

namespace cccl {
namespace {

// Values from cuda.h.
constexpr int multiprocessor_count = 16, capability_major = 75, capability_minor = 76, most_shared_bytes = 97;
constexpr int pointer_device_ordinal = 9, context_is_destroyed = 709;
constexpr unsigned event_without_timing = 2, portable_and_mapped = 3, legacy_stream = 1;

void check_with(const Driver& cuda, int result, const char* call) {
  if (result == 0) return;
  const char *name = "unknown error", *text = "";
  cuda.cuGetErrorName(result, &name);
  cuda.cuGetErrorString(result, &text);
  throw Error(CCCL_DRIVER_FAILED,
              std::string(call) + " failed with " + (name ? name : "?") + ": " + (text ? text : ""));
}

int attribute(int which, int device) {
  int value;
  CCCL_DRIVER(cuDeviceGetAttribute, &value, which, device);
  return value;
}

// A reset keeps the handle, but destroys our modules and memory and gives the context another id.
void* primary_context(int64_t device) {
  static std::atomic<void*> contexts[max_devices];
  static std::atomic<unsigned long long> ids[max_devices];
  require(device >= 0 && device < max_devices, "the device number is out of range");
  void* context = contexts[device];
  unsigned long long id;
  if (!context) {
    CCCL_DRIVER(cuDevicePrimaryCtxRetain, &context, device);
    CCCL_DRIVER(cuCtxGetId, context, &id);
    ids[device] = id, contexts[device] = context;
  } else if (const int result = driver().cuCtxGetId(context, &id); result || id != ids[device]) {
    if (result != context_is_destroyed) check_driver(result, "cuCtxGetId");
    throw Error(CCCL_DRIVER_FAILED, "GPU " + std::to_string(device) +
                                        " has been reset, as by numba.cuda.close(), which destroyed our kernels: "
                                        "use it from a new process");
  }
  return context;
}

}  // namespace

const Driver& driver() {
  static const Driver& started = []() -> const Driver& {
    static const Driver cuda;
    check_with(cuda, cuda.cuInit(0), "cuInit");
    return cuda;
  }();
  return started;
}

void check_driver(int result, const char* call) {
  if (result) check_with(driver(), result, call);
}

int multiprocessors(int device) { return attribute(multiprocessor_count, device); }

int shared_bytes_a_block(int device) { return attribute(most_shared_bytes, device); }

bool is_captured(void* stream) {
  // The legacy stream is never captured, and asking is an error while a stream that it would wait for is.
  int status = 0;
  if (reinterpret_cast<uintptr_t>(stream) > legacy_stream) CCCL_DRIVER(cuStreamIsCapturing, stream, &status);
  return status;
}

OnDevice::OnDevice(int64_t device, Purpose purpose) : context(primary_context(device)) {
  CCCL_DRIVER(cuCtxGetCurrent, &previous);
  if (previous == context) return;
  if (int other; previous && purpose == work)
    if (driver().cuCtxGetDevice(&other) || primary_context(other) != previous)
      throw Error(CCCL_DRIVER_FAILED,
                  "this thread's CUDA context is a green one, or one from cuCtxCreate: make the device's primary "
                  "context current for the call");
  CCCL_DRIVER(cuCtxSetCurrent, context);
}

OnDevice::~OnDevice() {
  if (previous != context) driver().cuCtxSetCurrent(previous);
}

}  // namespace cccl

using namespace cccl;

const char* cccl_last_error(void) { return last_error.c_str(); }

cccl_status cccl_current_device(int* device) {
  return guarded([&] {
    if (driver().cuCtxGetDevice(device)) *device = 0;
  });
}

cccl_status cccl_device_arch(int device, int* arch) {
  return guarded([&] { *arch = 10 * attribute(capability_major, device) + attribute(capability_minor, device); });
}

cccl_status cccl_pointer_device(const void* pointer, int* device) {
  return guarded([&] { CCCL_DRIVER(cuPointerGetAttribute, device, pointer_device_ordinal, pointer); });
}

cccl_status cccl_synchronize(int device) {
  return guarded([&] {
    OnDevice scope(device, OnDevice::tidying);
    check_driver(driver().cuCtxSynchronize(), "cuCtxSynchronize");
  });
}

cccl_status cccl_stream_synchronize(int device, void* stream) {
  return guarded([&] {
    OnDevice scope(device);
    if (!is_captured(stream)) CCCL_DRIVER(cuStreamSynchronize, stream);
  });
}

cccl_status cccl_stream_is_captured(int device, void* stream, int* result) {
  return guarded([&] {
    OnDevice scope(device);
    *result = is_captured(stream);
  });
}

cccl_status cccl_stream_wait(int device, void* stream, void* other) {
  return guarded([&] {
    OnDevice scope(device);
    // A graph cannot depend on work outside its capture: whoever launches the graph orders the two.
    if (is_captured(stream) != is_captured(other)) return;
    void* event;
    CCCL_DRIVER(cuEventCreate, &event, event_without_timing);
    std::unique_ptr<void, int (*)(void*)> owner(event, driver().cuEventDestroy_v2);
    CCCL_DRIVER(cuEventRecord, event, other);
    CCCL_DRIVER(cuStreamWaitEvent, stream, event, 0);
  });
}

cccl_status cccl_allocate(int device, void* stream, size_t bytes, void** memory) {
  return guarded([&] {
    OnDevice scope(device);
    CCCL_DRIVER(cuMemAllocAsync, memory, bytes ? bytes : 1, stream);
  });
}

cccl_status cccl_free(int device, void* stream, void* memory) {
  return guarded([&] {
    OnDevice scope(device);
    CCCL_DRIVER(cuMemFreeAsync, memory, stream);
  });
}

cccl_status cccl_allocate_shared(int device, size_t bytes, void** memory) {
  return guarded([&] {
    OnDevice scope(device);
    OutsideCapture relaxed;
    // One byte that is never freed keeps the driver from mapping and unmapping a page for each small array.
    static void* anchors[max_devices];
    static std::once_flag anchored[max_devices];
    std::call_once(anchored[device], [&] { driver().cuMemAlloc_v2(&anchors[device], 1); });
    CCCL_DRIVER(cuMemAlloc_v2, memory, bytes ? bytes : 1);
  });
}

cccl_status cccl_free_shared(int device, void* memory) {
  return guarded([&] {
    OnDevice scope(device, OnDevice::tidying);
    OutsideCapture relaxed;
    CCCL_DRIVER(cuMemFree_v2, memory);
  });
}

cccl_status cccl_copy_to_device(int device, void* stream, void* to, const void* from, size_t bytes) {
  return guarded([&] {
    OnDevice scope(device);
    CCCL_DRIVER(cuMemcpyHtoDAsync_v2, to, from, bytes, stream);
    CCCL_DRIVER(cuStreamSynchronize, stream);
  });
}

cccl_status cccl_copy_to_host(int device, void* stream, void* to, const void* from, size_t bytes) {
  return guarded([&] {
    OnDevice scope(device);
    CCCL_DRIVER(cuMemcpyDtoHAsync_v2, to, from, bytes, stream);
    CCCL_DRIVER(cuStreamSynchronize, stream);
  });
}

cccl_status cccl_allocate_faults(int device, size_t count, uint64_t** faults) {
  return guarded([&] {
    OnDevice scope(device);
    OutsideCapture relaxed;
    // Our own pages, which the host can still read after a reset of the device. Shared, so that a fork copies none.
    const size_t bytes = count * sizeof(uint64_t);
    void* const pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(pages != MAP_FAILED, "there is no memory for faults");
    CCCL_DRIVER(cuMemHostRegister_v2, pages, bytes, portable_and_mapped);
    *faults = static_cast<uint64_t*>(pages);
  });
}
