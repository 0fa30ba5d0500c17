#pragma once

// SHAP values: how much each feature adds to a row's margin. As in TreeSHAP (Lundberg, Erion and
// Lee, 2018), an absent feature is averaged out by the nodes' covers. shap_walk.h has the method.

#include <span>

#include "base/index_set.h"
#include "base/rows.h"
#include "serve/host/shap_plan.h"

namespace treering {

// Computes SHAP values on the CPU. It is thread-safe.
class Explainer {
 public:
  // This many rows take each step of a walk together, which avoids most branch mispredictions.
  static constexpr std::size_t kRowsTogether = 8;

  explicit Explainer(shap::Plan plan) : plan_(std::move(plan)), inputs_(plan_.used) {}

  // Writes contributions as [row][output][feature], with the bias as a last feature. They sum to
  // the margin that starts from `base_margins`. Interactions are [row][output][feature][feature],
  // and each row of that matrix sums to the feature's contribution. Dense rows must have all
  // features.
  void explain(const Rows& rows, Scores<const float> base_margins, std::span<float> out) const;

 private:
  void read_inputs(const Rows& rows, std::span<float> values) const;

  shap::Plan plan_;
  IndexSet inputs_;
};

}  // namespace treering
