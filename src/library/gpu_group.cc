#include "treering/gpu_group.h"

#include "gpu/job_allreduce.h"

namespace treering {

GpuGroup::GpuGroup(Communicator& job, const std::vector<GpuStream>& streams)
    : job_(&job.job()), allreduce_(gpu::make_job_allreduce(streams)) {}

GpuGroup::GpuGroup(GpuGroup&&) noexcept = default;
GpuGroup& GpuGroup::operator=(GpuGroup&&) noexcept = default;
GpuGroup::~GpuGroup() = default;

void GpuGroup::allreduce(std::span<void* const> buffers, std::size_t count,
                         const Reducer& reducer) {
  allreduce_->run(*job_, buffers, count, reducer);
}

bool GpuGroup::used_nccl() const { return allreduce_->used_nccl(); }

}  // namespace treering
