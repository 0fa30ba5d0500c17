#pragma once

#include <string_view>

namespace gpu_simulator {

inline constexpr int kArchitecture = 90;

struct EmbeddedPtx {
  std::string_view text;
  int architecture = 0;
};

// The newest PTX that the simulated device can run, from what nvcc's code registers.
EmbeddedPtx find_ptx(const void* wrapper);

}  // namespace gpu_simulator
