#pragma once

// What rows add to auc and aucpr. All sums are integers, so every device gets the same bits.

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

// The label for the curve of one output. With classes, that output's class is against the rest.
constexpr float label_for_curve(float label, bool classes, std::uint32_t output) {
  if (!classes) return label;
  return label == static_cast<float>(output) ? 1 : 0;
}

// Sorts as the prediction does. Devices differ in their NaNs, so all NaNs get the lowest key.
constexpr std::uint32_t rank_key(float prediction) {
  return is_nan(prediction) ? 0 : order_key(prediction + 0.0F);
}

// Some rows with the same prediction.
struct Rank {
  std::uint32_t key = 0;
  ClassWeights weights;
};

// The area under a curve, before it is divided by the largest possible one.
struct Area {
  // For auc, twice the weight of the pairs that are in order. For aucpr, see `precision_over`.
  __int128 sum = 0;
  ClassWeights total;

  constexpr Area& operator+=(const Area& other) {
    sum += other.sum;
    total = total + other.total;
    return *this;
  }
};

// The integral of precision over the positive weight of rows with one prediction, rounded to a unit
// of weight. `above` is the rows with higher predictions. Within the step, positive and negative
// rows come at an even rate, as in XGBoost.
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
