#pragma once

#include "tracker/launch/hosts.h"
#include "tracker/launch/processes.h"
#include "tracker/server/tracker.h"

namespace treering {

struct LaunchOptions {
  TrackerOptions job;
  std::vector<std::uint32_t> gpus;  // by task; empty to leave it to the workers
  std::vector<Host> hosts = {{"localhost"}};
  std::string ssh = "ssh";   // a command for the shell
  std::string tracker_host;  // empty to let the hosts decide
  std::string folder;        // empty for our own
  Environment variables;     // besides those that are always passed on
};

// Runs `program` once for each worker, under a tracker. Restarts the dead, on another host if
// theirs is gone, passes their output on, and leaves no process behind that SIGKILL can end.
// Returns the job's exit status.
int launch_job(const Program& program, const LaunchOptions& options);

}  // namespace treering
