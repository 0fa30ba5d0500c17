#pragma once

#include <utility>

#include "gpu_simulator/interpreter/warp_state.h"

namespace gpu_simulator {

template <class Function, class Result, class... Arguments, std::size_t... kIndex>
Handler lanewise(Result (Function::* /*call*/)(Arguments...) const,
                 std::index_sequence<kIndex...> /*indices*/) {
  return [](const Instruction& instruction, WarpState& warp, Mask mask) {
    const std::array in = {warp.read(instruction.in[kIndex]).data()...};
    std::uint64_t* const out = warp.registers[instruction.out[0]].data();
    const auto compute = [&](unsigned lane) {
      out[lane] = to_bits(Function{}(from_bits<Arguments>(in[kIndex][lane])...));
    };
    if (mask != kAllLanes) return for_lanes(mask, compute);
    for (unsigned lane = 0; lane < kWarpSize; ++lane) compute(lane);  // this one vectorises
  };
}

template <class Function, class Result, class... Arguments>
Handler lanewise(Result (Function::*call)(Arguments...) const) {
  return lanewise(call, std::index_sequence_for<Arguments...>{});
}

// Makes an instruction from a lambda over one lane's values, whose types are those of its operands.
template <class Function>
Handler each(Function /*function*/) {
  return lanewise(&Function::operator());
}

}  // namespace gpu_simulator
