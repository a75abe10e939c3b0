#include "driver.h"

#include <atomic>
#include <cstring>
#include <memory>

namespace cccl {
namespace {

// Values from cuda.h.
constexpr int multiprocessor_count = 16, capability_major = 75, capability_minor = 76, most_shared_bytes = 97;
constexpr int pointer_device_ordinal = 9;
constexpr unsigned event_without_timing = 2, portable_and_mapped = 3;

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

OnDevice::OnDevice(int64_t device) {
  static std::atomic<void*> primary[max_devices];
  require(device >= 0 && device < max_devices, "the device number is out of range");
  void* context = primary[device];
  if (!context) {
    CCCL_DRIVER(cuDevicePrimaryCtxRetain, &context, device);
    primary[device] = context;
  }
  void* current;
  CCCL_DRIVER(cuCtxGetCurrent, &current);
  if (current == context) return;
  CCCL_DRIVER(cuCtxSetCurrent, context);
  previous = current;
}

OnDevice::~OnDevice() {
  if (previous) driver().cuCtxSetCurrent(previous);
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
    OnDevice scope(device);
    check_driver(driver().cuCtxSynchronize(), "cuCtxSynchronize");
  });
}

cccl_status cccl_stream_synchronize(int device, void* stream) {
  return guarded([&] {
    OnDevice scope(device);
    int capturing;
    CCCL_DRIVER(cuStreamIsCapturing, stream, &capturing);
    if (!capturing) CCCL_DRIVER(cuStreamSynchronize, stream);
  });
}

cccl_status cccl_stream_wait(int device, void* stream, void* other) {
  return guarded([&] {
    OnDevice scope(device);
    // A graph cannot depend on work outside its capture: whoever launches the graph orders the two.
    int capturing, other_capturing;
    CCCL_DRIVER(cuStreamIsCapturing, stream, &capturing);
    CCCL_DRIVER(cuStreamIsCapturing, other, &other_capturing);
    if (capturing != other_capturing) return;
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
    CCCL_DRIVER(cuMemHostAlloc, reinterpret_cast<void**>(faults), count * sizeof(uint64_t), portable_and_mapped);
    std::memset(*faults, 0, count * sizeof(uint64_t));
  });
}
