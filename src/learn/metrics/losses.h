#pragma once

// The loss that one row adds to a metric. The CPU and the GPU kernels share this code, so they get
// the same bits; see base/arithmetic.h.

#include <cstdint>
#include <limits>

#include "learn/objectives/row_gradient.h"

namespace treering {

enum class Metric : std::uint8_t {
  // These are sums over rows.
  kRmse,
  kMae,
  kLogloss,
  kError,
  kMlogloss,
  kMerror,
  kRmsle,
  kMape,
  kMphe,
  kQuantile,
  kPoisson,
  kGamma,
  kGammaDeviance,
  kTweedie,
  kSurvival,
  kInInterval,
  kRootResidual,  // internal: its mean is the square root of Spread::size
  // These depend on the order of predictions.
  kAuc,
  kAucpr,
  kNdcg,
  kMap,
  kPrecision,
};
inline constexpr std::size_t kRowMetrics = static_cast<std::size_t>(Metric::kAuc);

constexpr bool is_sum_over_rows(Metric metric) { return metric < Metric::kAuc; }
constexpr bool is_over_classes(Metric metric) {
  return metric == Metric::kMlogloss || metric == Metric::kMerror;
}
constexpr bool is_over_intervals(Metric metric) {
  return metric == Metric::kSurvival || metric == Metric::kInInterval;
}

struct RowMetric {
  Metric kind = Metric::kRmse;
  float at = 0;  // error's threshold, or tweedie-nloglik's power

  constexpr std::size_t sums(std::size_t outputs) const {
    return is_over_classes(kind) ? 1 : outputs;
  }

  // Returns the link function that is applied to margins before `row_loss`.
  constexpr LinkFunction link(Objective objective) const {
    if (kind == Metric::kLogloss && objective == Objective::kLogitRaw)
      return LinkFunction::kSigmoid;
    return kind == Metric::kSurvival || kind == Metric::kRootResidual ? LinkFunction::kIdentity
                                                                      : link_of(objective);
  }
};

namespace loss_of {

constexpr double squared(double x) { return x * x; }
constexpr double log_above(double x, double floor) { return exact_log(larger(x, floor)); }
constexpr double negative_log(double probability) { return -log_above(probability, 1e-16); }

constexpr double pinball(double excess, double level) {
  return excess > 0 ? (1 - level) * excess : -level * excess;
}

constexpr double gamma_deviance(double value, double label) {
  const double ratio = larger(label + 1e-6, 1e-6) / larger(value + 1e-6, 1e-6);
  return 2 * (ratio - exact_log(ratio) - 1);
}

constexpr double tweedie(double value, double label, double power) {
  const double log = log_above(value, 1e-38);
  return wide_exp((2 - power) * log) / (2 - power) -
         label * wide_exp((1 - power) * log) / (1 - power);
}

[[gnu::always_inline]] constexpr double any(RowMetric metric, const Loss& loss,
                                            const LossRow& row) {
  const double value = row.value;
  const double label = row.label;
  const double slope = loss.huber_slope;
  switch (metric.kind) {
    case Metric::kRmse: return squared(value - label);
    case Metric::kMae: return magnitude(value - label);
    case Metric::kLogloss:
      return label * negative_log(value) + (1.0 - label) * negative_log(1.0 - value);
    case Metric::kError: return value > metric.at ? 1.0 - label : label;
    case Metric::kRmsle: return squared(log_above(value + 1, 1e-6) - log_above(label + 1, 1e-16));
    case Metric::kMape: return magnitude((value - label) / label);
    case Metric::kMphe:
      return slope * slope * (square_root(1 + squared((value - label) / slope)) - 1);
    case Metric::kQuantile: return pinball(value - label, loss.quantiles[row.output]);
    case Metric::kPoisson:
      return log_factorial(larger(label, 0.0)) + larger(value, 1e-16) + label * negative_log(value);
    case Metric::kGamma: return label / larger(value, 1e-6) + log_above(value, 1e-6);
    case Metric::kGammaDeviance: return gamma_deviance(value, label);
    case Metric::kTweedie: return tweedie(value, label, metric.at);
    case Metric::kSurvival:
      return -log_above(
          survival(loss.noise, loss.noise_scale, row.value, row.label, row.upper_bound).likelihood,
          1e-12);
    case Metric::kInInterval: return value >= label && value <= row.upper_bound ? 1 : 0;
    default: return square_root(magnitude(value - label));
  }
}

}  // namespace loss_of

// Returns the row's weighted loss. NaN becomes infinity, since devices differ in their NaN bits.
// This is always inlined, so that a constant `metric.kind` compiles to no branch.
[[gnu::always_inline]] constexpr double row_loss(RowMetric metric, const Loss& loss,
                                                 Scores<const float> predictions, std::size_t index,
                                                 const LossRow& row, float weight) {
  double own = 0;
  if (metric.kind == Metric::kMlogloss) {
    own = loss_of::negative_log(predictions.output(static_cast<std::size_t>(row.label))[index]);
  } else if (metric.kind == Metric::kMerror) {
    own = best_output(predictions, index) == static_cast<std::size_t>(row.label) ? 0 : 1;
  } else {
    own = loss_of::any(metric, loss, row);
  }
  constexpr double kInfinite = std::numeric_limits<double>::infinity();
  const double weighted = weight == 0 ? 0 : own * weight;
  return magnitude(weighted) < kInfinite ? weighted : kInfinite;
}

}  // namespace treering
