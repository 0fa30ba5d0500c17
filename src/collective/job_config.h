#pragma once

#include <cstdint>
#include <optional>

#include "net/messages.h"
#include "net/token.h"

namespace treering {

// How a worker finds its job.
struct JobConfig {
  Address tracker;
  Token token;
  std::uint32_t task = 0;
  std::uint32_t attempt = 0;
  std::uint32_t workers = 0;  // 0 if unknown
  double connect_timeout = JobTimeouts{}.silence;
  double stall_timeout = 3600;

  // Nothing if the environment describes no job.
  static std::optional<JobConfig> from_environment();
};

// A positive number of seconds from a variable, or `otherwise` if it is not set.
double seconds_from_environment(const char* name, double otherwise);

}  // namespace treering
