#pragma once

#include <cstddef>
#include <cstdint>

#include "gpu/kernels/check.h"

namespace treering::gpu {

std::size_t scratch_to_total(std::uint32_t count);

// Replaces each value with the sum of those before it.
void total_in_place(cudaStream_t stream, std::uint64_t* values, std::uint32_t count,
                    std::byte* scratch, std::size_t scratch_bytes);

}  // namespace treering::gpu
