#pragma once

#include <stdexcept>

namespace treering {

// The job failed. The command exits with status 1.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The command or its input is wrong, so another try cannot help. The command exits with status 2.
class InputError : public Error {
 public:
  using Error::Error;
};

// This process cannot go on, but a new one could: its GPU failed, for one. A worker exits with
// status 1 and leaves the job running, so that it is restarted.
class WorkerError : public Error {
 public:
  using Error::Error;
};

}  // namespace treering
