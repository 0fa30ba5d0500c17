#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#include "gpu/kernels/check.h"

namespace treering::gpu {

// Gives that many bytes of device memory, which are needed only by the work that is queued next.
using ScratchSource = std::function<std::byte*(std::size_t)>;

// Replaces each value by the sum of itself and all before it. The sums may wrap around.
void add_up(cudaStream_t stream, std::uint64_t* values, std::uint32_t count,
            const ScratchSource& scratch);

}  // namespace treering::gpu
