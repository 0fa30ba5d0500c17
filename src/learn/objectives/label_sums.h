#pragma once

// The sums over labels and weights from which the base score and the spreads are computed. The host
// and the GPU kernel run the same code.

#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

#include "base/device_values.h"
#include "learn/objectives/row_gradient.h"

namespace treering {

// Describes the terms that each row adds to a list of exact sums.
struct LabelTerms {
  enum class Kind : std::uint8_t {
    kLabel,            // for each output, the weighted label
    kClass,            // the weight, added to the sum of the row's class
    kRootResidual,     // for each output, weight * sqrt(|at - label|)
    kSquaredResidual,  // for each output, weight * (at - label)^2
    kLogResidual,      // for each output, weight * log|at - label| and the weight, if they differ
    kGradient,         // for each output, the gradient and then the hessian at `at`
  };

  Kind kind = Kind::kLabel;
  std::size_t outputs = 1;
  const float* at = nullptr;  // one value for each output
  Loss loss;                  // for kGradient; quantile error is not supported

  constexpr std::size_t sums_per_output() const {
    return kind == Kind::kLogResidual || kind == Kind::kGradient ? 2 : 1;
  }
  constexpr std::size_t sums() const { return outputs * sums_per_output(); }

  // Calls `add(index_of_sum, term)` for each of the row's terms. kClass ignores `output`.
  template <class Add>
  constexpr void visit(const Labels& labels, std::size_t row, std::size_t output, Add add) const {
    const float label = labels.of(output)[row];
    const float weight = labels.weight(row);
    if (kind == Kind::kLabel) {
      add(output, double{weight} * label);
    } else if (kind == Kind::kClass) {
      add(static_cast<std::size_t>(label), weight);
    } else if (kind == Kind::kRootResidual) {
      add(output, double{weight} * std::sqrt(std::abs(double{at[output]} - label)));
    } else if (kind == Kind::kSquaredResidual) {
      const double residual = double{at[output]} - label;
      add(output, weight * residual * residual);
    } else if (kind == Kind::kLogResidual) {
      if (label == at[output]) return;
      add(2 * output, weight * exact_log(magnitude(double{at[output]} - label)));
      add(2 * output + 1, weight);
    } else {
      const LossRow own{at[output], label, labels.upper_bounds()[row], output};
      const GradientPair pair = row_gradient(form_of(loss.objective), loss, own, weight);
      add(2 * output, pair.gradient);
      add(2 * output + 1, pair.hessian);
    }
  }
};

// Labels in GPU memory, which are summed there. The pointers in `labels` are device pointers, and
// those in `terms` are host pointers.
class DeviceLabels : public DeviceValues {
 public:
  virtual std::vector<ExactSum> sum_terms(const LabelTerms& terms, const Labels& labels) const = 0;

  // For each key, returns the sum of `to_fixed_positive(weight * scale)` over the rows whose label
  // has a lower `order_key`.
  virtual std::vector<std::int64_t> weigh_below(std::span<const std::uint32_t> keys, double scale,
                                                const Labels& labels) const = 0;
};

}  // namespace treering
