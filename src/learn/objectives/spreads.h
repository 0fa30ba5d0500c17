#pragma once

// A spread is the typical size of one output's residuals. Objectives whose hessians would depend on
// the unit of the labels use it to keep them near 1, so that `lambda` and `min_child_weight` mean
// the same in any unit. The functions that take a Group are collective.

#include <span>
#include <vector>

#include "collective/group.h"
#include "learn/device.h"

namespace treering {

// For each output, XGBoost's spread of the labels around a centre: the squared mean of the square
// roots of their distances.
std::vector<Spread> spreads_around(Group& group, std::span<const float> centres,
                                   const Dataset& data, const SetTotals& totals, ThreadPool& pool);

// For each output, the geometric mean of the distances above 0, which outliers hardly move. It is
// infinite if all labels are at the centre.
std::vector<float> typical_distances(Group& group, std::span<const float> centres,
                                     const Dataset& data, const SetTotals& totals,
                                     ThreadPool& pool);

// The spreads that hold for a whole training, or nothing if the objective has none. For objectives
// that measure theirs in each round, `kink` is the widest that it may become.
std::vector<Spread> spreads_of_labels(Group& group, const Params& params,
                                      std::span<const float> base_score, const Dataset& data,
                                      const SetTotals& totals, ThreadPool& pool);

// What a split must gain to be worth making. It is XGBoost's 1e-6, but less for labels that are so
// close together that hardly any split would gain that much.
double find_smallest_gain(Group& group, const Params& params, std::span<const float> base_score,
                          const Dataset& data, const SetTotals& totals, ThreadPool& pool);

// The spread of that size whose kink is no wider than `widest`, as far as precision allows.
Spread narrowed(float size, float widest);

// What `Loss::spreads` must hold in the next round. `of_labels` is from `spreads_of_labels`.
std::vector<Spread> spreads_of_round(Group& group, const Params& params,
                                     std::span<const Spread> of_labels, Device& device,
                                     const SetTotals& totals);

}  // namespace treering
