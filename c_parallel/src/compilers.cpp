#include "compilers.h"

#include <map>
#include <memory>
#include <mutex>

#include "shared_library.h"

namespace cccl {
namespace {

struct Nvrtc : SharedLibrary {
  using SharedLibrary::SharedLibrary;
  CCCL_IMPORT(nvrtcVersion, int*, int*);
  CCCL_IMPORT(nvrtcCreateProgram, void**, const char*, const char*, int, const char* const*, const char* const*);
  CCCL_IMPORT(nvrtcCompileProgram, void*, int, const char* const*);
  CCCL_IMPORT(nvrtcGetProgramLogSize, void*, size_t*);
  CCCL_IMPORT(nvrtcGetProgramLog, void*, char*);
  CCCL_IMPORT(nvrtcGetLTOIRSize, void*, size_t*);
  CCCL_IMPORT(nvrtcGetLTOIR, void*, char*);
  CCCL_IMPORT(nvrtcDestroyProgram, void**);
};

struct JitLink : SharedLibrary {
  using SharedLibrary::SharedLibrary;
  CCCL_IMPORT(nvJitLinkVersion, int*, int*);
  CCCL_IMPORT(nvJitLinkCreate, void**, uint32_t, const char* const*);
  CCCL_IMPORT(nvJitLinkAddData, void*, int, const void*, size_t, const char*);
  CCCL_IMPORT(nvJitLinkComplete, void*);
  CCCL_IMPORT(nvJitLinkGetErrorLogSize, void*, size_t*);
  CCCL_IMPORT(nvJitLinkGetErrorLog, void*, char*);
  CCCL_IMPORT(nvJitLinkGetLinkedCubinSize, void*, size_t*);
  CCCL_IMPORT(nvJitLinkGetLinkedCubin, void*, char*);
  CCCL_IMPORT(nvJitLinkDestroy, void**);
};

struct Compilers {
  Compilers(const Flags& nvrtc_paths, const Flags& linker_paths) : nvrtc(nvrtc_paths), linker(linker_paths) {
    int compiles[2], links[2];
    nvrtc.nvrtcVersion(compiles, compiles + 1);
    linker.nvJitLinkVersion(links, links + 1);
    auto text = [](int* version) { return std::to_string(version[0]) + "." + std::to_string(version[1]); };
    versions =
        "NVRTC " + text(compiles) + " (" + nvrtc.path + ") and nvJitLink " + text(links) + " (" + linker.path + ")";
    if (compiles[0] != links[0] || compiles[1] > links[1])
      throw Error(CCCL_MISSING_LIBRARY,
                  versions + " do not work together: nvJitLink must be of the same major version and no older");
    // NVRTC asks for this file by name, which fails if their folder is not on the search path.
    auto folder = nvrtc.path.substr(0, nvrtc.path.rfind('/') + 1);
    dlopen((folder + "libnvrtc-builtins.so." + text(compiles)).c_str(), RTLD_NOW);
  }

  Nvrtc nvrtc;
  JitLink linker;
  std::string versions;
};

// The first successful call chooses the files.
const Compilers& compilers(const Flags& nvrtc_paths = {"libnvrtc.so.13", "libnvrtc.so.12"},
                           const Flags& linker_paths = {"libnvJitLink.so.13", "libnvJitLink.so.12"}) {
  static const Compilers loaded(nvrtc_paths, linker_paths);
  return loaded;
}

std::vector<const char*> pointers(const Flags& flags) {
  std::vector<const char*> result;
  for (const auto& flag : flags) result.push_back(flag.c_str());
  return result;
}

std::string fetch(void* handle, int (*get_size)(void*, size_t*), int (*get)(void*, char*)) {
  size_t size = 0;
  get_size(handle, &size);
  std::string bytes(size, '\0');
  if (size) get(handle, bytes.data());
  return bytes;
}

std::string run_nvrtc(const std::string& source, const Flags& flags) {
  const Nvrtc& nvrtc = compilers().nvrtc;
  void* program;
  if (nvrtc.nvrtcCreateProgram(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr))
    throw Error(CCCL_COMPILE_FAILED, "NVRTC could not start");
  std::unique_ptr<void*, int (*)(void**)> owner(&program, nvrtc.nvrtcDestroyProgram);
  if (nvrtc.nvrtcCompileProgram(program, flags.size(), pointers(flags).data()))
    throw Error(CCCL_COMPILE_FAILED, fetch(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog));
  return fetch(program, nvrtc.nvrtcGetLTOIRSize, nvrtc.nvrtcGetLTOIR);
}

}  // namespace

Flags to_flags(const char* const* null_terminated) {
  Flags flags;
  while (null_terminated && *null_terminated) flags.emplace_back(*null_terminated++);
  return flags;
}

std::string_view compile(const std::string& source, int arch, Flags flags) {
  static std::mutex mutex;
  static auto& known = *new std::map<std::pair<std::string, Flags>, std::string>;  // outlives other threads at exit
  flags.insert(flags.end(),
               {"-std=c++20", "-w", "-default-device", "-dlto", "-rdc=true", "-arch=compute_" + std::to_string(arch)});
  // Kernels move values as words. The toolkit's headers for narrow floats would fail if it were newer than NVRTC.
  flags.push_back("-DCCCL_DISABLE_FP16_SUPPORT");
  std::unique_lock lock(mutex);
  if (auto found = known.find({source, flags}); found != known.end()) return found->second;
  lock.unlock();
  std::string ir = run_nvrtc(source, flags);
  lock.lock();
  return known.try_emplace({source, flags}, std::move(ir)).first->second;
}

std::string link(const std::vector<std::string_view>& parts, int arch, Flags flags) {
  constexpr int ltoir = 3;  // NVJITLINK_INPUT_LTOIR
  const JitLink& linker = compilers().linker;
  const std::string target = "sm_" + std::to_string(arch);
  flags.insert(flags.end(), {"-lto", "-arch=" + target});
  void* job = nullptr;
  int failed = linker.nvJitLinkCreate(&job, flags.size(), pointers(flags).data());
  std::unique_ptr<void*, int (*)(void**)> owner(job ? &job : nullptr, linker.nvJitLinkDestroy);
  for (auto part : parts) failed = failed || linker.nvJitLinkAddData(job, ltoir, part.data(), part.size(), "part");
  if (failed || linker.nvJitLinkComplete(job))
    throw Error(CCCL_COMPILE_FAILED,
                "linking for " + target + " failed with " + compilers().versions + ": " +
                    (job ? fetch(job, linker.nvJitLinkGetErrorLogSize, linker.nvJitLinkGetErrorLog) : ""));
  return fetch(job, linker.nvJitLinkGetLinkedCubinSize, linker.nvJitLinkGetLinkedCubin);
}

}  // namespace cccl

using namespace cccl;

cccl_status cccl_load_compilers(const char* nvrtc_path, const char* nvjitlink_path) {
  return guarded([&] {
    require(nvrtc_path && nvjitlink_path, "a compiler's path is null");
    compilers({nvrtc_path}, {nvjitlink_path});
  });
}

cccl_status cccl_compile(const char* source, const char* const* flags, cccl_bytes* ir) {
  return guarded([&] {
    require(source && ir, "the source or the result is null");
    auto result = compile(source, any_arch, to_flags(flags));
    *ir = {result.data(), result.size()};
  });
}
