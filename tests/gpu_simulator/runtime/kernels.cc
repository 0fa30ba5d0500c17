#include "gpu_simulator/runtime/kernels.h"

#include <cxxabi.h>

#include <cstdlib>
#include <list>
#include <memory>
#include <mutex>

#include "gpu_simulator/base/fault.h"
#include "gpu_simulator/interpreter/decoder.h"
#include "gpu_simulator/ptx/fat_binary.h"

namespace gpu_simulator {
namespace {

struct Registry {
  std::mutex mutex;
  std::list<Image> images;
  std::map<const void*, Kernel> kernels;
};

// Never destroyed, since other static objects' destructors may still launch.
Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

}  // namespace

int Kernel::architecture(const Settings& settings) const {
  return find_ptx(image_->wrapper, settings).architecture;
}

const Program& Kernel::program(const Settings& settings) try {
  const auto [text, architecture] = find_ptx(image_->wrapper, settings);
  if (!programs_.contains(architecture)) {
    const Module& module = image_->modules.try_emplace(architecture, text).first->second;
    programs_.emplace(architecture, decode(module, symbol_));
  }
  return programs_.at(architecture);
} catch (const Fault& fault) {
  fail(fault.code, "{}\n  in kernel {}", fault.what(), name());
}

std::string Kernel::name() const {
  const std::unique_ptr<char, decltype(&std::free)> plain(
      abi::__cxa_demangle(symbol_, nullptr, nullptr, nullptr), std::free);
  return plain ? plain.get() : symbol_;
}

std::string Kernel::short_name() const {
  const std::string full = name();
  std::size_t begin = 0;
  std::size_t end = full.size();
  int depth = 0;
  for (std::size_t at = 0; at < full.size(); ++at) {
    const char c = full[at];
    if (depth == 0 && (c == ' ' || c == ':')) begin = at + 1;
    if (depth == 0 && c == '(') end = at;  // the last are the parameters
    if (c == '(' || c == '<') ++depth;
    if (c == ')' || c == '>') --depth;
  }
  return full.substr(begin, end - begin);
}

Kernel& find_kernel(const void* function) {
  const std::scoped_lock lock(registry().mutex);
  const auto found = registry().kernels.find(function);
  if (found == registry().kernels.end()) {
    fail(cudaErrorInvalidDeviceFunction, "{} is not a kernel", function);
  }
  return found->second;
}

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): nvcc calls these.
extern "C" {

void** __cudaRegisterFatBinary(void* wrapper) {
  const std::scoped_lock lock(registry().mutex);
  return reinterpret_cast<void**>(&registry().images.emplace_back(Image{wrapper}));
}

void __cudaRegisterFunction(void** image, const char* function, char* /*device_function*/,
                            const char* symbol, int /*thread_limit*/, void* /*thread*/,
                            void* /*block*/, void* /*block_size*/, void* /*grid_size*/,
                            int* /*warp_size*/) {
  const std::scoped_lock lock(registry().mutex);
  registry().kernels.insert_or_assign(function, Kernel(*reinterpret_cast<Image*>(image), symbol));
}

// Variables are read from the PTX, and the host has no way to reach them.
void __cudaRegisterVar(void** /*image*/, char* /*variable*/, char* /*address*/,
                       const char* /*symbol*/, int /*external*/, std::size_t /*size*/,
                       int /*constant*/, int /*global*/) {}

// Unoptimised code names this, but only managed variables would call it.
char __cudaInitModule(void** /*image*/) { return 0; }

void __cudaRegisterFatBinaryEnd(void** /*image*/) {}
void __cudaUnregisterFatBinary(void** /*image*/) {}

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

}  // namespace gpu_simulator
