#pragma once

// XGBoost's formulas for gain and leaf weight, applied to exact integer sums, and a total order on
// candidate splits. The CPU and the GPU kernels share this code, so they choose the same split.

#include <cstdint>

#include "learn/objectives/gradients.h"

namespace treering {

enum class Missing : std::uint8_t { kRight, kLeft };

// A candidate split. For a numeric column, `position` is the number of bins that go left. For a
// one-against-rest split it is the category's code. For other categorical splits it is the length
// of the run of sorted categories that goes right.
struct Candidate {
  GradientSum left;
  double score = -0x1p1023;  // the sum of both children's scores
  std::uint32_t feature = kNone;
  std::uint32_t position = 0;
  std::uint32_t pass = 0;  // which of a feature's two scans found it
  Missing missing = Missing::kRight;
  bool from_the_top = false;  // true if XGBoost's scan goes from high positions to low

  static constexpr std::uint32_t kNone = UINT32_MAX;

  constexpr bool found() const { return feature != kNone; }

  // This is a total order, so the winner does not depend on who tries which candidates, or when.
  // Ties go to the candidate that XGBoost visits first, so that our thresholds match its own.
  constexpr bool beats(const Candidate& other) const {
    if (score != other.score) return score > other.score;
    if (feature != other.feature) return feature < other.feature;
    if (pass != other.pass) return pass < other.pass;
    return from_the_top ? position > other.position : position < other.position;
  }
};

// The range of leaf weights that monotone constraints allow in a node's subtree.
struct WeightLimits {
  double lowest = -0x1p1023;
  double highest = 0x1p1023;
};

struct SplitRule {
  double lambda = 1;
  double alpha = 0;
  double min_child_weight = 1;
  double max_delta_step = 0;
  std::uint32_t max_cat_to_onehot = 4;
  std::uint32_t max_cat_threshold = 64;
  double gradient_unit = 1;
  double hessian_unit = 1;
  bool monotone = false;  // true if monotone_constraints is set
  WeightLimits limits;
  // The sign that (right weight - left weight) must have in this column, or 0 for any.
  std::int8_t direction = 0;

  constexpr SplitRule within(WeightLimits of_node, std::int8_t of_column = 0) const {
    SplitRule rule = *this;
    rule.limits = of_node;
    rule.direction = of_column;
    return rule;
  }

  constexpr double gradient(GradientSum sum) const {
    return static_cast<double>(sum.gradient) * gradient_unit;
  }
  constexpr double hessian(GradientSum sum) const {
    return static_cast<double>(sum.hessian) * hessian_unit;
  }

  constexpr bool may_be_child(GradientSum sum) const {
    return sum.hessian > 0 && hessian(sum) >= min_child_weight;
  }

  constexpr bool may_be_split(GradientSum sum) const { return may_be_child({0, sum.hessian / 2}); }

  // Returns the leaf weight before the monotone limits are applied.
  constexpr double unconstrained_weight(GradientSum sum) const {
    if (sum.hessian <= 0) return 0;
    const double free = -soft_threshold(gradient(sum)) / (hessian(sum) + lambda);
    return max_delta_step == 0 ? free : smaller(larger(free, -max_delta_step), max_delta_step);
  }

  constexpr double weight(GradientSum sum) const {
    return smaller(larger(unconstrained_weight(sum), limits.lowest), limits.highest);
  }

  // Returns twice the drop in loss if these rows become one leaf. It is at most g^2 / (h + lambda).
  constexpr double score(GradientSum sum) const {
    if (sum.hessian <= 0) return 0;
    const double g = gradient(sum);
    const double h = hessian(sum) + lambda;
    if (max_delta_step == 0 && !monotone) return soft_threshold(g) * soft_threshold(g) / h;
    const double w = weight(sum);
    return -(2 * g * w + h * w * w + 2 * alpha * magnitude(w));
  }

  // Scores `candidate`, and stores it in `best` if it is allowed and better. Returns true if so.
  constexpr bool consider(Candidate candidate, GradientSum total, Candidate& best) const {
    const GradientSum right = total - candidate.left;
    if (!may_be_child(candidate.left) || !may_be_child(right)) return false;
    candidate.score = score(candidate.left) + score(right);
    if (!candidate.beats(best)) return false;
    if (direction != 0 && direction * (weight(right) - weight(candidate.left)) < 0) return false;
    best = candidate;
    return true;
  }

 private:
  constexpr double soft_threshold(double g) const { return g - smaller(larger(g, -alpha), alpha); }
};

}  // namespace treering
