#pragma once

#include <vector>

#include "binning/bin_layout.h"
#include "collective/group.h"
#include "learn/objectives/label_sums.h"

namespace treering {

// Returns the GPU that can sum the labels, or null unless labels and weights are on the same GPU.
const DeviceLabels* device_that_sums(const Dataset& data);
Labels labels_on_device(const Dataset& data);

// One worker's part of a set, for statistics of the labels of all workers. Every function that
// takes one is collective.
struct DistributedSet {
  Group& group;
  const Dataset& data;
  const SetTotals& totals;
  ThreadPool& pool;
};

// Returns each sum of `terms` over all workers' rows, divided by the total weight.
std::vector<double> mean_terms(const DistributedSet& set, const LabelTerms& terms);

}  // namespace treering
