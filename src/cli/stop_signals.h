#pragma once

#include <functional>
#include <thread>

namespace treering {

// Makes SIGINT, SIGTERM and SIGHUP end the process with status 128 + N. Results appear whole or not
// at all, so there is nothing to tidy up.
void exit_on_stop_signals();

// While it lives, such a signal first runs `action` on another thread, for a limited time.
class BeforeStopping {
 public:
  explicit BeforeStopping(std::function<void()> action);
  BeforeStopping(const BeforeStopping&) = delete;
  BeforeStopping& operator=(const BeforeStopping&) = delete;
  ~BeforeStopping();

 private:
  std::thread thread_;
};

}  // namespace treering
