#pragma once

// A spread is the typical size of one output's residuals. Objectives whose hessians would depend on
// the unit of the labels use it to keep them near 1, so that `lambda` and `min_child_weight` mean
// the same in any unit.

#include <span>
#include <vector>

#include "collective/group.h"
#include "learn/device.h"
#include "learn/objectives/label_means.h"

namespace treering {

// Returns XGBoost's spread for each output: the square of the mean of sqrt(|label - centre|).
std::vector<Spread> spreads_around(const DistributedSet& set, std::span<const float> centres);

// Returns the geometric mean of the nonzero |label - centre| for each output, which is robust to
// outliers. It is infinite if all labels equal the centre.
std::vector<float> typical_distances(const DistributedSet& set, std::span<const float> centres);

// Returns the spreads that stay fixed during training, or nothing if the objective uses none. For
// objectives that measure theirs in each round, `kink` is the upper limit of the kink.
std::vector<Spread> spreads_of_labels(const DistributedSet& set, const Params& params,
                                      std::span<const float> base_score);

// Returns the gain that a split must exceed. That is XGBoost's 1e-6, or less if the variance of the
// labels is so small that hardly any split would gain that much.
double find_smallest_gain(const DistributedSet& set, const Params& params,
                          std::span<const float> base_score);

// Returns a spread of `size` whose kink is at most `widest`, as far as precision allows.
Spread narrowed(float size, float widest);

// Collective. Returns `Loss::spreads` for the next round. `of_labels` is from `spreads_of_labels`.
std::vector<Spread> spreads_of_round(Group& group, const Params& params,
                                     std::span<const Spread> of_labels, Device& device,
                                     const SetTotals& totals);

}  // namespace treering
