// The part of the CUDA driver that we use.
#pragma once

#include "shared_library.h"

namespace cccl {

struct LaunchAttribute {  // CUlaunchAttribute
  int id;
  alignas(8) int value[16];
};

struct LaunchConfig {  // CUlaunchConfig
  unsigned grid[3], block[3], shared_bytes;
  void* stream;
  LaunchAttribute* attributes;
  unsigned num_attributes;
};

struct Driver : SharedLibrary {
  Driver() : SharedLibrary({"libcuda.so.1"}) {}
  CCCL_IMPORT(cuInit, unsigned);
  CCCL_IMPORT(cuGetErrorName, int, const char**);
  CCCL_IMPORT(cuGetErrorString, int, const char**);
  CCCL_IMPORT(cuDeviceGetAttribute, int*, int, int);
  CCCL_IMPORT(cuDevicePrimaryCtxRetain, void**, int);
  CCCL_IMPORT(cuCtxGetCurrent, void**);
  CCCL_IMPORT(cuCtxSetCurrent, void*);
  CCCL_IMPORT(cuCtxGetDevice, int*);
  CCCL_IMPORT(cuCtxGetId, void*, unsigned long long*);
  CCCL_IMPORT(cuCtxSynchronize, void);
  CCCL_IMPORT(cuModuleLoadData, void**, const void*);
  CCCL_IMPORT(cuModuleUnload, void*);
  CCCL_IMPORT(cuModuleGetFunction, void**, void*, const char*);
  CCCL_IMPORT(cuFuncGetAttribute, int*, int, void*);
  CCCL_IMPORT(cuFuncSetAttribute, void*, int, int);
  CCCL_IMPORT(cuOccupancyMaxActiveBlocksPerMultiprocessor, int*, void*, int, size_t);
  CCCL_IMPORT(cuLaunchKernelEx, const LaunchConfig*, void*, const void**, void**);
  CCCL_IMPORT(cuMemsetD32Async, void*, unsigned, size_t, void*);
  CCCL_IMPORT(cuMemAlloc_v2, void**, size_t);
  CCCL_IMPORT(cuMemFree_v2, void*);
  CCCL_IMPORT(cuMemAllocAsync, void**, size_t, void*);
  CCCL_IMPORT(cuMemFreeAsync, void*, void*);
  CCCL_IMPORT(cuMemcpyHtoDAsync_v2, void*, const void*, size_t, void*);
  CCCL_IMPORT(cuMemcpyDtoHAsync_v2, void*, const void*, size_t, void*);
  CCCL_IMPORT(cuMemHostRegister_v2, void*, size_t, unsigned);
  CCCL_IMPORT(cuMemHostGetDevicePointer_v2, void**, void*, unsigned);
  CCCL_IMPORT(cuPointerGetAttribute, void*, int, const void*);
  CCCL_IMPORT(cuEventCreate, void**, unsigned);
  CCCL_IMPORT(cuEventRecord, void*, void*);
  CCCL_IMPORT(cuEventDestroy_v2, void*);
  CCCL_IMPORT(cuStreamWaitEvent, void*, void*, unsigned);
  CCCL_IMPORT(cuStreamSynchronize, void*);
  CCCL_IMPORT(cuStreamIsCapturing, void*, int*);
  CCCL_IMPORT(cuThreadExchangeStreamCaptureMode, int*);
};

constexpr int max_devices = 64;

const Driver& driver();
void check_driver(int result, const char* call);
int multiprocessors(int device);
int shared_bytes_a_block(int device);
bool is_captured(void* stream);

#define CCCL_DRIVER(name, ...) cccl::check_driver(cccl::driver().name(__VA_ARGS__), #name)

// Makes a device's primary context current, and puts the caller's back afterwards.
class OnDevice {
 public:
  // Work is refused beside a context of the caller's own, whose streams would not wait for it. Tidying up is not.
  enum Purpose { work, tidying };
  explicit OnDevice(int64_t device, Purpose purpose = work);
  ~OnDevice();

 private:
  void *previous, *context;
};

// Lets one-time set-up happen while a stream is being captured into a graph.
class OutsideCapture {
 public:
  OutsideCapture() { CCCL_DRIVER(cuThreadExchangeStreamCaptureMode, &mode); }
  ~OutsideCapture() { driver().cuThreadExchangeStreamCaptureMode(&mode); }

 private:
  int mode = 2;  // CU_STREAM_CAPTURE_MODE_RELAXED
};

}  // namespace cccl
