#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

namespace treering::gpu {

// The limits of a GPU that launches are shaped to fit.
struct GpuSize {
  std::uint32_t multiprocessors = 0;
  std::size_t shared_bytes = 0;  // for one block
};

// Throws WorkerError: most CUDA errors stick to the process, and only a new one is rid of them.
// Lack of memory, or of kernels for this GPU, is a plain Error: a new process would meet it again.
[[noreturn]] void fail_cuda(cudaError_t error, const char* action);

// `action` completes "CUDA failed to ...".
inline void check(cudaError_t result, const char* action) {
  if (result != cudaSuccess) fail_cuda(result, action);
}

}  // namespace treering::gpu
