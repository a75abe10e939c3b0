// Errors travel as exceptions inside the library and become a status at its edge.
#pragma once

#include <cccl/c/parallel.h>

#include <stdexcept>
#include <string>

namespace cccl {

struct Error : std::runtime_error {
  Error(cccl_status status, const std::string& message) : runtime_error(message), status(status) {}
  cccl_status status;
};

inline thread_local std::string last_error;

inline void require(bool condition, const char* message) {
  if (!condition) throw Error(CCCL_INVALID_ARGUMENT, message);
}

template <class Body>
cccl_status guarded(Body body) noexcept {
  try {
    body();
    return CCCL_OK;
  } catch (const std::exception& error) {
    last_error = error.what();
    auto ours = dynamic_cast<const Error*>(&error);
    return ours ? ours->status : CCCL_INVALID_ARGUMENT;
  }
}

}  // namespace cccl
