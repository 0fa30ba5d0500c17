#pragma once

#include "collective/group.h"
#include "dataset/dataset.h"
#include "learn/params/params.h"

namespace treering {

// Returns the rule for labels that both the objective and the metrics accept.
LabelRule label_rule(const Params& params);

// Collective. Returns the number of outputs: classes, targets or quantiles.
std::size_t count_outputs(Group& group, const Params& params, const TrainingData& data);

// Collective. Throws InputError if labels, base margins, metrics or query weights do not fit a
// model with this many outputs.
void check_shapes(Group& group, const Params& params, const TrainingData& data,
                  std::size_t outputs);

}  // namespace treering
