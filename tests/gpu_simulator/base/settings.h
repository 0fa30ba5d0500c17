#pragma once

#include <cstdint>
#include <vector>

namespace gpu_simulator {

enum class Mishap : std::uint8_t { kNone, kFail, kHang };

enum class DeadLinks : std::uint8_t { kNone, kOfTrees, kOfLaterChannels };

// The TREERING_SIMULATED_* variables, which docs/simulator.md explains.
struct Settings {
  std::vector<int> gpus;  // the physical number of each visible device
  std::uint64_t seed = 0;
  std::uint64_t memory = 0;
  std::uint64_t pinned_memory = 0;
  int capability = 0;  // 90 for 9.0
  int multiprocessors = 0;
  int shared_memory = 0;  // the most that a block can ask for
  std::uint64_t driver = 0;
  std::uint64_t newest_ptx = 0;  // that the driver can compile: 87 for 8.7
  std::uint64_t step_limit = 0;
  std::uint64_t failing_launch = 0;    // counted from 1
  std::uint64_t fatal_collective = 0;  // counted from 1
  bool kill_waits = false;
  std::vector<std::uint64_t> flipped_collectives;  // counted from 1
  bool flips_sent = false;
  std::uint64_t nccl_version = 0;
  DeadLinks dead_links = DeadLinks::kNone;
  Mishap nccl_setup = Mishap::kNone;
  Mishap nccl_abort = Mishap::kNone;
};

// Aborts on a value that it cannot read: a test must not pass because its fault never came.
Settings read_settings();

}  // namespace gpu_simulator
