#pragma once

#include <functional>
#include <optional>

#include "tracker/server/server.h"

namespace treering {

inline constexpr double kLateStartSeconds = 10;

// A tracker for workers that another program starts. It listens as soon as it is constructed.
class StandaloneTracker {
 public:
  StandaloneTracker(const Address& address, const Token& token, const TrackerOptions& options,
                    bool shows_failure, Console::Sink log = {},
                    std::function<void()> on_settled = {});

  const Address& address() const { return server_.address(); }

  // Runs until the job ends. Returns the failure, if there was one. After a failed start, it stays
  // for up to kLateStartSeconds, to tell the tasks that are still starting.
  std::optional<Failure> run();
  // Makes `run` return at once. Any thread may call it.
  void stop() { reactor_.stop(); }
  // Makes `run` return once the log is written and the workers have disconnected, or after a time
  // limit. Any thread may call it.
  void wind_down();

 private:
  void on_end(const std::optional<Failure>& failure);

  Console console_;
  Reactor reactor_;
  TrackerServer server_;
  bool shows_failure_;
  bool ended_ = false;
  bool winding_down_ = false;
  bool lingered_ = false;
  std::optional<Failure> failure_;
};

// Runs a StandaloneTracker until the job ends, and returns the job's exit status. Calls
// `on_listening` once workers can connect.
int serve_job(const Address& address, const Token& token, const TrackerOptions& options,
              const std::function<void(const Address&)>& on_listening);

}  // namespace treering
