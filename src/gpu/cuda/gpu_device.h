#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "gpu/backend.h"
#include "gpu/cuda/gpu_group.h"

namespace treering::gpu {

// One thread drives all streams. `links` must hold the current generation in every call that takes
// a Group, and in those that score.
std::unique_ptr<Device> make_gpu_device(const DeviceSetup& setup,
                                        const std::vector<Stream>& streams,
                                        std::optional<GpuGroup>& links, ThreadPool& pool,
                                        const Tuning& tuning);

}  // namespace treering::gpu
