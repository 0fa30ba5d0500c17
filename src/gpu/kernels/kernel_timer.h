#pragma once

#include <cuda_runtime_api.h>

namespace treering::gpu {

// Times what is put on a stream during its life, between two CUDA events, if TREERING_GPU_PROFILE
// names a file. It waits for that work, so the sum of the times means something and the program's
// own time does not. When the process ends, the file gets each action's launches and seconds as
// JSON.
class KernelTimer {
 public:
  KernelTimer(const char* action, cudaStream_t stream);
  KernelTimer(const KernelTimer&) = delete;
  KernelTimer& operator=(const KernelTimer&) = delete;
  ~KernelTimer();

 private:
  const char* action_;
  cudaStream_t stream_;
  cudaEvent_t begin_ = nullptr;
  cudaEvent_t end_ = nullptr;
};

}  // namespace treering::gpu
