#pragma once

// Divides a worker's memory among the parts of the CPU's Device. The words that each row needs,
// such as its margin and gradients, are always in memory. Histograms come next, since too few of
// them mean more passes over the bins, and the bins take what is left. No choice here changes the
// model.

#include <cstdint>

#include "base/memory_budget.h"
#include "cpu/bin_pages.h"
#include "learn/device_factory.h"

namespace treering {

struct MemoryPlan {
  HistogramBudget histograms;
  Paging paging;
  bool keeps_earlier_bins = true;  // false if those of an earlier training do not suit this plan
  std::uint64_t validation_bytes = UINT64_MAX;  // for the resident bins of all validation sets
  std::uint64_t most_rows = kMaxRowsPerWorker;  // see Device::most_rows
};

struct Workload {
  const TrainingData& data;
  const BinLayout& layout;
  const Params& params;
  std::size_t outputs = 1;
  bool scores_training_set = true;
  const BinPages* earlier_bins = nullptr;  // of the same rows and layout
};

// Refuses work that does not fit even with all its bins on disk.
MemoryPlan plan_memory(const Workload& work, const MemoryBudget& budget, ThreadPool& pool);

// Refuses a large set whose rows cannot fit whatever their cuts are, before those are searched for.
void require_room_for_rows(const Dataset& data, const MemoryBudget& budget, std::size_t threads);

}  // namespace treering
