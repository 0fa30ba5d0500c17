#pragma once

#include "tracker/launch/launcher.h"

namespace treering {

// Returns the environment variables that all workers of a job get, on any host.
Environment job_variables(const LaunchOptions& options, const Address& tracker,
                          const std::string& token);

// Adds the variables of one worker to those of its job.
Environment task_variables(Environment variables, const LaunchOptions& options, std::uint32_t task,
                           std::uint32_t attempt);

}  // namespace treering
