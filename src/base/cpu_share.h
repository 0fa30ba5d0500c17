#pragma once

#include <tuple>

namespace treering {

// How much a thread got to run while it wanted to.
struct CpuShare {
  double share = 1;
  double longest_pause = 0;  // in seconds

  auto fields() { return std::tie(share, longest_pause); }
};

// Spins for that long, and counts each gap between two readings of the clock as a pause. This sees
// CPU quotas, competing processes, signals and a paused virtual machine alike.
CpuShare measure_cpu_share(double seconds);

}  // namespace treering
