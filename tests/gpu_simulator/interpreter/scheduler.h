#pragma once

#include <array>

#include "gpu_simulator/interpreter/block.h"

namespace gpu_simulator {

inline constexpr int kMultiprocessors = 4;  // each holds one block

// Runs a grid to its end. Blocks start in index order, as CUB's look-back needs, and those that
// have started take turns in a seeded order.
class Scheduler {
 public:
  void run(const Surroundings& around, const Launch& launch);

  std::uint64_t thread_instructions() const { return thread_instructions_; }

 private:
  std::array<Block, kMultiprocessors> blocks_;
  std::uint64_t thread_instructions_ = 0;
};

}  // namespace gpu_simulator
