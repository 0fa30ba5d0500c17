#pragma once

#include "base/threads.h"
#include "cpu/kernels.h"
#include "learn/device.h"

namespace treering {

DeviceFactory cpu_device(ThreadPool& pool, const Kernels& kernels);

}  // namespace treering
