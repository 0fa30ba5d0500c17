#pragma once

#include <cmath>
#include <optional>
#include <string_view>

#include "base/error.h"

namespace treering {

// Watches one score for each round.
class EarlyStopping {
 public:
  struct Best {
    std::size_t round = 0;
    double score = 0;
  };

  EarlyStopping(std::size_t patience, bool higher_is_better)
      : patience_(patience), sign_(higher_is_better ? -1 : 1) {}

  void add(std::size_t round, std::string_view name, double score) {
    if (std::isnan(score)) {
      refuse(
          "cannot stop early on {}: it is undefined, as on a set with only one class, or with "
          "predictions that it cannot take\n  next: validate on rows of both classes, or use "
          "another metric",
          name);
    }
    if (!best_ || sign_ * score < sign_ * best_->score) best_ = {round, score};
    last_ = round;
  }

  // The first round with the best score.
  const std::optional<Best>& best() const { return best_; }
  bool has_stalled() const { return best_ && last_ >= best_->round + patience_; }

 private:
  std::size_t patience_;
  double sign_;
  std::optional<Best> best_;
  std::size_t last_ = 0;
};

}  // namespace treering
