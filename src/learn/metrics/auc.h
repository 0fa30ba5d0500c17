#pragma once

#include <span>
#include <vector>

#include "collective/group.h"
#include "dataset/dataset.h"
#include "learn/metrics/losses.h"
#include "learn/metrics/ranking.h"

namespace treering {

// The rows in ascending order of their predictions. `data` gives only their weights.
std::vector<Rank> rank_rows(std::span<const float> predictions, std::span<const float> labels,
                            const Dataset& data, double weight_scale);

// Collective. The exact area for auc or aucpr over all workers' rows. For auc, ties count as half.
// Every worker receives the predictions of all positive rows.
Area global_area(Group& group, Metric metric, std::span<const Rank> ranks);

// The metric from each output's area: their mean, in which auc weighs classes by their rows. It is
// NaN if an output has only positive or only negative rows.
double mean_area(Metric metric, bool classes, std::span<const Area> areas);

}  // namespace treering
