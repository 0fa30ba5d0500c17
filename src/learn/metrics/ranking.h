#pragma once

// The arithmetic of auc and aucpr. All sums are integers, so every device gets the same bits.

#include <cstdint>

#include "base/fixed_point.h"

namespace treering {

struct ClassWeights {
  std::int64_t positive = 0;
  std::int64_t negative = 0;

  constexpr ClassWeights operator+(const ClassWeights& other) const {
    return {positive + other.positive, negative + other.negative};
  }
};

constexpr ClassWeights class_weights(float label, float weight, double weight_scale) {
  const double scaled = weight * weight_scale;
  return {to_fixed_positive(scaled * label), to_fixed_positive(scaled * (1.0 - label))};
}

// Returns the label for one output's curve. With classes, each curve is one class against the rest.
constexpr float label_for_curve(float label, bool classes, std::uint32_t output) {
  if (!classes) return label;
  return label == static_cast<float>(output) ? 1 : 0;
}

// Returns an integer that sorts as the prediction does. All NaNs get the lowest key, since devices
// differ in their NaN bits.
constexpr std::uint32_t rank_key(float prediction) {
  return is_nan(prediction) ? 0 : order_key(prediction + 0.0F);
}

// The `rank_key` and the total weights of one or more rows with the same prediction.
struct CurveStep {
  std::uint32_t key = 0;
  ClassWeights weights;
};

// The area under a curve, before it is normalised to [0, 1].
struct Area {
  // For auc, this is twice the weight of the correctly ordered pairs. For aucpr, it is the sum of
  // `precision_over`.
  __int128 sum = 0;
  ClassWeights total;

  constexpr Area& operator+=(const Area& other) {
    sum += other.sum;
    total = total + other.total;
    return *this;
  }
};

// Integrates precision over the positive weight in `step`, the rows that share one prediction, and
// rounds to an integer. `above` is the weight of the rows with higher predictions. As in XGBoost,
// positive and negative rows are taken to be evenly mixed within the step.
constexpr std::int64_t precision_over(ClassWeights step, ClassWeights above) {
  if (step.positive == 0) return 0;
  const auto before = static_cast<double>(above.positive + above.negative);
  const auto passed = static_cast<double>(step.positive + step.negative);
  auto area = static_cast<double>(step.positive);
  const double rate = area / passed;
  if (before > 0)
    area += (static_cast<double>(above.positive) - rate * before) * exact_log(1 + passed / before);
  // NOLINTNEXTLINE(bugprone-incorrect-roundings): kernels have no constexpr llround
  return static_cast<std::int64_t>(rate * area + 0.5);
}

}  // namespace treering
