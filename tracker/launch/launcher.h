#pragma once

#include "tracker/launch/hosts.h"
#include "tracker/launch/processes.h"
#include "tracker/server/tracker.h"

namespace treering {

struct LaunchOptions {
  TrackerOptions job;
  std::vector<std::uint32_t> gpus;  // a count for each task, or empty to let the workers decide
  std::vector<Host> hosts = {{"localhost"}};
  std::string ssh = "ssh";   // a command for the shell
  std::string tracker_host;  // if empty, it is chosen to suit the hosts
  std::string folder;        // the workers' working folder; if empty, the launcher's
  Environment variables;     // for the workers, besides those that are always forwarded
};

// Runs `program` once for each worker under a tracker, and returns the job's exit status. It
// forwards the workers' output, and restarts those that die, on another host if theirs is lost. It
// leaves no process behind that SIGKILL can end.
int launch_job(const Program& program, const LaunchOptions& options);

// Runs the agent, which starts a launcher's workers on this host, and returns its exit status.
// Requests arrive on standard input, so the job's token appears in no shell or process list. The
// agent kills its workers when that stream ends or falls silent, so none outlives the launcher.
int serve_launcher();

}  // namespace treering
