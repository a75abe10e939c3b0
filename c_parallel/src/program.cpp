#include "program.h"

#include <memory>
#include <mutex>
#include <random>
#include <sstream>

#include "compilers.h"

struct cccl_program {
  std::string name;
  cccl::Tiling tiling;
  int words;
  int input_bytes;
  cccl_build build;  // only its numbers stay valid
  std::string source;
  std::string cubin;
  std::mutex loading;
  std::atomic<const cccl::Kernel*> loaded[cccl::max_devices] = {};
};

namespace cccl {
namespace {

std::string leaves(const cccl_port& port) {
  std::ostringstream text;
  for (size_t i = 0; i < port.num_leaves; ++i) {
    const cccl_leaf& leaf = port.leaves[i];
    if (leaf.address_at < 0) continue;
    text << (text.tellp() ? ", " : "") << "Leaf<" << leaf.address_at << ", " << leaf.step << ", "
         << std::max(leaf.align, 1) << ", " << leaf.hint << ">";
  }
  return text.str();
}

std::string kernel_source(const cccl_build& build, const cccl_program& program) {
  const Tiling& tiling = program.tiling;
  std::ostringstream text;
  text << "namespace cccl {\nconstexpr int state_bytes = " << build.state_bytes << ", wide_words = " << build.wide_words
       << ", narrow_words = " << build.words << ", kept_words = " << build.kept_words
       << ", key_bytes = " << build.key_bytes << ", commutative = " << build.commutative << ", mode = " << build.mode
       << ", gathers = " << gathers(build.input) << ";\nconstexpr int threads = " << tiling.threads
       << ", blocks_per_sm = " << tiling.blocks_per_sm << ", run = " << tiling.run << ", rows = " << tiling.rows
       << ";\n}\n"
       << "#define CCCL_INPUT_LEAVES " << leaves(build.input) << "\n#define CCCL_OUTPUT_LEAVES " << leaves(build.output)
       << "\n#include <cccl_parallel/kernels/" << program.name << ".cuh>\n";
  return text.str();
}

std::string_view compile_kernel(const cccl_build& build, const cccl_program& program) {
  Flags flags = to_flags(build.include_flags);
  if (build.line_info) flags.push_back("-lineinfo");
  return compile(program.source, build.arch, flags);
}

std::string make_cubin(const cccl_build& build, const cccl_program& program) {
  require(build.operators.size > 0, "the build has no operators");
  std::vector<std::string_view> parts{compile_kernel(build, program)};
  const bool links_cub = program.tiling.links_cub;
  if (links_cub && build.warp_ir.size)
    parts.emplace_back(build.warp_ir.data, build.warp_ir.size);
  else if (links_cub && !(build.mode & CCCL_NO_COMBINE))
    parts.push_back(
        compile("#define CCCL_WORDS " + std::to_string(program.words) + "\n#include <cccl_parallel/warp_cub.cuh>",
                any_arch, to_flags(build.include_flags)));
  parts.emplace_back(build.operators.data, build.operators.size);
  for (size_t i = 0; i < build.num_callees; ++i) parts.emplace_back(build.callees[i].data, build.callees[i].size);
  Flags flags;
  if (build.fastmath) flags = {"-ftz=1", "-prec-div=0", "-prec-sqrt=0"};
  if (build.mode & CCCL_UNFUSED) flags.push_back("-fma=0");
  if (build.line_info) flags.push_back("-lineinfo");
  return link(parts, build.arch, flags);
}

const Kernel& load(cccl_program& program, int device) {
  if (const Kernel* kernel = program.loaded[device]) return *kernel;
  std::lock_guard lock(program.loading);
  if (const Kernel* kernel = program.loaded[device]) return *kernel;
  auto kernel = std::make_unique<Kernel>();
  OutsideCapture relaxed;
  int fit;
  CCCL_DRIVER(cuModuleLoadData, &kernel->module, program.cubin.data());
  CCCL_DRIVER(cuModuleGetFunction, &kernel->function, kernel->module, ("cccl_" + program.name).c_str());
  CCCL_DRIVER(cuOccupancyMaxActiveBlocksPerMultiprocessor, &fit, kernel->function, program.tiling.threads, 0);
  constexpr int shared_size = 1, most_dynamic_shared_size = 8;  // CUfunction_attribute
  int fixed_bytes;
  CCCL_DRIVER(cuFuncGetAttribute, &fixed_bytes, shared_size, kernel->function);
  kernel->most_shared_bytes = shared_bytes_a_block(device) - fixed_bytes;
  CCCL_DRIVER(cuFuncSetAttribute, kernel->function, most_dynamic_shared_size, kernel->most_shared_bytes);
  kernel->resident_blocks = std::clamp(fit, 1, program.tiling.blocks_per_sm) * multiprocessors(device);
  return *(program.loaded[device] = kernel.release());
}

// The driver waits for launches that are still running. A graph may hold a module for ever.
void unload(const Kernel& kernel, int device) {
  if (kernel.is_in_graph) return;
  OnDevice scope(device, OnDevice::tidying);
  OutsideCapture relaxed;
  CCCL_DRIVER(cuModuleUnload, kernel.module);
}

// Odd, so never the zero of a cleared mailbox; random, so never what the scratch happened to hold.
uint64_t next_nonce() {
  static std::atomic<uint64_t> counter{uint64_t(std::random_device()()) << 32 | std::random_device()() | 1};
  return counter += 2;
}

}  // namespace

int item_bytes(const cccl_port& port) {
  int bytes = 0;
  for (size_t i = 0; i < port.num_leaves; ++i) bytes += std::abs(port.leaves[i].step);
  return bytes;
}

bool gathers(const cccl_port& port) {
  return !port.num_leaves ||
         std::any_of(port.leaves, port.leaves + port.num_leaves, [](cccl_leaf leaf) { return leaf.address_at < 0; });
}

int vector_run(const cccl_port& port, int most_bytes) {
  int run = port.num_leaves ? 1 : 4;
  for (size_t i = 0; i < port.num_leaves; ++i)
    while (run * port.leaves[i].step % 16) run *= 2;
  while (run > 1 && run * item_bytes(port) > most_bytes) run /= 2;
  return run;
}

Call::Call(const cccl_call& call)
    : args(call), tiling(call.program->tiling), scope(call.device), kernel(load(*call.program, call.device)) {}

size_t Call::mailboxes(int64_t count) const { return 2 * values(count); }

bool Call::reserve(size_t bytes) {
  const size_t padded = bytes ? bytes + 15 : 1;
  if (args.size_out) *args.size_out = padded;
  if (!args.temp_storage) return false;
  require(args.temp_storage_bytes >= padded, "the scratch is too small");
  scratch = reinterpret_cast<char*>((reinterpret_cast<uintptr_t>(args.temp_storage) + 15) & ~uintptr_t(15));
  if (args.fault) CCCL_DRIVER(cuMemHostGetDevicePointer_v2, &fault, args.fault, 0);
  if ((is_for_graph = is_captured(args.stream))) kernel.is_in_graph = true;
  return true;
}

size_t Call::values(int64_t count) const { return count * ceil_div(args.program->words, 2) * 8; }

const cccl_build& Call::build() const { return args.program->build; }

Shape Call::shape() const {
  const int64_t outer = std::max<int64_t>(args.outer, 1), inner = std::max<int64_t>(args.inner, 1);
  const int64_t length = args.num_items / outer / inner;
  require(outer * length * inner == args.num_items, "num_items is not a multiple of outer * inner");
  require(inner < 1LL << 31, "inner is too large");
  return {outer, length, inner};
}

int Call::words() const { return args.program->words; }
int Call::input_bytes() const { return args.program->input_bytes; }

void Call::clear_for_replay(size_t bytes) {
  if (is_for_graph) zero(0, bytes);
}

void Call::zero(size_t offset, size_t bytes) {
  if (bytes) CCCL_DRIVER(cuMemsetD32Async, scratch + offset, 0, bytes / 4, args.stream);
}

void Call::launch_kernel(int64_t blocks, const void* plan, int64_t num_items, int64_t inner) {
  require(blocks < int64_t(1) << 31, "the input is too long for one launch");
  const Launch launch{num_items,
                      args.num_groups,
                      inner,
                      args.num_groups > 1 ? num_items / args.num_groups : num_items,
                      scratch,
                      next_nonce(),
                      static_cast<u64*>(fault),
                      unsigned(args.fault_tag)};
  const void* parameters[] = {&launch, &args + 1, plan};
  // From sm_90 a kernel may be set up while the one before it drains; its first step is to wait for that one.
  LaunchAttribute overlap{6 /* CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION */, {1}};
  const LaunchConfig config{
      {unsigned(blocks), 1, 1}, {unsigned(tiling.threads), 1, 1}, shared_bytes, args.stream, &overlap,
      build().arch >= 90};
  CCCL_DRIVER(cuLaunchKernelEx, &config, kernel.function, parameters, nullptr);
}

cccl_status build_program(cccl_program** result, const cccl_build* build, const char* name,
                          Tiling (*tile)(const cccl_build&)) {
  return guarded([&] {
    require(build, "the build is null");
    require(value_words(*build) > 0, "a value needs at least one word");
    require(build->state_bytes > 0 && build->state_bytes % 8 == 0, "the state's size must be a positive multiple of 8");
    auto program = std::make_unique<cccl_program>();
    program->name = name;
    program->tiling = tile(*build);
    program->words = value_words(*build);
    program->input_bytes = item_bytes(build->input);
    program->build = *build;
    program->source = kernel_source(*build, *program);
    if (!result) return void(compile_kernel(*build, *program));
    program->cubin =
        build->cubin.size ? std::string(build->cubin.data, build->cubin.size) : make_cubin(*build, *program);
    *result = program.release();
  });
}

cccl_status run_program(const cccl_call* args, const char* name, void (*run)(Call&)) {
  return guarded([&] {
    require(args && args->program && args->program->name == name, "the program was not built for this algorithm");
    require(args->num_items >= 0 && args->num_groups >= 0, "a count is negative");
    Call call(*args);
    run(call);
  });
}

cccl_status destroy_program(cccl_program* program) {
  for (int device = 0; program && device < max_devices; ++device)
    if (const std::unique_ptr<const Kernel> kernel{program->loaded[device]})
      guarded([&] { unload(*kernel, device); });  // it fails only if the context is gone, and the module with it
  delete program;
  return CCCL_OK;
}

}  // namespace cccl

cccl_status cccl_program_code(const cccl_program* program, cccl_bytes* source, cccl_bytes* cubin) {
  return cccl::guarded([&] {
    cccl::require(program && source && cubin, "the program or a result is null");
    *source = {program->source.data(), program->source.size()};
    *cubin = {program->cubin.data(), program->cubin.size()};
  });
}
