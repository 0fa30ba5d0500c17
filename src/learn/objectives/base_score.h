#pragma once

#include <vector>

#include "binning/bin_layout.h"
#include "collective/group.h"
#include "learn/params/params.h"

namespace treering {

// Collective. The base score of each output: the user's, or else the constant that XGBoost takes.
// Where that is far from the constant with the least loss, the latter takes its place.
std::vector<float> fit_base_score(Group& group, const Params& params, const TrainingData& data,
                                  const SetTotals& totals, ThreadPool& pool);

}  // namespace treering
