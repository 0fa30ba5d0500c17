#pragma once

#include <memory>

#include "base/threads.h"
#include "binning/column_sorter.h"
#include "dataset/dataset.h"

namespace treering {

// Returns a sorter that uses the CPU's threads. The arguments must outlive it.
std::unique_ptr<ColumnSorter> host_sorter(const Dataset& data, const Schema& schema,
                                          double weight_scale, ThreadPool& pool);

}  // namespace treering
