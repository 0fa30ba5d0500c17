#pragma once

// How much each feature adds to a row's margin. An absent feature is averaged out by the trees'
// covers, as in TreeSHAP (Lundberg, Erion and Lee, 2018). shap_walk.h has the method.

#include <span>

#include "base/index_set.h"
#include "base/rows.h"
#include "serve/host/shap_plan.h"

namespace treering {

// Computes SHAP values on the CPU. Threads may share it.
class Explainer {
 public:
  // This many rows take each step of a walk together, which spares most mispredicted branches.
  static constexpr std::size_t kRowsTogether = 8;

  explicit Explainer(shap::Plan plan) : plan_(std::move(plan)), inputs_(plan_.used) {}

  // Writes contributions as [row][output][feature], with the bias as a last feature. They sum to
  // the margin that starts from `base_margins`. Interactions are [row][output][feature][feature],
  // and each line sums to that feature's contribution. Dense rows must have all features.
  void explain(const Rows& rows, Scores<const float> base_margins, std::span<float> out) const;

 private:
  void read_inputs(const Rows& rows, std::span<float> values) const;

  shap::Plan plan_;
  IndexSet inputs_;
};

}  // namespace treering
