#pragma once

#include <memory>

#include "base/memory_budget.h"
#include "base/threads.h"
#include "binning/column_sorter.h"
#include "dataset/dataset.h"

namespace treering {

// Returns a sorter that uses the CPU's threads. The referenced arguments must outlive it.
std::unique_ptr<ColumnSorter> host_sorter(const Dataset& data, const Schema& schema,
                                          double weight_scale, ThreadPool& pool,
                                          MemoryBudget budget = {},
                                          std::uint32_t max_bin = kByteCodes);

}  // namespace treering
