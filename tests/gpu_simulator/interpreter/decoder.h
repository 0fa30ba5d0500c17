#pragma once

#include <string_view>

#include "gpu_simulator/interpreter/program.h"

namespace gpu_simulator {

// Faults, naming it, on any instruction that is unsupported, whether or not it would be reached.
Program decode(const Module& module, std::string_view kernel);

}  // namespace gpu_simulator
