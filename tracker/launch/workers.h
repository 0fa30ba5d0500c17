#pragma once

#include <functional>
#include <optional>
#include <string>

#include "tracker/launch/processes.h"
#include "tracker/server/console.h"
#include "tracker/server/tracker.h"

namespace treering {

// How long processes get to end by themselves: after SIGTERM, or after their worker has exited.
inline constexpr double kGraceSeconds = 3;
// And then for what is left in their pipes, which a process that escaped may hold open.
inline constexpr double kDrainSeconds = 1;
// Between looks at whether they have ended.
inline constexpr double kTidySeconds = 0.02;

// A job's workers on one host. They must not be destroyed while their reactor runs.
class Workers {
 public:
  struct Events {
    std::function<void(Console::Stream, std::string)> on_output;  // in whole lines
    std::function<void(const event::Exited&)> on_exit;
    std::function<bool()> is_paused;  // if so, output should wait
  };

  Workers() = default;
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  virtual ~Workers() = default;

  virtual void start(std::uint32_t task, const Environment& variables) = 0;
  virtual void kill(std::uint32_t task) = 0;

  // The job is over. With `grace`, workers get SIGTERM, and SIGKILL that many seconds later.
  virtual void stop(std::optional<double> grace) = 0;

  // Whether all processes have ended, and their output has been passed on.
  virtual bool is_idle() const = 0;
};

}  // namespace treering
