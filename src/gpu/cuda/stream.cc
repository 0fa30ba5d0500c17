#include "gpu/cuda/stream.h"

#include <cuda.h>

#include <algorithm>

#include "base/error.h"
#include "base/system.h"

namespace treering::gpu {
namespace {

constexpr unsigned kDriverInterface = 12000;  // any version that has the two functions will do

// The runtime finds the driver's library, which we do not link.
template <class Function>
Function* driver_function(const char* name) {
  void* function = nullptr;
  cudaGetDriverEntryPointByVersion(name, &function, kDriverInterface, cudaEnableDefault, nullptr);
  return reinterpret_cast<Function*>(function);
}

void* get_context() {
  static auto* const get = driver_function<decltype(cuCtxGetCurrent)>("cuCtxGetCurrent");
  CUcontext context = nullptr;
  if (get != nullptr) get(&context);
  return context;
}

void set_context(void* context) {
  static auto* const set = driver_function<decltype(cuCtxSetCurrent)>("cuCtxSetCurrent");
  if (set != nullptr) set(static_cast<CUcontext>(context));
}

bool means_unusable_kernels(cudaError_t error) {
  return error == cudaErrorNoKernelImageForDevice || error == cudaErrorUnsupportedPtxVersion ||
         error == cudaErrorInvalidPtx || error == cudaErrorJitCompilerNotFound ||
         error == cudaErrorJitCompilationDisabled;
}

}  // namespace

cudaError_t set_device(int number) noexcept {
  DeviceGuard::before_change({get_context, set_context});
  return cudaSetDevice(number);
}

void fail_cuda(cudaError_t error, const char* action) {
  int device = 0;
  cudaGetDevice(&device);
  if (error == cudaErrorMemoryAllocation) {
    fail("cuda:{} on {} has too little memory to {}\n  next: stop the other programs that use it",
         device, host_name(), action);
  }
  if (means_unusable_kernels(error)) {
    cudaDeviceProp properties{};
    cudaGetDeviceProperties(&properties, device);
    fail(
        "the kernels of this build do not run on cuda:{} of {} ({}): {}\n  next: update the NVIDIA "
        "driver, build with -DCMAKE_CUDA_ARCHITECTURES={}{}, or use device=cpu",
        device, host_name(), properties.name, cudaGetErrorString(error), properties.major,
        properties.minor);
  }
  fail<WorkerError>(
      "CUDA failed to {} on cuda:{} of {}: {} ({})\n  next: if it happens again, check the GPU "
      "with nvidia-smi, or train with device=cpu",
      action, device, host_name(), cudaGetErrorString(error), cudaGetErrorName(error));
}

GpuSize gpu_size(int device, std::size_t shared_limit) {
  const auto attribute = [&](cudaDeviceAttr name) {
    int value = 0;
    check(cudaDeviceGetAttribute(&value, name, device), "describe the device");
    return static_cast<std::uint32_t>(value);
  };
  return {attribute(cudaDevAttrMultiProcessorCount),
          std::min<std::size_t>(shared_limit, attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin))};
}

cudaStream_t Stream::use() const {
  check(set_device(device), "open the device");
  return handle;
}

void Stream::copy(void* to, const void* from, std::size_t bytes) const {
  if (bytes > 0) check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, use()), "copy");
}

void Stream::copy_from_gpu(void* to, const void* from, int source, std::size_t bytes) const {
  if (source == device || bytes == 0) return copy(to, from, bytes);
  check(cudaMemcpyPeerAsync(to, device, from, source, bytes, use()), "copy between GPUs");
}

void Stream::clear(void* memory, std::size_t bytes) const {
  if (bytes > 0) check(cudaMemsetAsync(memory, 0, bytes, use()), "clear memory");
}

void Stream::synchronise() const { check(cudaStreamSynchronize(use()), "finish its work"); }

bool Stream::idle() const {
  const cudaError_t result = cudaStreamQuery(use());
  if (result != cudaErrorNotReady) check(result, "finish its work");
  return result == cudaSuccess;
}

OwnedStream::OwnedStream(int number) : Stream{number} {
  use();
  check(cudaStreamCreateWithFlags(&handle, cudaStreamNonBlocking), "make a stream");
}

OwnedStream::~OwnedStream() {
  const DeviceGuard guard;
  set_device(device);
  cudaStreamSynchronize(handle);
  cudaStreamDestroy(handle);
}

}  // namespace treering::gpu
