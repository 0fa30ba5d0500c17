#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "gpu/cuda/gpu_group.h"
#include "gpu/cuda/set_rows.h"
#include "learn/scored_sets.h"

namespace treering::gpu {

// Scores the rows on all of one worker's GPUs.
class SetScores final : public ScoredSets {
 public:
  SetScores(const DeviceSetup& setup, std::optional<GpuGroup>& links)
      : sets_(setup.data.sets), outputs_(setup.outputs), links_(links) {}

  // Once for each GPU, in order, while its memory is being planned.
  void add_shard(SetRows& sets, const Stream& stream) { shards_.emplace_back(sets, stream); }

  std::vector<ExactSum> sum_losses(std::size_t set, RowMetric metric) override;
  std::vector<float> predictions(std::size_t set, Link link) override;
  std::vector<Rank> rank(std::size_t set, double weight_scale) override;

 private:
  struct Shard {
    Shard(SetRows& own, const Stream& stream) : sets(own), fetched(stream) {}

    SetRows& sets;
    Pinned fetched;
  };

  const std::vector<Dataset>& sets_;
  std::size_t outputs_;
  std::optional<GpuGroup>& links_;
  std::deque<Shard> shards_;
};

}  // namespace treering::gpu
