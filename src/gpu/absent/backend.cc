#include "gpu/backend.h"

namespace treering::gpu {
namespace {

constexpr const char* kAbsent = "this build has no CUDA";

}  // namespace

Inventory find_gpus() { return {.problem = kAbsent}; }

std::string load_nccl() { return kAbsent; }

constexpr const char* kNoCuda = "no CUDA";
constexpr const char* kUnknown = "not looked for";

std::string describe_build() { return kNoCuda; }
std::string describe_driver() { return kUnknown; }
std::string describe_nccl() { return kUnknown; }

std::unique_ptr<Backend> open_gpus(const std::vector<int>& /*numbers*/, const Tuning& /*tuning*/) {
  throw Error(kAbsent);
}

}  // namespace treering::gpu
