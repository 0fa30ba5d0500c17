#pragma once

// How a process finds the job that it was started in. See docs/clusters.md.

#include <optional>

#include "base/variables.h"
#include "collective/job_config.h"

namespace treering {

// Nothing if the variables describe no job. Otherwise it waits until the job's tracker can be
// reached, and in task 0 hosts one if nobody else does. That lasts while the result or a copy does.
std::optional<JobConfig> find_job(const Variables& variables = Variables());

// Likewise, but DMLC_TASK_ID may be left out, or be a name.
std::optional<JobConfig> find_job_for_any_task(const Variables& variables);

// What started this process as one of several, if anything did.
std::optional<std::string> enclosing_job();

}  // namespace treering
