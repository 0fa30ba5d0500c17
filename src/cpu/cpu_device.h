#pragma once

#include "base/threads.h"
#include "cpu/kernels.h"
#include "cpu/profile.h"
#include "learn/device.h"

namespace treering {

class KeptBins;

// `profile`, if given, must outlive the device. For `spare_bytes`, see BinnedMatrix.
std::unique_ptr<DeviceFactory> cpu_device(ThreadPool& pool, const Kernels& kernels,
                                          Profile* profile = nullptr,
                                          std::size_t spare_bytes = BinnedMatrix::kSpareBytes);

// The device takes the training set's bins from `bins` if they are there, and leaves them there.
std::unique_ptr<DeviceFactory> cpu_device(ThreadPool& pool, const Kernels& kernels,
                                          std::shared_ptr<KeptBins> bins);

}  // namespace treering
