#pragma once

// The processors that a process may use, and its share of them among others.

#include <cstdint>
#include <span>
#include <string>
#include <tuple>
#include <vector>

namespace treering {

struct CpuQuota {
  std::uint64_t device = 0;  // with the inode, names a cgroup alike in all containers of a machine
  std::uint64_t inode = 0;
  double cores = 0;

  auto fields() { return std::tie(device, inode, cores); }
};

struct CoreLimits {
  std::string kernel;                   // equal for processes on one machine, whatever its names
  std::vector<std::uint64_t> affinity;  // a bit for each processor
  std::vector<CpuQuota> quotas;         // of the process's cgroup and of those above it

  auto fields() { return std::tie(kernel, affinity, quotas); }
};

CoreLimits own_core_limits();

// The cores left to `own`, when each processor and each quota is divided evenly among those of
// `everyone` that may use it. `everyone` includes `own`.
double share_of_cores(const CoreLimits& own, std::span<const CoreLimits* const> everyone);

// For the calling thread, whose affinity is afterwards what it was.
void move_to_another_core();

// For a share: whole cores, and at least one.
std::size_t threads_within(double cores);

// The default number of threads: the affinity mask, capped by the CPU quota and OMP_NUM_THREADS.
std::size_t usable_cores();

}  // namespace treering
