#pragma once

#include <cuda_runtime_api.h>

namespace treering::gpu {

// Throws WorkerError: most CUDA errors stick to the process, and only a new one is rid of them.
// Lack of memory, or of kernels for this GPU, is a plain Error: a new process would meet it again.
[[noreturn]] void fail_cuda(cudaError_t error, const char* action);

// `action` completes "CUDA failed to ...".
inline void check(cudaError_t result, const char* action) {
  if (result != cudaSuccess) fail_cuda(result, action);
}

}  // namespace treering::gpu
