#include "cluster/hosted_tracker.h"

#include "base/log.h"
#include "base/start_thread.h"

namespace treering {

HostedTracker::HostedTracker(const Address& address, const Token& token,
                             const TrackerOptions& options, Hooks hooks)
    : hooks_(std::move(hooks)),
      tracker_(address, token, options, /*shows_failure=*/false, hooks_.print, [this] {
        if (!std::exchange(settled_, true) && hooks_.on_settled) hooks_.on_settled();
      }) {
  thread_ = start_thread("run the tracker", [this] {
    try {
      tracker_.run();
      if (hooks_.on_closed) hooks_.on_closed(settled_);
    } catch (const std::exception& error) {
      log_error(fmt::format("the tracker in task 0 failed: {}", error.what()));
    }
  });
}

HostedTracker::~HostedTracker() {
  tracker_.wind_down();
  thread_.join();
}

}  // namespace treering
