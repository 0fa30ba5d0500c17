#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "gpu/cuda/gpu_group.h"
#include "gpu/cuda/raw_shard.h"
#include "learn/device.h"

namespace treering::gpu {

// One thread drives all streams. `links` must hold the current generation in every call that takes
// a Group, and in those that score. `raw` has a shard for each GPU, and is freed afterwards.
// `notice` is set if rows stream from the host.
std::unique_ptr<Device> make_gpu_device(const DeviceSetup& setup, std::deque<RawShard>& raw,
                                        std::optional<GpuGroup>& links, ThreadPool& pool,
                                        const Tuning& tuning, std::string& notice);

}  // namespace treering::gpu
