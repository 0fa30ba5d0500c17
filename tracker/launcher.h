#pragma once

#include "tracker/processes.h"
#include "tracker/tracker.h"

namespace treering {

struct LaunchOptions {
  TrackerOptions job;
  std::vector<std::uint32_t> gpus;  // by task; empty to leave it to the workers
};

// Runs `program` once for each worker, on this machine, under a tracker on loopback. Restarts the
// dead, passes their output on, and leaves no process behind. Returns the job's exit status.
int launch_locally(const Program& program, const LaunchOptions& options);

}  // namespace treering
