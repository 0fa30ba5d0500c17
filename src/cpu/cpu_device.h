#pragma once

#include <functional>
#include <optional>

#include "base/threads.h"
#include "binning/bin_cache.h"
#include "cpu/kernels.h"
#include "cpu/memory_plan.h"
#include "learn/device.h"

namespace treering {

// Receives the bytes of a set's bins that are in memory and on disk, if any are on disk.
using OnPaging = std::function<void(std::uint64_t resident, std::uint64_t stored)>;

// What the CPU needs in order to stay within a worker's memory.
struct CpuMemory {
  MemoryBudget budget;
  const Params& params;  // must outlive the factory, and be the current ones at each call
  bool scores_training_set = true;
  OnPaging on_paging;
};

// If `bins` is given, the device reuses the training set's bins from it, or else stores them there.
// Without `memory`, it keeps everything in memory.
std::unique_ptr<DeviceFactory> cpu_device(ThreadPool& pool, const Kernels& kernels,
                                          std::shared_ptr<KeptBins> bins = nullptr,
                                          std::optional<CpuMemory> memory = std::nullopt);

// Makes the device itself, from the training set's bins.
std::unique_ptr<Device> make_cpu_device(const DeviceSetup& setup, ThreadPool& pool,
                                        const Kernels& kernels,
                                        std::shared_ptr<const BinPages> bins,
                                        const MemoryPlan& plan, OnPaging on_paging = nullptr);

}  // namespace treering
