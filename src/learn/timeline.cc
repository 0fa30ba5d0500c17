#include "learn/timeline.h"

#include <algorithm>

namespace treering {
namespace {

constexpr std::size_t kMostStages = 1000;

}  // namespace

Timeline::Timeline()
    : record_{.seconds = std::vector<double>(kPhaseNames.size()),
              .bytes = std::vector<double>(kPhaseNames.size()),
              .stages = {{}}} {}

void Timeline::enter(Phase phase, double seconds_ago) {
  const double now = std::max(seconds_between(start_) - seconds_ago, step_.begin);
  step_.end = record_.stages.back().end = now;
  record_.seconds[static_cast<std::size_t>(step_.phase)] += now - step_.begin;
  if (step_.phase > Phase::kTraining) {
    record_.seconds[static_cast<std::size_t>(Phase::kTraining)] += now - step_.begin;
    if (record_.steps.size() < most_steps_) record_.steps.push_back(step_);
  }
  step_ = {phase, now, now};
  const Phase stage = std::min(phase, Phase::kTraining);
  if (stage != record_.stages.back().phase && record_.stages.size() < kMostStages)
    record_.stages.push_back({stage, now, now});
}

void Timeline::add(Phase phase, double seconds, double bytes) {
  record_.seconds[static_cast<std::size_t>(phase)] += seconds;
  record_.bytes[static_cast<std::size_t>(phase)] += bytes;
}

void Timeline::begin_round() {
  enter(Phase::kGradients);
  round_begin_ = step_.begin;
}

void Timeline::end_round(std::uint64_t number, double waited) {
  enter(Phase::kOutput);
  ++record_.round_count;
  record_.own_seconds += step_.begin - round_begin_ - waited;
  if (record_.steps.size() < most_steps_) {
    record_.rounds.push_back({number, round_begin_, step_.begin, waited});
  } else {
    record_.cut_short = most_steps_ > 0;
  }
}

Timeline::Record Timeline::record(double present) {
  enter(step_.phase);
  Record moved = record_;
  const auto move = [by = present - step_.begin](auto& spans) {
    for (auto& span : spans) {
      span.begin = std::max(span.begin + by, 0.0);
      span.end = std::max(span.end + by, 0.0);
    }
  };
  move(moved.stages);
  move(moved.steps);
  move(moved.rounds);
  return moved;
}

}  // namespace treering
