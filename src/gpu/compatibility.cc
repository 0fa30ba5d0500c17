#include "gpu/compatibility.h"

#include <fmt/format.h>

#include <algorithm>

namespace treering::gpu {
namespace {

constexpr int kOldestCapability = 75;  // that CUDA 13 compiles for

}  // namespace

std::string show_cuda_version(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

std::string DeviceCode::describe() const {
  std::string text = "CUDA " + show_cuda_version(cuda_version);
  if (!machine_code.empty()) text += fmt::format(", for sm_{}", fmt::join(machine_code, " sm_"));
  if (!ptx.empty()) text += fmt::format(", with PTX for sm_{} and later", std::ranges::min(ptx));
  return text;
}

std::string DeviceCode::obstacle(const std::string& name, int capability,
                                 int driver_version) const {
  const auto is_no_newer = [&](int built) { return built <= capability; };
  const auto runs = [&](int built) { return is_no_newer(built) && built / 10 == capability / 10; };
  if (std::ranges::any_of(machine_code, runs)) return "";
  if (capability < kOldestCapability) {
    return fmt::format(
        "the {} is too old (it has compute capability {}.{}, and CUDA 13 needs 7.5; use a T4 or a "
        "later GPU, or device=cpu)",
        name, capability / 10, capability % 10);
  }
  const std::string rebuild = fmt::format("build with -DCMAKE_CUDA_ARCHITECTURES={}", capability);
  if (std::ranges::none_of(ptx, is_no_newer)) {
    return fmt::format("this build has no kernels for the {} ({})", name, rebuild);
  }
  if (driver_version >= cuda_version) return "";
  return fmt::format(
      "the NVIDIA driver cannot compile this build's kernels for the {} (it has CUDA {}, and they "
      "are of {}; update the driver, or {})",
      name, show_cuda_version(driver_version), show_cuda_version(cuda_version), rebuild);
}

}  // namespace treering::gpu
