#pragma once

// Runs one block: its warps take turns of seeded lengths, in a seeded order, and meet at barriers.

#include <vector>

#include "gpu_simulator/interpreter/launch.h"
#include "gpu_simulator/interpreter/warp.h"

namespace gpu_simulator {

// One object serves block after block, and keeps its buffers.
class Block {
 public:
  void start(const Surroundings& around, const Launch& launch, std::uint64_t index);

  // Runs for a while. Returns whether the block has finished.
  bool run(std::uint64_t& thread_instructions);

 private:
  void place_variables();
  void set_specials(WarpState& state) const;
  bool pass_barrier();
  void count_votes(const Instruction& barrier);

  const Surroundings* around_ = nullptr;
  const Launch* launch_ = nullptr;
  uint3 position_{};
  std::uint64_t steps_ = 0;
  std::vector<Lanes> registers_;
  std::vector<std::byte> bytes_;
  std::vector<Region> variables_;
  std::vector<Warp> warps_;
  std::vector<Warp*> running_;
  Warp* blamed_ = nullptr;
};

}  // namespace gpu_simulator
