#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "gpu/backend.h"
#include "gpu/cuda/gpu_group.h"

namespace treering::gpu {

// `streams` waits until the worker's GPUs are open, so it is called as late as possible. For
// `links`, see make_gpu_device.
std::unique_ptr<DeviceFactory> gpu_factory(std::function<std::vector<Stream>()> streams,
                                           std::optional<GpuGroup>& links, ThreadPool& pool,
                                           const Tuning& tuning);

}  // namespace treering::gpu
