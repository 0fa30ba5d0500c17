// The runtime's calls on devices and versions.

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <string_view>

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
    case cudaDevAttrComputeCapabilityMajor: return settings.capability / 10;
    case cudaDevAttrComputeCapabilityMinor: return settings.capability % 10;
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

// A device's primary context is its only one, and is named by the device's address.
CUresult get_current_context(CUcontext* context) {
  with_machine([&](Machine& machine) {
    *context = nullptr;
    if (!host_thread().has_context) return;
    *context = reinterpret_cast<CUcontext>(machine.devices.data() + host_thread().device);
  });
  return CUDA_SUCCESS;
}

CUresult set_current_context(CUcontext context) {
  with_machine([&](Machine& machine) {
    const auto* const device = reinterpret_cast<const Device*>(context);
    host_thread().has_context = device != nullptr;
    host_thread().device =
        device == nullptr ? 0 : static_cast<int>(device - machine.devices.data());
  });
  return CUDA_SUCCESS;
}

}  // namespace

cudaError_t cudaGetDriverEntryPointByVersion(const char* symbol, void** function,
                                             unsigned /*version*/, unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult* result) {
  return call(__func__, [&, name = std::string_view(symbol)](Machine&) {
    if (name == "cuCtxGetCurrent") {
      *function = reinterpret_cast<void*>(get_current_context);
    } else if (name == "cuCtxSetCurrent") {
      *function = reinterpret_cast<void*>(set_current_context);
    } else {
      unsupported("the driver's function {}", name);
    }
    if (result != nullptr) *result = cudaDriverEntryPointSuccess;
  });
}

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
    host_thread().has_context = true;
    machine.counters.open_devices |= std::uint64_t{1} << device;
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
                   .major = machine.settings.capability / 10,
                   .minor = machine.settings.capability % 10,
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
