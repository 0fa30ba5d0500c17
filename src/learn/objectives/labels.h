#pragma once

#include "collective/group.h"
#include "dataset/dataset.h"
#include "learn/params/params.h"

namespace treering {

// The labels that the objective and the metrics can work with.
LabelRule label_rule(const Params& params);

// Collective. The trees that a round has for each parallel one.
std::size_t count_outputs(Group& group, const Params& params, const TrainingData& data);

// Collective. Refuses labels, base margins and queries that do not fit so many outputs.
void check_shapes(Group& group, const Params& params, const TrainingData& data,
                  std::size_t outputs);

}  // namespace treering
