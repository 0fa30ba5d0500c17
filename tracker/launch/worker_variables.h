#pragma once

#include "tracker/launch/launcher.h"

namespace treering {

// What all of a job's workers find in their environment, on any host.
Environment job_variables(const LaunchOptions& options, const Address& tracker,
                          const std::string& token);

// Those, and one worker's own.
Environment task_variables(Environment variables, const LaunchOptions& options, std::uint32_t task,
                           std::uint32_t attempt);

}  // namespace treering
