#pragma once

// What the simulated workers run. Each program throws a Violation if it gets a wrong result.

#include "process.h"

namespace treering::simulation {

// Set-up calls, a load, and steps of allreduces with a checkpoint after all but the last, on
// Replay. Every result depends on all earlier ones, and on the local state of every rank.
struct Summing {
  std::size_t workers = 2;
  std::size_t set_up_calls = 0;
  std::size_t steps = 1;
  std::size_t calls_in_step = 1;
  bool has_local_state = false;
};

Process::Program summing_program(const Summing& shape);

// The training driver on a small file, as in the command. It may shrink.
Process::Program training_program();

// A longer training, whose rounds take time that the job measures. It counts the moves of rows.
Process::Program balanced_training_program(std::size_t& moves);

}  // namespace treering::simulation
