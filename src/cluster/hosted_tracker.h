#pragma once

#include <thread>

#include "tracker/server/standalone.h"

namespace treering {

// Runs a tracker on a thread of task 0, for jobs in which nothing else starts one.
class HostedTracker {
 public:
  // `on_settled` runs when the job is done or has failed, before any worker hears of it.
  // `on_closed` runs last, and is told whether the job got that far.
  struct Hooks {
    Console::Sink print;
    std::function<void()> on_settled;
    std::function<void(bool)> on_closed;
  };

  HostedTracker(const Address& address, const Token& token, const TrackerOptions& options,
                Hooks hooks);
  // Waits briefly, so that the other workers learn how the job ended.
  ~HostedTracker();

  const Address& address() const { return tracker_.address(); }

 private:
  Hooks hooks_;
  bool settled_ = false;
  StandaloneTracker tracker_;
  std::thread thread_;
};

}  // namespace treering
