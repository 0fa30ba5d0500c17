#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <tuple>
#include <vector>

#include "base/system.h"

namespace treering {

// Those after kTraining are its parts.
enum class Phase : std::uint8_t {
  kStarting,
  kReading,
  kBinning,
  kRecovering,
  kTraining,
  kGradients,
  kHistograms,  // with their exchange, and the search for splits
  kPartitioning,
  kMargins,
  kMetrics,
  kOutput,  // round lines and checkpoints
};

inline constexpr std::array<std::string_view, 11> kPhaseNames = {
    "starting",   "reading",      "binning", "recovering", "training", "gradients",
    "histograms", "partitioning", "margins", "metrics",    "output"};

inline std::string_view name_of(Phase phase) {
  return kPhaseNames.at(static_cast<std::size_t>(phase));
}

// Where one worker's time goes. It is always in exactly one phase.
class Timeline {
 public:
  struct Span {
    Phase phase = Phase::kStarting;
    double begin = 0;
    double end = 0;
    auto fields() { return std::tie(phase, begin, end); }
  };

  struct Round {
    std::uint64_t number = 0;
    double begin = 0;
    double end = 0;
    double waited = 0;  // for peers
    auto fields() { return std::tie(number, begin, end, waited); }
  };

  struct Record {
    std::vector<double> seconds;  // by phase
    std::uint64_t round_count = 0;
    double own_seconds = 0;    // of those rounds, less the waiting
    std::vector<Span> stages;  // up to kTraining
    std::vector<Span> steps;   // the parts of training, as far as they were kept
    std::vector<Round> rounds;
    bool cut_short = false;
    auto fields() {
      return std::tie(seconds, round_count, own_seconds, stages, steps, rounds, cut_short);
    }
  };

  Timeline();

  // From now on, up to so many.
  void keep_steps(std::size_t most) { most_steps_ = most; }

  // A phase that a GPU entered is known only afterwards. It begins no sooner than the last one did.
  void enter(Phase phase, double seconds_ago = 0);
  Phase phase() const { return step_.phase; }

  void begin_round();
  void end_round(std::uint64_t number, double waited);

  // So far, on a clock that now shows `present`.
  Record record(double present);

 private:
  const Clock::time_point start_ = Clock::now();
  Record record_;
  Span step_;
  double round_begin_ = 0;
  std::size_t most_steps_ = 0;
};

inline void enter(Timeline* timeline, Phase phase) {
  if (timeline != nullptr) timeline->enter(phase);
}

}  // namespace treering
