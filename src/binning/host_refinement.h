#pragma once

#include <memory>
#include <span>
#include <vector>

#include "base/threads.h"
#include "binning/quantiles.h"

namespace treering {

// All of one worker's values of one feature. How they are shared among runs matters as little as
// how they are among workers.
using SortedValues = std::vector<SortedRun>;

// For values in host memory, which must outlive the result.
std::unique_ptr<Refinement> host_refinement(std::span<const SortedValues> features,
                                            std::uint32_t max_bin, ThreadPool& pool);

}  // namespace treering
