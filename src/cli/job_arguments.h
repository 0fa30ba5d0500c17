#pragma once

// The options of whatever starts or tracks a job.

#include <vector>

#include "cli/arguments.h"
#include "cli/options.h"

namespace treering {

// What is given, and what `settle` makes of it. A worker that is handed the same words must not
// look for hosts or variables.
struct LaunchArguments : LaunchOptions {
  std::optional<std::string> host_list;
  std::optional<std::string> hostfile;
  std::optional<std::string> given_ssh;
  std::vector<std::string> variables_to_copy;

  bool names_hosts() const { return host_list || hostfile; }
  const LaunchOptions& options() const { return *this; }
};

// Returns those that it adds.
std::vector<CLI::Option*> add_launch_options(Options& options, LaunchArguments& launch);

// Once they are parsed. A job of 0 workers gets one for each slot.
void settle(LaunchArguments& launch);

Command parse_run(const Words& words);
Command parse_tracker(const Words& words);
Command parse_bench(const Words& words);
Command parse_status(const Words& words);
Command parse_doctor(const Words& words);

}  // namespace treering
