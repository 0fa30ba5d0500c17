#pragma once

#include <vector>

#include "gpu_simulator/interpreter/block.h"

namespace gpu_simulator {

// Runs a grid to its end. Blocks start in index order, as CUB's look-back needs, and those that
// have started take turns in a seeded order.
class Scheduler {
 public:
  // Each multiprocessor holds one block.
  explicit Scheduler(int multiprocessors) : blocks_(static_cast<std::size_t>(multiprocessors)) {}

  void run(const Surroundings& around, const Launch& launch);

  std::uint64_t thread_instructions() const { return thread_instructions_; }

 private:
  std::vector<Block> blocks_;
  std::uint64_t thread_instructions_ = 0;
};

}  // namespace gpu_simulator
