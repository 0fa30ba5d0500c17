#pragma once

// What a test that is linked to the simulator can ask of it. See docs/simulator.md.

#include <cstdint>

namespace gpu_simulator {

// Totals for the process, over all its devices and threads. Work counts when it is asked for, and
// what a kernel does counts when the kernel runs.
struct Counters {
  std::uint64_t launches = 0;
  // Calls that told the host that work is done which it did not yet know to be done. So a loop
  // that polls counts once, and a second wait for the same work does not count.
  std::uint64_t synchronisations = 0;
  // These two are the traffic on the bus: copies, and what kernels read and write in pinned memory.
  std::uint64_t bytes_to_device = 0;
  std::uint64_t bytes_to_host = 0;
  std::uint64_t bytes_on_device = 0;
  std::uint64_t bytes_between_devices = 0;
  std::uint64_t allocations = 0;  // of device memory
  std::uint64_t bytes_in_use = 0;
  std::uint64_t collectives = 0;  // one for each rank's call
  std::uint64_t thread_instructions = 0;
};

Counters counters();

// Forgets all memory, streams, events, errors and counts, and reads the environment again. No
// other thread may be using CUDA, and no NCCL communicator may be left.
void restart();

}  // namespace gpu_simulator
