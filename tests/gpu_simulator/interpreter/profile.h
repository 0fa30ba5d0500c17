#pragma once

// Counts what one launch does, from the addresses and operands that its warps use.

#include <cstdint>
#include <span>
#include <string_view>
#include <unordered_map>

#include "gpu_simulator/control.h"
#include "gpu_simulator/interpreter/warp_state.h"

namespace gpu_simulator {

// Sets the instruction's `cost` and `access_bytes`. `values` is the length of a vector access.
void classify(Instruction& instruction, std::string_view opcode, std::size_t values);

class Profile {
 public:
  explicit Profile(KernelCounts& counts) : counts_(counts) { ++counts_.launches; }

  void count_steps(std::uint64_t steps, Mask lanes);

  // Call it before the instruction runs, which may overwrite the register that holds its address.
  void count(const Instruction& instruction, const WarpState& warp, Mask lanes);

 private:
  // For each sector, a bit for each of its bytes that the launch has touched.
  using Touched = std::unordered_map<std::uint64_t, std::uint32_t>;

  void count_access(const Instruction& instruction, const WarpState& warp, Mask lanes);
  static void count_traffic(Traffic& traffic, Touched& touched, std::span<std::uint64_t> addresses,
                            std::uint64_t size);

  KernelCounts& counts_;
  Touched loaded_;
  Touched stored_;
};

}  // namespace gpu_simulator
