#pragma once

// Parses lists of hosts and host files, and places a job's tasks on the hosts.

#include <cstdint>
#include <string>
#include <vector>

namespace treering {

struct Host {
  enum class Access : std::uint8_t { kLocal, kSsh, kSrun };

  std::string name;  // as ssh takes it, so it may start with user@
  Access access = Access::kLocal;
  std::uint16_t port = 0;  // the ssh port, or 0 for the default
  std::uint32_t slots = 1;
  // If true, it takes more workers than its slots when the job has more than all hosts' slots.
  bool can_oversubscribe = true;
  std::string gres;  // the value of srun's --gres that selects the node's GPUs, or empty

  bool is_local() const { return access == Access::kLocal; }
  std::string text() const;
};

// Parses a list such as a:4,b:4, in which the numbers are slots.
std::vector<Host> parse_hosts(const std::string& list);

// Reads lines such as `a slots=4 port=22` (Open MPI and Horovod) or `a:22` (dmlc-submit).
std::vector<Host> read_hostfile(const std::string& path);

// Returns the user's `ssh` command with the options for this host, for a shell to run.
std::string ssh_command(const Host& host, const std::string& ssh);

std::uint64_t total_slots(const std::vector<Host>& hosts);

// Returns the index of each task's host. Slots are filled in order, and each host gets consecutive
// tasks.
std::vector<std::size_t> place_tasks(const std::vector<Host>& hosts, std::uint32_t tasks);

}  // namespace treering
