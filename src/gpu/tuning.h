#pragma once

#include <cstddef>
#include <cstdint>

namespace treering::gpu {

// Sizes and choices that change no result.
struct Tuning {
  std::size_t upload_bytes = std::size_t{16} << 20;  // raw rows on their way to being binned
  std::size_t shared_bytes = SIZE_MAX;               // a block's, if below the device's limit
  std::size_t memory_bytes = SIZE_MAX;               // a device's, if below what is free
  std::size_t long_column = std::size_t{1} << 19;  // with so many values, it has a sort of its own
};

// Reads TREERING_GPU_TUNING, a list such as "shared_bytes=65536,upload_bytes=1048576".
Tuning tuning_from_environment();

}  // namespace treering::gpu
