#pragma once

#include <span>
#include <vector>

#include "collective/group.h"
#include "dataset/dataset.h"
#include "learn/metrics/losses.h"
#include "learn/metrics/ranking.h"

namespace treering {

// Returns the rows in ascending order of their predictions. Only the weights of `data` are used.
std::vector<CurveStep> rank_rows(std::span<const float> predictions, std::span<const float> labels,
                                 const Dataset& data, double weight_scale);

// Collective. Returns the exact area for auc or aucpr over all workers' rows. For auc, a tied pair
// counts as half. Every worker receives the predictions of all positive rows.
Area global_area(Group& group, Metric metric, std::span<const CurveStep> curve);

// Returns the mean of the outputs' areas. Multiclass auc weights each class by its rows' weight.
// The result is NaN if an output has only positive or only negative rows.
double mean_area(Metric metric, bool classes, std::span<const Area> areas);

}  // namespace treering
