#include "gpu/cuda/stream.h"

#include "base/error.h"
#include "base/system.h"

namespace treering::gpu {

void fail_cuda(cudaError_t error, const char* action) {
  int device = 0;
  cudaGetDevice(&device);
  if (error == cudaErrorMemoryAllocation) {
    fail("cuda:{} on {} has too little memory to {}\n  next: stop the other programs that use it",
         device, host_name(), action);
  }
  fail<WorkerError>(
      "CUDA failed to {} on cuda:{} of {}: {} ({})\n  next: if it happens again, check the GPU "
      "with nvidia-smi, or train with device=cpu",
      action, device, host_name(), cudaGetErrorString(error), cudaGetErrorName(error));
}

cudaStream_t Stream::use() const {
  check(cudaSetDevice(device), "open the device");
  return handle;
}

void Stream::copy(void* to, const void* from, std::size_t bytes) const {
  if (bytes > 0) check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, use()), "copy");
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
  cudaSetDevice(device);
  cudaStreamSynchronize(handle);
  cudaStreamDestroy(handle);
}

}  // namespace treering::gpu
