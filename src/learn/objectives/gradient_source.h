#pragma once

#include <functional>
#include <vector>

#include "collective/group.h"
#include "learn/device.h"

namespace treering {

// Gives the gradients of this worker's training rows, each from its own row alone. It gets
// `Device::training_margins`, and is not called on a worker with no rows.
using CustomObjective =
    std::function<CustomGradients(const SharedValues& margins, std::size_t outputs)>;

struct GradientRequest {
  const Params& params;
  const CustomObjective& custom;
  const Dataset& data;
  const SetTotals& totals;
  std::size_t outputs;
  std::size_t round;
  double query_scale;                     // from `scale_of_queries`
  std::span<const Spread> label_spreads;  // from `spreads_of_labels`
};

// Collective. For a ranking objective, the factor that makes the weights of all workers' queries 1
// on average, or 0 if there are no queries. Those of weight 0 do not count. It is the same in every
// round.
double scale_of_queries(const Params& params, const Dataset& data, Group& group);

// Collective. What the device needs for a round of a built-in objective.
GradientInputs gradient_inputs(const GradientRequest& request, Device& device, Group& group);

// They are infinite if any value is not finite.
GradientPair largest_magnitudes(std::span<const GradientPair> pairs);

// Collective. Gives the device a round's gradients: its own, or a custom objective's.
// Returns as `Device::compute_gradients` does.
std::vector<GradientPair> start_round(const GradientRequest& request, Device& device, Group& group);

}  // namespace treering
