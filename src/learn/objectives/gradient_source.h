#pragma once

// Starts a round by giving the Device its gradients, from a built-in or a custom objective.

#include <functional>
#include <vector>

#include "collective/group.h"
#include "learn/device.h"

namespace treering {

// A user's objective. It receives `Device::training_margins` and returns this worker's gradients,
// each of which may depend only on its own row. It is not called on a worker with no rows.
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

// Collective. For a ranking objective, returns the factor that scales the positive query weights of
// all workers to a mean of 1, or 0 if there are no queries. It is the same in every round.
double scale_of_queries(const Params& params, const Dataset& data, Group& group);

// Collective. Computes what the device needs for one round of a built-in objective.
GradientInputs gradient_inputs(const GradientRequest& request, Device& device, Group& group);

// Returns the largest |gradient| and |hessian|, which are infinite if any value is not finite.
GradientPair largest_magnitudes(std::span<const GradientPair> pairs);

// Collective. Has the device compute a round's gradients, or hands it those of a custom objective.
// Returns the same maxima as `Device::compute_gradients`.
std::vector<GradientPair> start_round(const GradientRequest& request, Device& device, Group& group);

}  // namespace treering
