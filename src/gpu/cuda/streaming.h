#pragma once

// Decides which rows a worker's GPUs stream from pinned host memory, before anything is allocated.
//
// A GPU that has room for everything keeps its first plan. Any other is planned again with all its
// bins and validation sets on the host, which gives the least memory that it can train in. What it
// has beyond that goes to the rows that a round reads most often. None of this changes a result or
// a collective, so each GPU decides for itself.

#include <deque>
#include <functional>
#include <span>
#include <string>

#include "gpu/cuda/shards.h"

namespace treering::gpu {

// The totals over those of a worker's GPUs that stream. It is all zero if none does.
struct Streaming {
  std::size_t gpus = 0;
  std::size_t free_bytes = 0;
  std::size_t device_bytes = 0;
  std::size_t host_bytes = 0;
  std::uint64_t memory_limit = 0;  // the worker's, or 0 if it has none

  std::string notice() const;

  // Whether the host could hold `host_bytes` in addition to what it holds now.
  bool fits_host() const;
  [[noreturn]] void refuse_host_memory() const;
};

// Plans the shards' memory with a Residency for each, and discards any earlier plan.
using PlanShards = std::function<Shards&(std::span<const Residency>)>;

// Calls `plan` until the shards fit. The last plan is the one to allocate. If none can fit, it
// throws an error with the amount that is needed.
Streaming fit_shards(const DeviceSetup& setup, std::deque<RawShard>& raw, ThreadPool& pool,
                     const Tuning& tuning, const PlanShards& plan);

}  // namespace treering::gpu
