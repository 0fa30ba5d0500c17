#include <cub/device/device_radix_sort.cuh>

#include "gpu/kernels/kernel_timer.h"
#include "gpu/kernels/radix_sort.h"

namespace treering::gpu {

using Sort = cub::DeviceRadixSort;
using Halves = cub::DoubleBuffer<std::uint32_t>;

std::size_t scratch_to_sort(std::uint32_t count, bool with_values) {
  std::size_t bytes = 0;
  Halves none;
  check(with_values ? Sort::SortPairs(nullptr, bytes, none, none, count)
                    : Sort::SortKeys(nullptr, bytes, none, count),
        "plan a sort");
  return bytes;
}

void radix_sort(cudaStream_t stream, SortBuffers& buffers, std::uint32_t count, int bits) {
  if (count == 0) return;
  Halves keys(buffers.keys, buffers.spare_keys);
  Halves values(buffers.values, buffers.spare_values);
  std::size_t bytes = buffers.scratch_bytes;
  const bool with_values = buffers.values != nullptr;
  const char* const action = with_values ? "sort pairs" : "sort keys";
  const KernelTimer timer(action, stream);
  check(with_values ? Sort::SortPairs(buffers.scratch, bytes, keys, values, count, 0, bits, stream)
                    : Sort::SortKeys(buffers.scratch, bytes, keys, count, 0, bits, stream),
        action);
  buffers.keys = keys.Current();
  buffers.spare_keys = keys.Alternate();
  buffers.values = values.Current();
  buffers.spare_values = values.Alternate();
}

}  // namespace treering::gpu
