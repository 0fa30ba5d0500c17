#pragma once

// Finds a running job's tracker from outside the job, and asks it for the job's status.

#include <string>

#include "net/messages.h"
#include "net/token.h"

namespace treering {

struct RunningJob {
  Address tracker;
  Token token;
};

// Reads the environment of a worker, or of the workers that a launcher has started on this machine.
RunningJob job_of_process(int pid);

// Finds a scheduler's job by the name of its address file.
RunningJob job_named(const std::string& name);

message::Status ask_for_status(const RunningJob& job);

}  // namespace treering
