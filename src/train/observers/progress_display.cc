#include "train/observers/progress_display.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"

namespace treering {
namespace {

constexpr double kSecondsBetweenUpdates = 0.1;
constexpr double kRoundsInAverage = 50;

}  // namespace

// After an error, the bar must not stay under the message.
ProgressDisplay::~ProgressDisplay() {
  if (draw_ && !own_draw_) set_bottom_line("");
}

void ProgressDisplay::joined(Session& session, const Group& group) {
  draw_ = nullptr;
  if (group.rank() > 0) return;
  if (own_draw_) {
    draw_ = own_draw_;
  } else if (session.shows_progress()) {
    draw_ = std::bind_front(&Session::show_progress, &session);
  }
}

void ProgressDisplay::entered(Phase phase) {
  if (draw_) draw_({std::string(name_of(phase)), phase == Phase::kReading ? 0.0 : 1.0});
}

bool ProgressDisplay::is_due() {
  if (seconds_between(drawn_) < kSecondsBetweenUpdates) return false;
  drawn_ = Clock::now();
  return true;
}

void ProgressDisplay::read(const std::string& set, double fraction) {
  const std::scoped_lock lock(mutex_);
  if (draw_ && is_due())
    draw_({"reading", fraction, fmt::format("{:.0f}% of {}", 100 * fraction, set)});
}

bool ProgressDisplay::after_round(const FinishedRound& round) {
  if (!draw_ || round.seconds == 0) return false;
  rounds_timed_ = std::min(rounds_timed_ + 1, kRoundsInAverage);
  round_seconds_ += (round.seconds - round_seconds_) / rounds_timed_;
  const std::size_t done = round.index + 1;
  if (!is_due() && rounds_timed_ > 1 && done < round.asked) return false;
  const double left = round_seconds_ * static_cast<double>(round.asked - done);
  std::string detail = fmt::format("{}/{}, {}{} left", done, round.asked,
                                   may_stop_early_ ? "up to " : "", duration_of(left));
  if (const std::vector<SetScore>& scores = round.scores[0]; !scores.empty())
    detail += fmt::format(", {} {:.5f}", round.name_of(scores.back()), scores.back().value);
  draw_({"training", static_cast<double>(done) / static_cast<double>(round.asked), detail});
  return false;
}

void ProgressDisplay::after_training() {
  if (draw_) draw_({});
}

}  // namespace treering
