#pragma once

#include <functional>
#include <optional>
#include <string>

#include "tracker/launch/processes.h"
#include "tracker/server/console.h"
#include "tracker/server/tracker.h"

namespace treering {

// Processes get this long to exit by themselves, after SIGTERM or after their worker has exited.
inline constexpr double kGraceSeconds = 3;
// Their pipes are then read for this much longer, since a detached process may keep them open.
inline constexpr double kDrainSeconds = 1;
// The interval at which processes are polled for their exit.
inline constexpr double kPollSeconds = 0.02;

// Starts and stops a job's workers on one host. It must not be destroyed while its reactor runs.
class Workers {
 public:
  struct Events {
    std::function<void(Console::Stream, std::string)> on_output;  // receives whole lines
    std::function<void(const event::Exited&)> on_exit;
    std::function<bool()> is_paused;  // returns true while no more output should be read
  };

  Workers() = default;
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  virtual ~Workers() = default;

  virtual void start(std::uint32_t task, const Environment& variables) = 0;
  virtual void kill(std::uint32_t task) = 0;

  // Ends the job. With `grace`, the workers get SIGTERM now and SIGKILL that many seconds later.
  // Without it, they are left to exit by themselves.
  virtual void stop(std::optional<double> grace) = 0;

  // Returns true once all processes have exited and their output has been forwarded.
  virtual bool is_idle() const = 0;
};

}  // namespace treering
