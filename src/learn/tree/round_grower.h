#pragma once

#include <optional>
#include <vector>

#include "learn/device.h"
#include "learn/tree/constraints.h"

namespace treering {

struct RoundRequest {
  std::size_t round = 0;
  const Constraints& constraints;
  std::optional<GradientInputs> inputs;  // nothing if the device has taken its gradients already
  std::vector<GradientPair> largest;     // of the gradients that it has taken
  // Counts the trees that have been added to the margins, also if the round ends in an exception.
  std::size_t& in_margins;
  double smallest_gain = 0;
};

struct GrownRound {
  std::vector<GradientPair> largest;  // as `Device::compute_gradients` returns them
  std::vector<Tree> trees;            // one for each output, and so on for each parallel tree
};

// Grows all trees of a round on a device, with the results that `grow_tree` would give. The host
// sees nothing until they are finished, so it is for the caller to refuse gradients that are not
// finite and leaves that overflowed.
class RoundGrower {
 public:
  virtual ~RoundGrower() = default;

  // Collective.
  virtual GrownRound grow(const RoundRequest& request) = 0;
};

}  // namespace treering
