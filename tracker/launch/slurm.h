#pragma once

// Finds the nodes of a Slurm allocation, and runs commands on them.

#include <optional>
#include <string>
#include <vector>

#include "base/variables.h"
#include "tracker/launch/hosts.h"

namespace treering {

// Returns true if the process with these variables is a task of srun. `step` is its SLURM_STEP_ID.
// A batch script is not such a task, and neither is a command in the shell of salloc or `srun
// --pty`.
bool is_task_of_step(const Variables& variables, const std::optional<std::string>& step);

// Returns the nodes of the enclosing sbatch or salloc allocation, with a slot for each task. The
// list is empty outside an allocation, and in a task of srun, which may use only its own resources.
std::vector<Host> slurm_allocation();

// Returns the srun command that runs a program once on the node, with all the job's resources
// there.
std::vector<std::string> srun_on(const Host& node);

}  // namespace treering
