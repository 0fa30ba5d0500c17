#include <cub/device/device_radix_sort.cuh>

#include "gpu/kernels/kernel_timer.h"
#include "gpu/kernels/pair_sort.h"

namespace treering::gpu {

using Halves = cub::DoubleBuffer<std::uint32_t>;

std::size_t scratch_to_sort_pairs(std::uint32_t count) {
  std::size_t bytes = 0;
  Halves none;
  check(cub::DeviceRadixSort::SortPairs(nullptr, bytes, none, none, count), "plan a sort");
  return bytes;
}

void sort_pairs(cudaStream_t stream, SortBuffers& buffers, std::uint32_t count, int bits) {
  if (count == 0) return;
  Halves keys(buffers.keys, buffers.spare_keys);
  Halves values(buffers.values, buffers.spare_values);
  std::size_t bytes = buffers.scratch_bytes;
  const KernelTimer timer("sort pairs", stream);
  check(
      cub::DeviceRadixSort::SortPairs(buffers.scratch, bytes, keys, values, count, 0, bits, stream),
      "sort pairs");
  buffers.keys = keys.Current();
  buffers.spare_keys = keys.Alternate();
  buffers.values = values.Current();
  buffers.spare_values = values.Alternate();
}

}  // namespace treering::gpu
