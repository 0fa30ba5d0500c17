#pragma once

// Parses the options of the subcommands that start, track or inspect a job.

#include <vector>

#include "cli/commands.h"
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
};

// Returns the options that it adds.
std::vector<CLI::Option*> add_launch_options(Options& options, LaunchArguments& launch);

// Resolves hosts and variables after parsing. If the number of workers is 0, each slot gets one.
void settle(LaunchArguments& launch);

// Each parses the words after the subcommand's name, runs it, and returns the exit status.
int launch_command(const Words& words);  // `treering run`
int hosts_command(const Words& words);
int tracker_command(const Words& words);
int bench_command(const Words& words);
int status_command(const Words& words);
int doctor_command(const Words& words);

}  // namespace treering
