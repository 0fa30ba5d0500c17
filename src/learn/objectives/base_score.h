#pragma once

#include <vector>

#include "binning/bin_layout.h"
#include "collective/group.h"
#include "learn/params/params.h"

namespace treering {

// Collective. Returns each output's base score: the user's if given, and else XGBoost's estimate.
// If that estimate is far from the constant that minimises the loss, the constant is used instead.
std::vector<float> fit_base_score(Group& group, const Params& params, const TrainingData& data,
                                  const SetTotals& totals, ThreadPool& pool);

}  // namespace treering
