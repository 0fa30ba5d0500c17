#pragma once

// A job and its faults, simulated from a seed. The tracker's state machine and all of a worker are
// the product's own, down to the records on a link. Hosts, wires and time are simulated.

#include <cstdint>
#include <string>

namespace treering::simulation {

struct Outcome {
  std::string violation;  // a wrong result, a hang, or a failure that the faults do not excuse
  bool finished = false;
  bool trained = false;
  std::size_t workers = 0;
  std::size_t faults = 0;
  std::size_t flips = 0;
  std::size_t moves = 0;  // of rows
  std::string trace;
};

Outcome run_scenario(std::uint64_t seed);

}  // namespace treering::simulation
