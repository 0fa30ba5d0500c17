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

}  // namespace treering
