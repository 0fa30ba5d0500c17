#include "gpu/job_allreduce.h"

#include "gpu/backend.h"

namespace treering::gpu {

std::unique_ptr<JobAllreduce> make_job_allreduce(const std::vector<GpuStream>& /*streams*/) {
  refuse("allreduce was given buffers on a GPU, but {}", find_gpus().problem);
}

}  // namespace treering::gpu
