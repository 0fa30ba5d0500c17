#pragma once

#include <vector>

#include "collective/group.h"
#include "data/bin_layout.h"
#include "data/dataset.h"
#include "learn/params.h"

namespace treering {

// The labels that the objective and the metrics can work with.
LabelRule label_rule(const Params& params);

// Collective. The base score of each output: the user's, or else the best constant.
std::vector<float> fit_base_score(Group& group, const Params& params, const TrainingData& data,
                                  const SetTotals& totals, ThreadPool& pool);

}  // namespace treering
