#pragma once

// The processors that a process may use, and its fair share if other workers use them too.

#include <cstdint>
#include <span>
#include <string>
#include <tuple>
#include <vector>

namespace treering {

struct CpuQuota {
  std::uint64_t device = 0;  // with `inode`, identifies a cgroup across containers
  std::uint64_t inode = 0;
  double cores = 0;

  auto fields() { return std::tie(device, inode, cores); }
};

struct CoreLimits {
  std::string kernel;                   // identifies the machine, whatever its host names
  std::vector<std::uint64_t> affinity;  // a bit for each processor
  std::vector<CpuQuota> quotas;         // of the process's cgroup and of those above it

  auto fields() { return std::tie(kernel, affinity, quotas); }
};

CoreLimits own_core_limits();

// The cores left to `own`, when each processor and each quota is divided evenly among those of
// `everyone` that may use it. `everyone` includes `own`.
double share_of_cores(const CoreLimits& own, std::span<const CoreLimits* const> everyone);

// Migrates the calling thread to another core, and then restores its affinity mask.
void move_to_another_core();

// The number of threads for a share of the cores: its whole cores, and at least one.
std::size_t threads_within(double cores);

// The default number of threads: the affinity mask, capped by the CPU quota and OMP_NUM_THREADS.
std::size_t usable_cores();

}  // namespace treering
