#pragma once

// Launching inside a Slurm allocation.

#include <optional>
#include <string>
#include <vector>

#include "base/variables.h"
#include "tracker/launch/hosts.h"

namespace treering {

// Whether the process with these variables is a task of srun, given the step's id from them. It is
// not in a batch script, nor in the shell of salloc or `srun --pty`.
bool is_task_of_step(const Variables& variables, const std::optional<std::string>& step);

// The nodes of the allocation in which sbatch or salloc runs us, with its tasks as their slots.
// None outside one, and none in a task of srun, which has only its own share.
std::vector<Host> slurm_allocation();

// The words that run a command once on a node, with all that the allocation has there.
std::vector<std::string> srun_on(const Host& node);

}  // namespace treering
