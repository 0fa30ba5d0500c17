#pragma once

#include <deque>
#include <memory>

#include "binning/column_sorter.h"
#include "gpu/cuda/raw_shard.h"

namespace treering::gpu {

// Whether a GPU has the memory to sort one of its columns and keep the buckets.
bool can_sort(const RawShard& shard);

// Sorts each shard's columns on its GPU, where the buckets are refined and the cuts chosen too. A
// worker that is alone and has one GPU fetches only counts and cuts. Otherwise each step's parts
// pass through the host. The arguments must outlive the result.
std::unique_ptr<ColumnSorter> gpu_sorter(std::deque<RawShard>& shards, const TrainingData& data,
                                         double weight_scale, ThreadPool& pool,
                                         const Tuning& tuning);

}  // namespace treering::gpu
