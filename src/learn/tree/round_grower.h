#pragma once

#include <optional>
#include <vector>

#include "learn/device.h"
#include "learn/tree/constraints.h"

namespace treering {

struct RoundRequest {
  std::size_t round = 0;
  const Constraints& constraints;
  std::optional<GradientInputs> inputs;  // empty if the device already has the gradients
  std::vector<GradientPair> largest;     // the maxima of the gradients that it already has
  // The grower counts here each tree that it adds to the margins, even if the round then throws.
  std::size_t& in_margins;
  double smallest_gain = 0;
};

struct GrownRound {
  std::vector<GradientPair> largest;  // as `Device::compute_gradients` returns them
  std::vector<Tree> trees;            // by parallel tree, and then by output
};

// Grows all trees of a round on a device, with the same results as `grow_tree`. The host sees
// nothing until the round is finished, so the caller must then check for non-finite gradients and
// overflowed leaves.
class RoundGrower {
 public:
  virtual ~RoundGrower() = default;

  // Collective.
  virtual GrownRound grow(const RoundRequest& request) = 0;
};

}  // namespace treering
