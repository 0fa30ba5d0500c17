#pragma once

#include <string_view>

#include "gpu_simulator/base/settings.h"

namespace gpu_simulator {

struct EmbeddedPtx {
  std::string_view text;  // padded with zeros
  int architecture = 0;
};

// The newest PTX that the simulated device can run, from what nvcc's code registers. Like a
// driver, it refuses if there is neither machine code for the device nor PTX that it can compile.
EmbeddedPtx find_ptx(const void* wrapper, const Settings& settings);

}  // namespace gpu_simulator
