#pragma once

// The one job of a process that uses Rabit's API, which has no handles.

#include <exception>

#include "treering/collective.h"

namespace rabit::worker {

void start(int argc, char** argv);
void finish();

// Before `start` and after `finish`, this is a job of one worker.
treering::Communicator& job();

// Call this before each collective that `mock=` counts. It may kill the process.
void count_call(const char* name);
void restart_count();

[[noreturn]] void exit_with(const std::exception& error);

}  // namespace rabit::worker
