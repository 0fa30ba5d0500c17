#pragma once

// Parses the options of the subcommands that start, track or inspect a job.

#include <vector>

#include "cli/arguments.h"
#include "cli/options.h"

namespace treering {

// The options as given, which `settle` turns into LaunchOptions. That is a separate step because
// workers parse the same command line, and must not look up hosts or variables.
struct LaunchArguments : LaunchOptions {
  std::optional<std::string> host_list;
  std::optional<std::string> hostfile;
  std::optional<std::string> given_ssh;
  std::vector<std::string> variables_to_copy;

  bool names_hosts() const { return host_list || hostfile; }
  const LaunchOptions& options() const { return *this; }
};

// Returns the options that it adds.
std::vector<CLI::Option*> add_launch_options(Options& options, LaunchArguments& launch);

// Resolves hosts and variables after parsing. If the number of workers is 0, each slot gets one.
void settle(LaunchArguments& launch);

Command parse_run(const Words& words);
Command parse_hosts_query(const Words& words);
Command parse_tracker(const Words& words);
Command parse_bench(const Words& words);
Command parse_status(const Words& words);
Command parse_doctor(const Words& words);

}  // namespace treering
