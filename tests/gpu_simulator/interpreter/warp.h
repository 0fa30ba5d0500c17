#pragma once

// Runs one warp. Lanes that a branch has parted take turns, those earliest in the code first, and
// go on together where they meet.

#include <vector>

#include "gpu_simulator/interpreter/warp_state.h"

namespace gpu_simulator {

enum class Stop : std::uint8_t { kTurnOver, kSleeping, kAtStore, kAtBarrier, kFinished };

struct Turn {
  std::uint32_t steps = 0;      // the instructions that are left
  bool stops_at_store = false;  // before it, and only once for each
};

class Warp {
 public:
  void start(const WarpState& state, Mask lanes);

  // Runs until `turn` is used up, and adds each lane's instructions to `thread_instructions`.
  Stop run(Turn& turn, std::uint64_t& thread_instructions);

  void pass_barrier() { paths_[0] = {paths_[0].at + 1, alive_}; }

  WarpState& state() { return state_; }
  Mask alive() const { return alive_; }
  Mask exited() const { return started_ & ~alive_; }

  // The one that it waits at, or that faulted.
  const Instruction& instruction() const { return *current_; }

 private:
  struct Path {
    std::uint32_t at = 0;
    Mask lanes = 0;
    bool waiting = false;
  };

  void add(Path path);
  Mask guarded(const Instruction& instruction, Mask lanes) const;
  Mask missing_members(const Instruction& instruction, Mask lanes);
  Mask run_straight(Path& path, std::uint32_t meeting, Turn& turn);
  void divert(Path path, Mask lanes);
  bool release_warp_barriers();
  Stop stop_waiting();

  WarpState state_;
  const Instruction* code_ = nullptr;
  const Instruction* current_ = nullptr;
  std::vector<Path> paths_;  // in the order of the code
  Mask started_ = 0;
  Mask alive_ = 0;
  bool at_store_ = false;
};

}  // namespace gpu_simulator
