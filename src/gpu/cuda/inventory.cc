#include <cuda_runtime_api.h>
#include <fmt/format.h>

#include "gpu/backend.h"
#include "gpu/compatibility.h"

namespace treering::gpu {
namespace {

// The build defines the two lists.
DeviceCode device_code() { return {{TREERING_MACHINE_CODE}, {TREERING_PTX}, CUDART_VERSION}; }

// 0 if there is no driver.
int driver_version() {
  int version = 0;
  return cudaDriverGetVersion(&version) == cudaSuccess ? version : 0;
}

std::string explain(cudaError_t error) {
  if (error == cudaSuccess || error == cudaErrorNoDevice) return "no GPU is visible";
  if (error != cudaErrorInsufficientDriver && error != cudaErrorStubLibrary) {
    return fmt::format("CUDA does not start ({})", cudaGetErrorString(error));
  }
  // One error stands for both.
  if (driver_version() == 0 || error == cudaErrorStubLibrary) return "there is no NVIDIA driver";
  return fmt::format("the NVIDIA driver is too old (it has CUDA {}, and this build needs {}.0)",
                     show_cuda_version(driver_version()), CUDART_VERSION / 1000);
}

}  // namespace

std::string describe_build() { return device_code().describe(); }

std::string describe_driver() {
  return driver_version() == 0 ? "none" : "for CUDA " + show_cuda_version(driver_version());
}

Inventory find_gpus() {
  int count = 0;
  cudaError_t error = cudaGetDeviceCount(&count);
  Inventory found;
  std::string obstacle;
  for (int number = 0; error == cudaSuccess && number < count; ++number) {
    cudaDeviceProp properties{};
    error = cudaGetDeviceProperties(&properties, number);
    if (error != cudaSuccess) break;
    const int capability = 10 * properties.major + properties.minor;
    const std::string why = device_code().obstacle(properties.name, capability, driver_version());
    if (!why.empty()) {
      obstacle = why;
      continue;
    }
    const auto uuid = std::as_bytes(std::span(properties.uuid.bytes));
    std::string hex;
    for (const std::byte byte : uuid) hex += fmt::format("{:02x}", std::to_integer<int>(byte));
    found.gpus.push_back({number, hex, properties.name});
  }
  if (found.gpus.empty()) found.problem = obstacle.empty() ? explain(error) : obstacle;
  cudaGetLastError();
  return found;
}

}  // namespace treering::gpu
