// NVRTC turns source into LTO-IR, and nvJitLink turns LTO-IR into machine code.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace cccl {

using Flags = std::vector<std::string>;

Flags to_flags(const char* const* null_terminated);

// Remembers its results, so that a further operator for a kernel only pays for the link.
std::string_view compile(const std::string& source, int arch, Flags flags);

std::string link(const std::vector<std::string_view>& parts, int arch, Flags flags);

// IR for the oldest architecture that CUDA 13 supports links for all later ones.
constexpr int any_arch = 75;

}  // namespace cccl
