#pragma once

#include <memory>
#include <span>
#include <vector>

#include "base/threads.h"
#include "binning/quantiles.h"

namespace treering {

// All of one worker's values of one feature. How they are divided into runs does not affect the
// cuts.
using SortedValues = std::vector<SortedRun>;

// Returns a Refinement of values in host memory. The values must outlive it.
std::unique_ptr<Refinement> host_refinement(std::span<const SortedValues> features,
                                            std::uint32_t max_bin, ThreadPool& pool);

}  // namespace treering
