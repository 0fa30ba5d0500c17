#pragma once

// Observers follow a training: they print its rounds, draw its bar, stop it early, or call the
// user's callbacks. Every rank has its own. Each receives every round once and in order, including
// rounds that were replayed from peers or from a store. None may make a collective call.

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "collective/session.h"
#include "learn/timeline.h"
#include "train/evaluate.h"

namespace treering {

struct RunRecord;

struct FinishedRound {
  enum class Origin : std::uint8_t {
    kTrained,
    kMissed,  // the job trained it while this worker was away
    kStored,  // an earlier job trained it
  };

  std::size_t index = 0;   // among the rounds that were asked for
  std::size_t asked = 0;   // the number of those
  std::size_t number = 0;  // in the model, which may have had rounds before
  Origin origin = Origin::kTrained;
  double seconds = 0;                             // spent on training it, or 0 if unknown
  std::span<const std::vector<SetScore>> scores;  // by fold
  std::span<const std::string> set_names;

  // As in "valid-rmse".
  std::string name_of(const SetScore& score) const {
    return set_names[score.set] + "-" + score.metric;
  }
};

class Observer {
 public:
  virtual ~Observer() = default;

  // Called in each generation of the job, before rows are loaded. It may refuse with an InputError.
  virtual void joined(Session& /*session*/, const Group& /*group*/) {}

  // Reading or binning has begun, for the first time.
  virtual void entered(Phase /*phase*/) {}

  // Called on any thread while a set is read.
  virtual void read(const std::string& /*set*/, double /*fraction*/) {}

  // If either returns true on any rank, all ranks stop.
  virtual bool before_round() { return false; }
  virtual bool after_round(const FinishedRound& /*round*/) { return false; }

  // The last round is over. A fault can still follow, and then this is called again.
  virtual void after_training() {}

  // Called on rank 0 after the model was saved, if the training is recorded.
  virtual void recorded(const RunRecord& /*run*/) {}
};

}  // namespace treering
