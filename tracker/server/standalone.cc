#include "tracker/server/standalone.h"

#include "base/log.h"

namespace treering {
namespace {

// After the job's end, workers get this long to receive the outcome and disconnect.
constexpr double kLingerSeconds = 2;
constexpr double kLastLinesSeconds = 30;  // the longest wait for a stalled reader of the log

}  // namespace

StandaloneTracker::StandaloneTracker(const Address& address, const Token& token,
                                     const TrackerOptions& options, bool shows_failure,
                                     Console::Sink log, std::function<void()> on_settled)
    : console_(std::move(log)),
      server_(reactor_, console_, address, token, options,
              {.on_end = [this](const std::optional<Failure>& failure) { on_end(failure); },
               .on_settled = std::move(on_settled)}),
      shows_failure_(shows_failure) {}

void StandaloneTracker::wind_down() {
  reactor_.post([this] {
    winding_down_ = true;
    reactor_.after(kLingerSeconds, [this] { lingered_ = true; });
    reactor_.after(kLastLinesSeconds, [this] { stop(); });
  });
}

void StandaloneTracker::on_end(const std::optional<Failure>& failure) {
  if (failure && shows_failure_)
    console_.write(Console::Stream::kErrors, error_line(failure->message));
  ended_ = true;
  failure_ = failure;
  reactor_.after(kLingerSeconds, [this] { lingered_ = true; });
}

std::optional<Failure> StandaloneTracker::run() {
  const Clock::time_point began = Clock::now();
  Clock::time_point told = began;
  reactor_.every(Tracker::kTickSeconds / 5, [&] {
    if (server_.has_tasks_to_tell() && seconds_between(began) < kLateStartSeconds) {
      told = Clock::now();
      return;
    }
    const bool has_lingered = lingered_ && seconds_between(told) > kLingerSeconds;
    if ((ended_ || winding_down_) && (has_lingered || !server_.has_connections()) &&
        console_.is_idle())
      stop();
  });
  reactor_.run();
  return ended_ ? failure_
                : Failure{kExitFailed, "the tracker was stopped before the job was done"};
}

int serve_job(const Address& address, const Token& token, const TrackerOptions& options,
              const std::function<void(const Address&)>& on_listening) {
  StandaloneTracker tracker(address, token, options, /*shows_failure=*/true);
  on_listening(tracker.address());
  const std::optional<Failure> failure = tracker.run();
  return failure ? failure->status : 0;
}

}  // namespace treering
