#pragma once

#include <optional>
#include <string_view>

#include "train/front.h"
#include "train/observers/observer.h"

namespace treering {

// Whether higher scores are better for a metric of this name. It is exact for the built-in metrics,
// and a guess for a user's own.
bool is_maximised(std::string_view metric);

// The rule of early stopping, for every interface. It watches one score in each round.
class EarlyStopping {
 public:
  struct Best {
    std::size_t round = 0;
    double score = 0;
  };

  // Training stops after `patience` rounds in which no score beat the best by over `min_delta`.
  EarlyStopping(std::size_t patience, bool maximise, double min_delta = 0)
      : patience_(patience), sign_(maximise ? -1 : 1), min_delta_(min_delta) {}

  // Returns true if this round is the new best. Any number is better than NaN.
  bool add(std::size_t round, double score);

  const std::optional<Best>& best() const { return best_; }
  std::size_t rounds_since_best() const { return rounds_since_best_; }
  bool should_stop() const { return best_ && rounds_since_best_ >= patience_; }

  // Records the best round in the model's attributes best_iteration and best_score.
  void mark(Model& model) const;

 private:
  std::size_t patience_;
  double sign_;
  double min_delta_;
  std::optional<Best> best_;
  std::size_t rounds_since_best_ = 0;
};

void forget_best_round(Model& model);

// Applies the rule to the last metric of the last set, and marks the front's model.
class StopEarly final : public Observer {
 public:
  StopEarly(Front& front, std::size_t patience, std::optional<bool> maximise = std::nullopt)
      : front_(front), patience_(patience), maximise_(maximise) {}

  bool after_round(const FinishedRound& round) override;

 private:
  Front& front_;
  std::size_t patience_;
  std::optional<bool> maximise_;
  std::optional<EarlyStopping> rule_;
};

}  // namespace treering
