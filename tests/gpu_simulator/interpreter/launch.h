#pragma once

#include <vector_types.h>

#include <cstddef>
#include <cstdint>
#include <vector>

namespace gpu_simulator {

struct Launch {
  dim3 grid;
  dim3 block;
  std::size_t dynamic_shared = 0;
  std::vector<std::vector<std::byte>> arguments;
  std::uint64_t step_limit = 0;  // for each block, in instructions of its warps
};

inline std::uint64_t volume(dim3 size) { return std::uint64_t{size.x} * size.y * size.z; }

inline uint3 position(std::uint64_t index, dim3 size) {
  return {static_cast<unsigned>(index % size.x), static_cast<unsigned>(index / size.x % size.y),
          static_cast<unsigned>(index / size.x / size.y)};
}

}  // namespace gpu_simulator
