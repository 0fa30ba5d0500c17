#include <cub/device/device_scan.cuh>

#include "gpu/kernels/kernel_timer.h"
#include "gpu/kernels/running_totals.h"

namespace treering::gpu {

std::size_t scratch_to_total(std::uint32_t count) {
  std::size_t bytes = 0;
  std::uint64_t* const none = nullptr;
  check(cub::DeviceScan::ExclusiveSum(nullptr, bytes, none, count), "plan a scan");
  return bytes;
}

void total_in_place(cudaStream_t stream, std::uint64_t* values, std::uint32_t count,
                    std::byte* scratch, std::size_t scratch_bytes) {
  const KernelTimer timer("sum counts", stream);
  check(cub::DeviceScan::ExclusiveSum(scratch, scratch_bytes, values, count, stream), "sum counts");
}

}  // namespace treering::gpu
