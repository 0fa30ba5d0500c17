#pragma once

// An upper bound on a split's score, in single precision and from the high halves of the sums. It
// rules out nearly all thresholds, and the exact rule decides among the rest. A bound is kept as
// its bits, which order as it does, and is negative if a child is too light.

#include <bit>
#include <cstdint>

#include "learn/tree/split_rule.h"

namespace treering {

struct ScoreBound {
  // No side's sum, put together from high halves, is further off.
  static constexpr float kError = 4;

  double per_score;
  float lambda;
  float lightest;

  constexpr explicit ScoreBound(const SplitRule& rule)
      : per_score(rule.hessian_unit / rule.gradient_unit / rule.gradient_unit * 0x1p-32),
        lambda(smaller(lowered(rule.lambda / rule.hessian_unit * 0x1p-32), 0x1p60F)),
        lightest(lowered(rule.min_child_weight / rule.hessian_unit * 0x1p-32) - kError) {}

  static constexpr std::int32_t high(std::int64_t sum) {
    return static_cast<std::int32_t>(sum >> 32);
  }

  // What the bound of a split that is to reach `score` must be at least.
  constexpr std::int32_t threshold(double score) const {
    return std::bit_cast<std::int32_t>(lowered(score * per_score));
  }

  // The CPU works this out for a vector of splits at a time.
  constexpr std::int32_t of(GradientSum left, GradientSum total) const {
    const auto size = [](std::int32_t x) { return magnitude(static_cast<float>(x)) + kError; };
    const float gl = size(high(left.gradient));
    const float gr = size(high(total.gradient - left.gradient));
    const auto hl = static_cast<float>(high(left.hessian));
    const auto hr = static_cast<float>(high(total.hessian - left.hessian));
    if (smaller(hl, hr) < lightest) return -1;
    const float dl = hl + lambda;
    const float dr = hr + lambda;
    // gl^2 / dl + gr^2 / dr, and never 0 / 0
    return std::bit_cast<std::int32_t>((gl * gl * dr + gr * gr * dl + kError) / (dl * dr));
  }

 private:
  // By more than all the rounding in a bound.
  static constexpr float lowered(double value) {
    return static_cast<float>(smaller(larger(0.0, value * (1 - 2e-6)), 0x1p100));
  }
};

}  // namespace treering
