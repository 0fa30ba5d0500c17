#pragma once

// The one profile of a training: where a worker's time goes, for the summary, the report, the trace
// and the benchmarks.

#include <array>
#include <cstdint>
#include <string_view>
#include <tuple>
#include <vector>

#include "base/system.h"

namespace treering {

enum class Phase : std::uint8_t {
  // The stages of a job.
  kStarting,
  kReading,
  kBinning,
  kRecovering,
  kMoving,  // rows, between workers
  kAside,   // the others train without this worker
  kTraining,
  // The steps of training.
  kGradients,
  kHistograms,
  kPartitioning,
  kMargins,
  kMetrics,
  kOutput,  // round lines, callbacks and checkpoints
  // Parts of kHistograms on the CPU. They overlap with building, so they have totals but no spans.
  kExchange,
  kSearch,
};

inline constexpr std::array<std::string_view, 15> kPhaseNames = {
    "starting", "reading",  "binning",   "recovering", "moving",
    "aside",    "training", "gradients", "histograms", "partitioning",
    "margins",  "metrics",  "output",    "exchange",   "search"};
inline constexpr std::size_t kStagesAndSteps = static_cast<std::size_t>(Phase::kOutput) + 1;

inline std::string_view name_of(Phase phase) {
  return kPhaseNames.at(static_cast<std::size_t>(phase));
}

// A worker is always in exactly one stage or step.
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
    std::vector<double> bytes;    // by phase: the memory traffic that the CPU cannot avoid
    std::uint64_t round_count = 0;
    double own_seconds = 0;  // of those rounds, less the waiting
    std::vector<Span> stages;
    std::vector<Span> steps;  // only as many as `keep_steps` allows
    std::vector<Round> rounds;
    bool cut_short = false;  // some steps were not kept
    auto fields() {
      return std::tie(seconds, bytes, round_count, own_seconds, stages, steps, rounds, cut_short);
    }
  };

  Timeline();

  // From now on, spans are kept for steps too, up to this many.
  void keep_steps(std::size_t most) { most_steps_ = most; }

  // A GPU reports its phases only afterwards, and so gives `seconds_ago`. A phase never begins
  // before the previous one did.
  void enter(Phase phase, double seconds_ago = 0);
  Phase phase() const { return step_.phase; }

  // Adds to a phase's totals, without entering it.
  void add(Phase phase, double seconds, double bytes);

  void begin_round();
  void end_round(std::uint64_t number, double waited);

  // The record so far, with its times on a clock that now shows `present`.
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
