#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "gpu/cuda/gpu_group.h"
#include "gpu/cuda/set_rows.h"
#include "gpu/cuda/whole_sets.h"
#include "gpu/kernels/areas.h"
#include "learn/metrics/scored_sets.h"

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
  //
  // It is collective if a metric needs the order of rows on several GPUs. The first such call of a
  // group waits and allocates; see WholeSets.
  void queue();

  // Must be called whenever margins change.
  void forget() { queued_ = false; }

  void locate(std::size_t set, const SetLocation& location) override {
    whole_sets_.locate(set, location);
  }
  std::vector<ExactSum> sum_losses(std::size_t set, RowMetric metric) override;
  std::array<ExactSum, 2> sum_queries(std::size_t set, const MetricSpec& metric) override;
  std::optional<double> score_all_rows(std::size_t set, const MetricSpec& metric) override;
  std::vector<float> predictions(std::size_t set, LinkFunction link) override;
  void rank(std::size_t set, double weight_scale, const VisitCurve& visit) override;

  // Waits for all GPUs. Between trainings there are no links, and margins can still be fetched.
  void wait();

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
  bool is_on_all_rows(std::size_t set, const MetricSpec& metric) const;

  // These take the tasks of one set, and each picks out its own kind.
  void queue_set(std::span<const Task> tasks);
  void queue_losses(std::span<const Task> tasks, const Shard& shard, Predictions predictions) const;
  void queue_queries(std::span<const Task> tasks, const Shard& shard,
                     Predictions predictions) const;
  void queue_all_rows(std::span<const Task> tasks, std::span<const Predictions> by_shard);

  // A set's predictions on each GPU. `applied` rules out a link that is still to be applied.
  std::vector<Predictions> predict(std::size_t set, bool applied) const;

  // Returns the task once its results are on the host.
  template <class Matches>
  const Task& finished(std::size_t set, Matches matches);

  // The sums that a task left on each GPU, added up.
  std::vector<ExactSum> total_of(const Task& task, std::size_t sums) const;

  const std::vector<Dataset>& sets_;
  const Params& params_;
  std::span<const SetTotals> totals_;
  std::size_t outputs_;
  std::optional<GpuGroup>& links_;
  std::deque<Shard> shards_;
  WholeSets whole_sets_;
  std::vector<Task> tasks_;  // set by set
  bool queued_ = false;
};

}  // namespace treering::gpu
