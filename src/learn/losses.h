#pragma once

// What one row adds to a metric. The same bits on every device: see base/arithmetic.h.

#include <array>
#include <cstdint>
#include <string_view>

#include "base/arithmetic.h"
#include "model/objective.h"

namespace treering {

enum class Metric : std::uint8_t { kRmse, kMae, kLogloss, kError, kMlogloss, kMerror, kAuc };

inline constexpr std::array<std::string_view, 7> kMetricNames = {
    "rmse", "mae", "logloss", "error", "mlogloss", "merror", "auc"};

constexpr std::string_view name_of(Metric metric) {
  return kMetricNames[static_cast<std::size_t>(metric)];
}

constexpr double surprise(double probability) { return -exact_log(larger(probability, 1e-16)); }

// For every metric but auc, which is no sum over rows.
template <Metric kMetric>
constexpr double row_loss(Scores<const float> predictions, std::size_t row, float label) {
  const double prediction = predictions.data[row];
  if constexpr (kMetric == Metric::kRmse) {
    return (prediction - label) * (prediction - label);
  } else if constexpr (kMetric == Metric::kMae) {
    return magnitude(prediction - label);
  } else if constexpr (kMetric == Metric::kLogloss) {
    return label * surprise(prediction) + (1.0 - label) * surprise(1.0 - prediction);
  } else if constexpr (kMetric == Metric::kError) {
    return prediction > 0.5 ? 1.0 - label : label;
  } else if constexpr (kMetric == Metric::kMlogloss) {
    return surprise(predictions.output(static_cast<std::size_t>(label))[row]);
  } else {
    static_assert(kMetric == Metric::kMerror);
    return best_output(predictions, row) == static_cast<std::size_t>(label) ? 0 : 1;
  }
}

}  // namespace treering
