#pragma once

// Allreduce on buffers in GPU memory, which outlasts the loss of workers. It is in the library
// treering::treering, and needs no CUDA header. See docs/collective.md.

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "treering/collective.h"

struct CUstream_st;

namespace treering {

namespace gpu {
class JobAllreduce;
}  // namespace gpu

struct GpuStream {
  int device = 0;
  CUstream_st* handle = nullptr;  // a cudaStream_t of that device; null is its default stream
};

// One worker's GPUs in a job. It uses NCCL if every rank can, and goes through the host otherwise.
// The job and the streams must outlive it. No function changes the thread's current device.
class GpuGroup {
 public:
  // A stream for each GPU. This is not a collective: NCCL is set up in the first call.
  GpuGroup(Communicator& job, const std::vector<GpuStream>& streams);
  GpuGroup(GpuGroup&& other) noexcept;
  GpuGroup& operator=(GpuGroup&& other) noexcept;
  ~GpuGroup();

  // Combines `count` values in place, over all GPUs of all workers. There is a buffer for each
  // stream. It starts after the work that is queued on the streams, and has finished when it
  // returns. It counts as one of the job's calls, and matches `Communicator::allreduce` on a rank
  // that has its values on the host.
  void allreduce(std::span<void* const> buffers, std::size_t count, const Reducer& reducer);

  // For a worker with one GPU, as in `allreduce(buffer, count, sum_of<float>())`.
  void allreduce(void* buffer, std::size_t count, const Reducer& reducer) {
    allreduce(std::span(&buffer, 1), count, reducer);
  }

  // Whether the last call went over NCCL. One that was replayed from the log did not.
  bool used_nccl() const;

 private:
  Job* job_;
  std::unique_ptr<gpu::JobAllreduce> allreduce_;
};

}  // namespace treering
