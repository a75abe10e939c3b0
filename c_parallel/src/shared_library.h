// NVIDIA's libraries are opened at run time, so this one builds and loads without them.
#pragma once

#include <dlfcn.h>

#include <vector>

#include "status.h"

namespace cccl {

struct SharedLibrary {
  explicit SharedLibrary(const std::vector<std::string>& candidates) {
    for (const auto& candidate : candidates) {
      path = candidate;
      if ((handle = dlopen(path.c_str(), RTLD_NOW))) return;
    }
    throw Error(CCCL_MISSING_LIBRARY, dlerror());
  }

  void* symbol(const char* name) const {
    if (void* address = dlsym(handle, name)) return address;
    throw Error(CCCL_MISSING_LIBRARY, path + " is too old: it lacks " + name);
  }

  void* handle = nullptr;
  std::string path;
};

// Declares a member of a SharedLibrary. All of these functions return a status, and their handles are opaque.
#define CCCL_IMPORT(name, ...) int (*name)(__VA_ARGS__) = reinterpret_cast<int (*)(__VA_ARGS__)>(symbol(#name))

}  // namespace cccl
