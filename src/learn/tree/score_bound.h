#pragma once

// A cheap upper bound on a split's score, computed in single precision from the high 32 bits of the
// sums. It rules out nearly all thresholds, and SplitRule scores the rest exactly. A bound is
// returned as the bits of its float, which compare in the same order. It is negative if a child is
// certainly below min_child_weight.

#include <bit>
#include <cstdint>

#include "learn/tree/split_rule.h"

namespace treering {

struct ScoreBound {
  // The largest error in a child's sum that comes from dropping the low 32 bits.
  static constexpr float kError = 4;

  double per_score;
  float lambda;
  float min_hessian;

  constexpr explicit ScoreBound(const SplitRule& rule)
      : per_score(rule.hessian_unit / rule.gradient_unit / rule.gradient_unit * 0x1p-32),
        lambda(smaller(lowered(rule.lambda / rule.hessian_unit * 0x1p-32), 0x1p60F)),
        min_hessian(lowered(rule.min_child_weight / rule.hessian_unit * 0x1p-32) - kError) {}

  static constexpr std::int32_t high(std::int64_t sum) {
    return static_cast<std::int32_t>(sum >> 32);
  }

  // Returns the value that a split's bound must reach for the split to be able to reach `score`.
  constexpr std::int32_t threshold(double score) const {
    return std::bit_cast<std::int32_t>(lowered(score * per_score));
  }

  // The CPU has a SIMD version of this in cpu/search_kernels.inc.
  constexpr std::int32_t of(GradientSum left, GradientSum total) const {
    const auto size = [](std::int32_t x) { return magnitude(static_cast<float>(x)) + kError; };
    const float gl = size(high(left.gradient));
    const float gr = size(high(total.gradient - left.gradient));
    const auto hl = static_cast<float>(high(left.hessian));
    const auto hr = static_cast<float>(high(total.hessian - left.hessian));
    if (smaller(hl, hr) < min_hessian) return -1;
    const float dl = hl + lambda;
    const float dr = hr + lambda;
    // This is gl^2 / dl + gr^2 / dr, arranged so that it is never 0 / 0.
    return std::bit_cast<std::int32_t>((gl * gl * dr + gr * gr * dl + kError) / (dl * dr));
  }

 private:
  // Lowers a value by more than the total rounding error of a bound.
  static constexpr float lowered(double value) {
    return static_cast<float>(smaller(larger(0.0, value * (1 - 2e-6)), 0x1p100));
  }
};

}  // namespace treering
