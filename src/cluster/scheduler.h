#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/variables.h"

namespace treering {

inline constexpr const char* kThisHost = "127.0.0.1";

// What srun, mpirun, torchrun or Kubernetes says about the process that it started.
struct Placement {
  std::string scheduler;  // as the user knows it
  std::uint32_t task = 0;
  std::uint32_t workers = 0;  // 0 if it does not say
  std::string job;            // the same for all tasks, and fit for a file's name
  bool one_host = false;
  // If it never starts a lost task again beside the others: what would.
  std::optional<std::string> for_restarts;
};

// Of schedulers that run inside one another, the innermost.
std::optional<Placement> read_placement(const Variables& variables);

// MASTER_ADDR, if it speaks of this job.
std::optional<std::string> master_of(const Variables& variables, const Placement& placement);

// The tracker's on that host. MASTER_PORT itself is PyTorch's.
std::uint16_t port_beside_master(const Variables& variables);

}  // namespace treering
