#pragma once

#include "gpu_simulator/interpreter/program.h"

namespace gpu_simulator {

// nvcc names a new register for every value, thousands in a kernel, which would not fit the host's
// caches. This lets those that live within one straight run of instructions share slots.
void share_registers(Program& program);

}  // namespace gpu_simulator
