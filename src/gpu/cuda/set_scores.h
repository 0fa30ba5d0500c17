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
  SetScores(const DeviceSetup& setup, std::optional<GpuGroup>& links);

  // Once for each GPU, in order, while its memory is being planned.
  void add_shard(SetRows& sets, const Stream& stream);

  // Queues all that will be asked until the margins next change: every metric of every scored set,
  // and the sums behind the next round's spreads. The caller then waits for the streams, and the
  // calls below answer from the fetched results. A call that finds nothing queued does its own work
  // and waits.
  void queue();

  // Must be called whenever margins change.
  void forget() { queued_ = false; }

  std::vector<ExactSum> sum_losses(std::size_t set, RowMetric metric) override;
  std::vector<float> predictions(std::size_t set, Link link) override;
  std::vector<Rank> rank(std::size_t set, double weight_scale) override;

 private:
  // One metric of one set. Its results are a range of each GPU's result buffer.
  struct Task {
    std::size_t set = 0;
    MetricSpec metric;
    Range bytes;
  };

  struct Shard {
    Shard(SetRows& own, const Stream& its_stream)
        : sets(own), stream(its_stream), fetched(its_stream), per_row(its_stream) {}

    template <class T>
    T* results_of(const Task& task) const {
      return reinterpret_cast<T*>(results + task.bytes.begin);
    }
    template <class T>
    const T* fetched_for(const Task& task) const {
      return reinterpret_cast<const T*>(fetched.data() + task.bytes.begin);
    }

    SetRows& sets;
    Stream stream;
    std::byte* results = nullptr;
    Pinned fetched;  // a copy of the results
    Pinned per_row;  // for what only the host can score
  };

  void add_task(std::size_t set, const MetricSpec& metric);
  void queue_tasks(std::span<const Task> tasks);
  void queue_losses(const Shard& shard, std::span<const Task> tasks) const;

  // Returns the task once its results are on the host.
  const Task& finished(std::size_t set, Metric kind, float at);

  const std::vector<Dataset>& sets_;
  const Params& params_;
  std::size_t outputs_;
  std::optional<GpuGroup>& links_;
  std::deque<Shard> shards_;
  std::vector<Task> tasks_;  // set by set
  bool queued_ = false;
};

}  // namespace treering::gpu
