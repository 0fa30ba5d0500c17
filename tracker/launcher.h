#pragma once

#include <string>
#include <vector>

#include "tracker/tracker.h"

namespace treering {

// Runs `command` once for each worker, on this machine, under a tracker on loopback. Restarts the
// dead, passes their output on, and leaves no process behind. Returns the job's exit status.
int launch_locally(const std::vector<std::string>& command, const TrackerOptions& options);

}  // namespace treering
