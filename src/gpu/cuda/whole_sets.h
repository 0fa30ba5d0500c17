#pragma once

#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "gpu/cuda/gpu_group.h"
#include "gpu/cuda/set_rows.h"

namespace treering::gpu {

// The most that WholeSets takes on a GPU. Histograms and the optional copies of the bins leave a
// quarter of the spare memory, which is twice the budget for kept histograms.
inline std::size_t bytes_for_gathering(std::size_t kept_bytes) { return 2 * kept_bytes; }

// Puts all workers' rows of a set on each worker's first GPU, for the metrics that need their
// order. Over NCCL, each GPU writes its values into an array of zeros, and an allreduce joins the
// arrays. A lone worker without NCCL copies between its GPUs. Labels and weights are gathered once,
// and predictions in each round. With one GPU in the job, nothing is copied.
class WholeSets {
 public:
  struct Rows {
    Labels labels;
    Queries queries;  // a single one, if a metric needs it
  };

  WholeSets(const DeviceSetup& setup, std::optional<GpuGroup>& links);
  void add_shard(SetRows& sets, const Stream& stream);
  void locate(std::size_t set, SetLocation location);

  bool has_queries(std::size_t set) const { return sets_[set].location.has_queries; }

  // The same on all ranks. Without NCCL, several workers make only the calls of CPU workers. Sets
  // that are too large are also scored by the hosts, each of which sorts only its own rows.
  bool can_gather(std::size_t set) const;

  // Collective, once in a round. The first round after `locate` waits, and may allocate.
  Rows rows(std::size_t set);

  // Collective, after `rows`. It takes one output's predictions on each of this worker's GPUs. The
  // result is valid until the next call.
  Predictions gather(std::size_t set, std::span<const Predictions> by_shard);

 private:
  struct Set {
    std::uint64_t rows = 0;
    std::size_t targets = 1;
    SetLocation location;
    std::size_t rounds = 0;  // calls of `rows` since `locate`
    float* labels = nullptr;
    float* weights = nullptr;
    Queries queries;
  };

  struct Shard {
    SetRows& sets;
    Stream stream;
    float* all = nullptr;  // a value for each row of the largest set
  };

  bool on_one_gpu(std::size_t set) const {
    return sets_[set].location.alone && shards_.size() == 1;
  }
  void gather_labels(std::size_t set);
  void gather_weights(std::size_t set);

  // Joins each shard's values in the first one's `all`.
  void join(std::size_t set, std::span<const float* const> by_shard);
  // Copies one shard's values to their places in another's `all`, or in its own.
  void copy_rows(std::size_t set, const Shard& from, const float* values, const Shard& to) const;

  std::optional<GpuGroup>& links_;
  bool needs_query_;
  std::uint64_t scored_rows_;  // of all workers
  std::vector<Set> sets_;
  std::deque<Shard> shards_;
  std::uint64_t room_ = 0;  // of each shard's `all`
  std::uint64_t joins_ = 0;
};

}  // namespace treering::gpu
