#pragma once

#include "base/threads.h"
#include "binning/bin_cache.h"
#include "cpu/kernels.h"
#include "learn/device.h"

namespace treering {

// A BinnedMatrix with its own copy of the layout, so that it can outlive the trainer.
struct CpuBins final : KeptBins::Binned {
  template <class... Arguments>
  CpuBins(const BinLayout& its_layout, const Dataset& data, Arguments&... arguments)
      : Binned(its_layout), matrix(data, layout, arguments...) {}

  BinnedMatrix matrix;
};

// If `bins` is given, the device reuses the training set's bins from it, or else stores them there.
std::unique_ptr<DeviceFactory> cpu_device(ThreadPool& pool, const Kernels& kernels,
                                          std::shared_ptr<KeptBins> bins = nullptr);

}  // namespace treering
