#include <cub/device/device_radix_sort.cuh>

#include "gpu/kernels/kernel_timer.h"
#include "gpu/kernels/key_sort.h"

namespace treering::gpu {

std::size_t scratch_to_sort_keys(std::uint32_t count) {
  std::size_t bytes = 0;
  cub::DoubleBuffer<std::uint32_t> none;
  check(cub::DeviceRadixSort::SortKeys(nullptr, bytes, none, count), "plan a sort");
  return bytes;
}

void sort_keys(cudaStream_t stream, SortBuffers& buffers, std::uint32_t count) {
  cub::DoubleBuffer<std::uint32_t> keys(buffers.keys, buffers.spare_keys);
  std::size_t bytes = buffers.scratch_bytes;
  const KernelTimer timer("sort keys", stream);
  check(cub::DeviceRadixSort::SortKeys(buffers.scratch, bytes, keys, count, 0, 32, stream),
        "sort keys");
  buffers.keys = keys.Current();
  buffers.spare_keys = keys.Alternate();
}

}  // namespace treering::gpu
