#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/variables.h"

namespace treering {

inline constexpr const char* kThisHost = "127.0.0.1";

// What srun, mpirun, torchrun or Kubernetes says about the process that it started.
struct Placement {
  std::string scheduler;  // its name, for messages
  std::uint32_t task = 0;
  std::uint32_t workers = 0;  // 0 if the scheduler does not say
  std::string job;            // the same for all tasks, and fit for a file's name
  bool one_host = false;
  // Set if the scheduler never replaces a lost task. It tells the user how to get restarts.
  std::optional<std::string> for_restarts;
};

// If schedulers run inside one another, the innermost one counts.
std::optional<Placement> read_placement(const Variables& variables);

// Returns MASTER_ADDR, if WORLD_SIZE shows that it belongs to this job.
std::optional<std::string> master_of(const Variables& variables, const Placement& placement);

// Returns the tracker's port on that host. MASTER_PORT itself is in use by PyTorch.
std::uint16_t port_beside_master(const Variables& variables);

}  // namespace treering
