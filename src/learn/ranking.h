#pragma once

// What one row adds to auc. The same bits on every device.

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

constexpr std::uint32_t rank_key(float prediction) { return order_key(prediction + 0.0F); }

// Some rows with the same prediction.
struct Rank {
  std::uint32_t key = 0;
  ClassWeights weights;
};

}  // namespace treering
