// The runtime's calls on devices and versions.

#include <cuda_runtime_api.h>

#include <cstring>

#include "gpu_simulator/ptx/fat_binary.h"
#include "gpu_simulator/runtime/machine.h"

using namespace gpu_simulator;

namespace {

constexpr int kReservedShared = 1 << 10;  // for each block
constexpr int kL2Bytes = 50 << 20;

std::size_t checked_index(const Machine& machine, int device) {
  const auto index = static_cast<std::size_t>(device);
  if (index >= machine.devices.size()) throw Refusal{cudaErrorInvalidDevice};
  return index;
}

int attribute_value(const Settings& settings, cudaDeviceAttr attribute) {
  switch (attribute) {
    case cudaDevAttrComputeCapabilityMajor: return kArchitecture / 10;
    case cudaDevAttrComputeCapabilityMinor: return kArchitecture % 10;
    case cudaDevAttrMultiProcessorCount: return settings.multiprocessors;
    case cudaDevAttrWarpSize: return kWarpSize;
    case cudaDevAttrMaxThreadsPerBlock: return kMaxThreads;
    case cudaDevAttrMaxThreadsPerMultiProcessor: return 2 * kMaxThreads;
    case cudaDevAttrMaxGridDimX: return kMaxGrid.x;
    case cudaDevAttrMaxGridDimY: return kMaxGrid.y;
    case cudaDevAttrMaxGridDimZ: return kMaxGrid.z;
    case cudaDevAttrMaxSharedMemoryPerBlock: return kDefaultShared;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin: return settings.shared_memory;
    case cudaDevAttrMaxSharedMemoryPerMultiprocessor:
      return settings.shared_memory + kReservedShared;
    case cudaDevAttrReservedSharedMemoryPerBlock: return kReservedShared;
    case cudaDevAttrL2CacheSize: return kL2Bytes;
    case cudaDevAttrCanMapHostMemory:
    case cudaDevAttrHostRegisterSupported:
    case cudaDevAttrCanUseHostPointerForRegisteredMem:
    case cudaDevAttrUnifiedAddressing:
    case cudaDevAttrMemoryPoolsSupported: return 1;
    default: unsupported("device attribute {}", static_cast<int>(attribute));
  }
}

}  // namespace

cudaError_t cudaDriverGetVersion(int* version) {
  with_machine([&](Machine& machine) { *version = static_cast<int>(machine.settings.driver); });
  return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  const cudaError_t result =
      call(__func__, [&](Machine& machine) { *count = static_cast<int>(machine.devices.size()); });
  if (result == cudaErrorNoDevice) *count = 0;
  return result;
}

cudaError_t cudaGetDevice(int* device) {
  return call(__func__, [&](Machine&) { *device = host_thread().device; });
}

cudaError_t cudaSetDevice(int device) {
  return call(__func__, [&](Machine& machine) {
    checked_index(machine, device);
    host_thread().device = device;
  });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return call(__func__, [&](Machine& machine) {
    checked_index(machine, device);
    *value = attribute_value(machine.settings, attribute);
  });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return call(__func__, [&](Machine& machine) {
    const int physical = machine.settings.gpus[checked_index(machine, device)];
    *properties = {.name = "Simulated GPU",
                   .uuid = {"simulated gpu"},
                   .totalGlobalMem = machine.settings.memory,
                   .sharedMemPerBlock = kDefaultShared,
                   .warpSize = kWarpSize,
                   .maxThreadsPerBlock = kMaxThreads,
                   .maxThreadsDim = {kMaxBlock.x, kMaxBlock.y, kMaxBlock.z},
                   .maxGridSize = {kMaxGrid.x, kMaxGrid.y, kMaxGrid.z},
                   .major = kArchitecture / 10,
                   .minor = kArchitecture % 10,
                   .multiProcessorCount = machine.settings.multiprocessors};
    properties->uuid.bytes[15] = static_cast<char>(physical);
    properties->pciBusID = physical;
    properties->unifiedAddressing = 1;
    properties->memoryPoolsSupported = 1;
    properties->maxThreadsPerMultiProcessor = 2 * kMaxThreads;
    properties->sharedMemPerBlockOptin = static_cast<std::size_t>(machine.settings.shared_memory);
    properties->sharedMemPerMultiprocessor = properties->sharedMemPerBlockOptin + kReservedShared;
    properties->reservedSharedMemPerBlock = kReservedShared;
    properties->l2CacheSize = kL2Bytes;
    properties->canMapHostMemory = 1;
  });
}

cudaError_t cudaDeviceSynchronize() {
  return call(__func__,
              [](Machine& machine) { machine.wait(machine.streams.ends(host_thread().device)); });
}
