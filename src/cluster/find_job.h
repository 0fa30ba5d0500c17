#pragma once

// How a process finds the job that it was started in. See docs/clusters.md.

#include <optional>

#include "base/variables.h"
#include "collective/job_config.h"

namespace treering {

// Returns nothing if the variables describe no job. Otherwise it waits until the job's tracker can
// be reached. Task 0 hosts a tracker if there is none, for as long as the result or a copy lives.
// Without `needs_task`, DMLC_TASK_ID may be missing or be a name, and the tracker chooses the task.
std::optional<JobConfig> find_job(const Variables& variables = Variables(), bool needs_task = true);

// For a scheduler's task that fails before it can call `find_job`. It spends up to a few seconds on
// giving the other tasks the cause, so that they do not wait for it.
void announce_failed_start(const Failure& failure);

// If this process is one of a job's several workers, returns the name of what started it.
std::optional<std::string> enclosing_job();

}  // namespace treering
