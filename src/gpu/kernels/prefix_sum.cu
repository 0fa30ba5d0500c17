#include <cub/device/device_scan.cuh>

#include "gpu/kernels/kernel_timer.h"
#include "gpu/kernels/prefix_sum.h"

namespace treering::gpu {

void add_up(cudaStream_t stream, std::uint64_t* values, std::uint32_t count,
            const ScratchSource& scratch) {
  if (count == 0) return;
  std::size_t bytes = 0;
  const auto scan = [&](void* space) {
    check(cub::DeviceScan::InclusiveSum(space, bytes, values, values, count, stream),
          "make running totals");
  };
  scan(nullptr);
  void* const space = scratch(bytes);
  const KernelTimer timer("make running totals", stream);
  scan(space);
}

}  // namespace treering::gpu
