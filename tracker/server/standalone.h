#pragma once

#include <functional>
#include <optional>

#include "tracker/server/server.h"

namespace treering {

// A tracker for workers that something else starts. It listens from the start.
class StandaloneTracker {
 public:
  StandaloneTracker(const Address& address, const Token& token, const TrackerOptions& options,
                    bool shows_failure, Console::Sink log = {},
                    std::function<void()> on_settled = {});

  const Address& address() const { return server_.address(); }

  // Until the job ends. Returns why it failed, if it did.
  std::optional<Failure> run();
  // From any thread.
  void stop() { reactor_.stop(); }
  // Likewise, but once the workers have left, or have had a moment to, and the log is written.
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

// Runs one until the job ends. Calls `on_listening` once it can be reached, and returns the job's
// exit status.
int serve_job(const Address& address, const Token& token, const TrackerOptions& options,
              const std::function<void(const Address&)>& on_listening);

}  // namespace treering
