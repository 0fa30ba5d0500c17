#pragma once

#include "gpu/kernels/pair_sort.h"

namespace treering::gpu {

// As in pair_sort.h, for keys that have no values. It moves half the bytes.
std::size_t scratch_to_sort_keys(std::uint32_t count);
void sort_keys(cudaStream_t stream, SortBuffers& buffers, std::uint32_t count);

}  // namespace treering::gpu
