#pragma once

// What a process does on SIGINT, SIGTERM and SIGHUP.

#include <functional>

namespace treering {

// Makes these signals end the process with status 128 + N. Results appear whole or not at all, so
// there is nothing to clean up.
void exit_on_stop_signals();

// While it lives, such a signal first runs `action` on another thread, for a limited time. The
// signal then goes to the program's own handler, or without one ends the process with status
// 128 + N. A signal that the program ignores stays ignored. Several may live at once.
class BeforeStopping {
 public:
  explicit BeforeStopping(std::function<void()> action);
  BeforeStopping(const BeforeStopping&) = delete;
  BeforeStopping& operator=(const BeforeStopping&) = delete;
  ~BeforeStopping();

 private:
  std::function<void()> action_;
};

}  // namespace treering
