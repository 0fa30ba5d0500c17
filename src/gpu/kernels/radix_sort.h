#pragma once

// CUB's radix sort is slow to compile, so it has a file of its own.

#include <cstddef>
#include <cstdint>

#include "gpu/kernels/check.h"

namespace treering::gpu {

struct SortBuffers {
  std::uint32_t* keys = nullptr;
  std::uint32_t* values = nullptr;  // null to sort the keys alone, which moves half the bytes
  std::uint32_t* spare_keys = nullptr;
  std::uint32_t* spare_values = nullptr;
  std::byte* scratch = nullptr;
  std::size_t scratch_bytes = 0;
};

// The scratch bytes for sorting up to `count` keys on the current device.
std::size_t scratch_to_sort(std::uint32_t count, bool with_values);

// A stable sort by the keys' low `bits`. It may swap the buffers with their spares, so that `keys`
// and `values` point to the result.
void radix_sort(cudaStream_t stream, SortBuffers& buffers, std::uint32_t count, int bits = 32);

}  // namespace treering::gpu
