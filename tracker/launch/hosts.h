#pragma once

// The hosts of a job, as users list them, and which task runs on which.

#include <cstdint>
#include <string>
#include <vector>

namespace treering {

struct Host {
  enum class Way : std::uint8_t { kLocal, kSsh, kSrun };

  std::string name;  // for ssh, perhaps with user@
  Way way = Way::kLocal;
  std::uint16_t port = 0;  // of its sshd, if that was given
  std::uint32_t slots = 1;
  bool takes_more = true;  // than its slots, if the job has more workers than all slots
  std::string gres;        // what srun must ask for to get the node's GPUs, if anything

  bool is_local() const { return way == Way::kLocal; }
  std::string text() const;
};

// a:4,b:4, in which the numbers are slots.
std::vector<Host> parse_hosts(const std::string& list);

// Lines of `a slots=4 port=22`, as for Open MPI and Horovod, or of `a:22`, as for dmlc-submit.
std::vector<Host> read_hostfile(const std::string& path);

std::uint64_t total_slots(const std::vector<Host>& hosts);

// The index of each task's host. Slots are filled in order, and a host's tasks are neighbours.
std::vector<std::size_t> place_tasks(const std::vector<Host>& hosts, std::uint32_t tasks);

}  // namespace treering
