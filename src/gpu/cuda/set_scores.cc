#include "gpu/cuda/set_scores.h"

#include <algorithm>
#include <utility>

namespace treering::gpu {

SetScores::SetScores(const DeviceSetup& setup, std::optional<GpuGroup>& links)
    : sets_(setup.data.sets), params_(setup.params), outputs_(setup.outputs), links_(links) {
  if (needs_spreads(params_.objective)) add_task(0, {Metric::kRootResidual});
  for (std::size_t set = setup.first_scored_set; set < sets_.size(); ++set) {
    for (const MetricSpec& metric : params_.metrics_or_default()) {
      if (is_sum_over_rows(metric.kind)) add_task(set, metric);
    }
  }
}

void SetScores::add_task(std::size_t set, const MetricSpec& metric) {
  const std::size_t begin = tasks_.empty() ? 0 : tasks_.back().bytes.end;
  const std::size_t bytes = metric.for_rows().sums(outputs_) * sizeof(ExactSum::Limbs);
  tasks_.push_back({set, metric, {begin, begin + bytes}});
}

void SetScores::add_shard(SetRows& sets, const Stream& stream) {
  Shard& shard = shards_.emplace_back(sets, stream);
  if (tasks_.empty()) return;
  sets.memory().plan(shard.results, tasks_.back().bytes.end);
  shard.fetched.reserve(tasks_.back().bytes.end);
}

void SetScores::queue() {
  if (!tasks_.empty()) queue_tasks(tasks_);
  queued_ = true;
}

void SetScores::queue_tasks(std::span<const Task> tasks) {
  const Range bytes{tasks.front().bytes.begin, tasks.back().bytes.end};
  for (const Shard& shard : shards_) {
    check(cudaMemsetAsync(shard.results + bytes.begin, 0, bytes.size(), shard.stream.use()),
          "clear scores");
    queue_losses(shard, tasks);
    shard.stream.copy(shard.fetched.data() + bytes.begin, shard.results + bytes.begin,
                      bytes.size());
  }
}

void SetScores::queue_losses(const Shard& shard, std::span<const Task> tasks) const {
  std::optional<std::size_t> linked_set;
  Scores<const float> linked;
  for (const Task& task : tasks) {
    const RowMetric metric = task.metric.for_rows();
    Predictions predictions{shard.sets.margins(task.set).view(), metric.link(params_.objective)};
    if (!Predictions::can_fuse(predictions.link) || is_over_classes(metric.kind)) {
      if (std::exchange(linked_set, task.set) != task.set)
        linked = shard.sets.predict(task.set, predictions.link);
      predictions = {linked};
    }
    add_losses(shard.stream.use(), metric, shard.sets.loss(), predictions,
               shard.sets.labels(task.set), shard.results_of<ExactSum::Limbs>(task));
  }
}

const SetScores::Task& SetScores::finished(std::size_t set, Metric kind, float at) {
  const auto task = std::ranges::find_if(tasks_, [&](const Task& own) {
    return own.set == set && own.metric.kind == kind &&
           (kind == Metric::kRootResidual || own.metric.for_rows().at == at);
  });
  if (task == tasks_.end()) fail("a GPU was asked for a metric that it was not set up for");
  if (!queued_) {
    queue_tasks({task, 1});
    links_.value().wait();
  }
  return *task;
}

std::vector<ExactSum> SetScores::sum_losses(std::size_t set, RowMetric metric) {
  const Task& task = finished(set, metric.kind, metric.at);
  std::vector<ExactSum> totals(metric.sums(outputs_));
  for (const Shard& shard : shards_) {
    const auto* const limbs = shard.fetched_for<ExactSum::Limbs>(task);
    for (std::size_t k = 0; k < totals.size(); ++k) totals[k] += ExactSum(limbs[k]);
  }
  return totals;
}

std::vector<float> SetScores::predictions(std::size_t set, Link link) {
  for (Shard& shard : shards_) {
    const Scores<const float> own = shard.sets.predict(set, link);
    shard.per_row.fetch(own.data, own.rows * outputs_ * sizeof(float));
  }
  links_.value().wait();
  const std::size_t rows = sets_[set].rows();
  std::vector<float> values(rows * outputs_);
  for (const Shard& shard : shards_) {
    const auto* const own = reinterpret_cast<const float*>(shard.per_row.data());
    const Range range = shard.sets.range(set);
    for (std::size_t k = 0; k < outputs_; ++k)
      std::copy_n(own + k * range.size(), range.size(), values.data() + k * rows + range.begin);
  }
  return values;
}

std::vector<Rank> SetScores::rank(std::size_t set, double weight_scale) {
  for (Shard& shard : shards_) shard.sets.fetch_ranks(set, weight_scale, shard.per_row);
  links_.value().wait();
  std::vector<Rank> ranks;
  for (const Shard& shard : shards_) {
    const auto* const own = reinterpret_cast<const Rank*>(shard.per_row.data());
    const auto added = ranks.insert(ranks.end(), own, own + shard.sets.margins(set).rows);
    std::ranges::inplace_merge(ranks, added, {}, &Rank::key);
  }
  return ranks;
}

}  // namespace treering::gpu
