#pragma once

// The families of instructions. Each returns what runs an opcode, or null if it has nothing.

#include <cstddef>

#include "gpu_simulator/interpreter/opcode.h"

namespace gpu_simulator {

Handler integer_instruction(Opcode& opcode);
Handler bit_instruction(Opcode& opcode);
Handler float_instruction(Opcode& opcode);
Handler compare_instruction(Opcode& opcode);
Handler convert_instruction(Opcode& opcode);
Handler move_instruction(Opcode& opcode, std::size_t outputs, std::size_t inputs);
Handler memory_instruction(Opcode& opcode, Space& space);
Handler warp_instruction(Opcode& opcode);

}  // namespace gpu_simulator
