#pragma once

// What the public GpuGroup and Python's allreduce are made of. cuda/ implements it, and absent/
// stands in where there is no nvcc.

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "collective/job.h"
#include "treering/gpu_group.h"

namespace treering::gpu {

// Allreduce on GPU buffers as a call in a job's log. It keeps NCCL set up from call to call, and
// sets it up again after a fault. treering/gpu_group.h describes its functions.
class JobAllreduce {
 public:
  virtual ~JobAllreduce() = default;

  virtual void run(Job& job, std::span<void* const> buffers, std::size_t count,
                   const Reducer& reducer) = 0;
  virtual bool used_nccl() const = 0;
};

std::unique_ptr<JobAllreduce> make_job_allreduce(const std::vector<GpuStream>& streams);

}  // namespace treering::gpu
