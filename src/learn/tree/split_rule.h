#pragma once

// XGBoost's gain and leaf weight over exact sums, and the order of splits. The same bits on every
// device.

#include <cstdint>

#include "learn/objectives/gradients.h"

namespace treering {

enum class Missing : std::uint8_t { kRight, kLeft };

// A way to split a node. For a number, `position` is how many bins go left. For one category
// against the rest it is that category, and else the length of a run of ordered categories.
struct Candidate {
  GradientSum left;
  double score = -0x1p1023;  // of both children
  std::uint32_t feature = kNone;
  std::uint32_t position = 0;
  std::uint32_t pass = 0;  // which of a feature's two scans found it
  Missing missing = Missing::kRight;
  bool from_the_top = false;  // the scan ran from high positions to low ones

  static constexpr std::uint32_t kNone = UINT32_MAX;

  constexpr bool found() const { return feature != kNone; }

  // A total order, so it cannot matter who looks at which candidates, or when. Ties go to the one
  // that XGBoost meets first, which puts thresholds where it does.
  constexpr bool beats(const Candidate& other) const {
    if (score != other.score) return score > other.score;
    if (feature != other.feature) return feature < other.feature;
    if (pass != other.pass) return pass < other.pass;
    return from_the_top ? position > other.position : position < other.position;
  }
};

// The weights that monotone constraints leave to a node and all below it.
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
  bool monotone = false;  // whether the rest counts
  WeightLimits limits;
  std::int8_t direction =
      0;  // of the column: the sign that the right weight less the left must have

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

  // Whatever the limits.
  constexpr double free_weight(GradientSum sum) const {
    if (sum.hessian <= 0) return 0;
    const double free = -shrunk(gradient(sum)) / (hessian(sum) + lambda);
    return max_delta_step == 0 ? free : smaller(larger(free, -max_delta_step), max_delta_step);
  }

  constexpr double weight(GradientSum sum) const {
    return smaller(larger(free_weight(sum), limits.lowest), limits.highest);
  }

  // Twice the drop in loss if these rows become one leaf. Never above g^2 / (h + lambda).
  constexpr double score(GradientSum sum) const {
    if (sum.hessian <= 0) return 0;
    const double g = gradient(sum);
    const double h = hessian(sum) + lambda;
    if (max_delta_step == 0 && !monotone) return shrunk(g) * shrunk(g) / h;
    const double w = weight(sum);
    return -(2 * g * w + h * w * w + 2 * alpha * magnitude(w));
  }

  // Scores `candidate`, and makes it `best` if it is allowed and better. Returns whether it did.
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
  constexpr double shrunk(double g) const { return g - smaller(larger(g, -alpha), alpha); }
};

}  // namespace treering
