#pragma once

#include <string_view>
#include <system_error>
#include <thread>
#include <utility>

#include "base/error.h"

namespace treering {

// Starts a thread, or fails with advice. `purpose` completes "cannot start a thread to ...".
template <class Body>
std::thread start_thread(std::string_view purpose, Body&& body) {
  try {
    return std::thread(std::forward<Body>(body));
  } catch (const std::system_error& error) {
    fail(
        "cannot start a thread to {}: {}\n  next: raise the limit on processes (ulimit -u, or a "
        "container's pids.max) or on memory (ulimit -v)",
        purpose, error.code().message());
  }
}

}  // namespace treering
