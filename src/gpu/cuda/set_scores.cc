#include "gpu/cuda/set_scores.h"

#include <algorithm>

#include "learn/metrics/auc.h"
#include "learn/objectives/queries.h"

namespace treering::gpu {
namespace {

// Brings a curve to the host: its running sums, and then its keys.
void fetch_curve(const Stream& stream, const OrderSpace& curve, std::size_t rows, Pinned& to) {
  if (rows == 0) return;
  const std::size_t sums = (rows + 1) * sizeof(RunningSum);
  const std::size_t keys = rows * sizeof(std::uint32_t);
  std::byte* const at = to.reserve(sums + keys);
  stream.copy(at, curve.sums.before, sums);
  stream.copy(at + sums, curve.sort.keys, keys);
}

// Merges the steps that `fetch_curve` copied to the host into `curve`, in ascending order.
void merge_curve(const Pinned& fetched, std::size_t rows, std::vector<CurveStep>& curve) {
  if (rows == 0) return;
  const RunningSums sums{reinterpret_cast<RunningSum*>(fetched.data())};
  const auto* const keys = reinterpret_cast<const std::uint32_t*>(sums.before + rows + 1);
  const std::ptrdiff_t earlier = std::ssize(curve);
  for (auto place = static_cast<std::uint32_t>(rows); place-- > 0;)
    curve.push_back({~keys[place], sums.between<ClassWeights>(place, place + 1)});
  std::ranges::inplace_merge(curve, curve.begin() + earlier, {}, &CurveStep::key);
}

}  // namespace

SetScores::SetScores(const DeviceSetup& setup, std::optional<GpuGroup>& links)
    : sets_(setup.data.sets),
      params_(setup.params),
      totals_(setup.totals),
      outputs_(setup.outputs),
      links_(links),
      whole_sets_(setup, links) {
  if (needs_spreads(params_.objective)) add_task(0, {Metric::kRootResidual});
  for (std::size_t set = setup.first_scored_set; set < sets_.size(); ++set) {
    for (const MetricSpec& metric : params_.metrics_or_default()) add_task(set, metric);
  }
}

void SetScores::add_task(std::size_t set, const MetricSpec& metric) {
  const std::size_t begin = tasks_.empty() ? 0 : tasks_.back().bytes.end;
  // An order gives two sums over queries, or an area for each output, or one query's ratio.
  const std::size_t bytes = is_sum_over_rows(metric.kind)
                                ? metric.for_rows().sums(outputs_) * sizeof(ExactSum::Limbs)
                                : std::max(2 * sizeof(ExactSum::Limbs), outputs_ * sizeof(Area));
  tasks_.push_back({set, metric, {begin, begin + bytes}});
}

void SetScores::add_shard(SetRows& sets, const Stream& stream) {
  Shard& shard = shards_.emplace_back(sets, stream);
  whole_sets_.add_shard(sets, stream);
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
    shard.stream.clear(shard.results + bytes.begin, bytes.size());
  }
  while (!tasks.empty()) {
    const std::span<const Task> of_set(
        std::ranges::equal_range(tasks, tasks[0].set, {}, &Task::set));
    queue_set(of_set);
    tasks = tasks.subspan(of_set.size());
  }
  for (const Shard& shard : shards_) {
    shard.stream.copy(shard.fetched.data() + bytes.begin, shard.results + bytes.begin,
                      bytes.size());
  }
}

bool SetScores::is_on_all_rows(std::size_t set, const MetricSpec& metric) const {
  if (is_sum_over_rows(metric.kind)) return false;
  if (whole_sets_.has_queries(set) && is_by_query(metric, outputs_)) return false;
  return whole_sets_.can_gather(set);
}

std::vector<Predictions> SetScores::predict(std::size_t set, bool applied) const {
  const LinkFunction link = link_of(params_.objective);
  std::vector<Predictions> by_shard;
  by_shard.reserve(shards_.size());
  for (const Shard& shard : shards_) {
    by_shard.push_back(applied || !Predictions::can_fuse(link)
                           ? Predictions{shard.sets.predict(set, link)}
                           : Predictions{shard.sets.margins(set).view(), link});
  }
  return by_shard;
}

void SetScores::queue_set(std::span<const Task> tasks) {
  const auto reads_predictions = [](const Task& task) {
    return task.metric.kind != Metric::kRootResidual;
  };
  const auto reads_all_outputs = [](const Task& task) { return is_over_classes(task.metric.kind); };
  const std::vector<Predictions> by_shard =
      std::ranges::any_of(tasks, reads_predictions)
          ? predict(tasks[0].set, std::ranges::any_of(tasks, reads_all_outputs))
          : std::vector<Predictions>(shards_.size());
  for (std::size_t i = 0; i < shards_.size(); ++i) {
    queue_losses(tasks, shards_[i], by_shard[i]);
    queue_queries(tasks, shards_[i], by_shard[i]);
  }
  queue_all_rows(tasks, by_shard);
}

void SetScores::queue_losses(std::span<const Task> tasks, const Shard& shard,
                             Predictions predictions) const {
  const Scores<const float> margins = shard.sets.margins(tasks[0].set).view();
  for (const Task& task : tasks) {
    if (!is_sum_over_rows(task.metric.kind)) continue;
    const RowMetric metric = task.metric.for_rows();
    const LinkFunction link = metric.link(params_.objective);
    const bool predicted = link != LinkFunction::kIdentity && link == link_of(params_.objective);
    add_losses(shard.stream.use(), metric, shard.sets.loss(),
               predicted ? predictions : Predictions{margins, link}, shard.sets.labels(task.set),
               shard.results_of<ExactSum::Limbs>(task));
  }
}

void SetScores::queue_queries(std::span<const Task> tasks, const Shard& shard,
                              Predictions predictions) const {
  const std::size_t set = tasks[0].set;
  if (query_count(sets_[set]) == 0) return;
  const OrderedRows& ordered = shard.sets.ordered();
  const Labels labels = shard.sets.labels(set);
  std::optional<OrderedQueries> rows;
  for (const Task& task : tasks) {
    if (!is_by_query(task.metric, outputs_)) continue;
    if (!rows) rows = ordered.order(ordered.queries(set), predictions, labels.values.data);
    const QueryMetric metric = query_metric(task.metric, params_);
    score_queries(shard.stream.use(), metric, *rows, ordered.ratios());
    add_query_scores(shard.stream.use(), metric, rows->queries, labels, ordered.ratios(),
                     shard.results_of<ExactSum::Limbs>(task));
  }
}

void SetScores::queue_all_rows(std::span<const Task> tasks, std::span<const Predictions> by_shard) {
  const std::size_t set = tasks[0].set;
  std::vector<Task> areas;
  std::vector<Task> lists;
  for (const Task& task : tasks) {
    if (is_on_all_rows(set, task.metric)) (task.metric.is_area() ? areas : lists).push_back(task);
  }
  if (areas.empty() && lists.empty()) return;
  const auto [labels, query] = whole_sets_.rows(set);
  const Shard& first = shards_[0];
  const OrderedRows& ordered = first.sets.ordered();
  std::vector<Predictions> of_output(by_shard.size());
  for (std::uint32_t k = 0; k < outputs_; ++k) {
    for (std::size_t i = 0; i < by_shard.size(); ++i) of_output[i] = by_shard[i].of(k);
    const Predictions all = whole_sets_.gather(set, of_output);
    cudaStream_t stream = first.stream.use();
    if (!areas.empty()) {
      const OrderSpace curve =
          trace_curve(stream, {all, labels, k, params_.has_classes(), totals_[set].weight_scale},
                      ordered.space());
      for (const Task& task : areas) {
        measure_area(stream, task.metric.kind, static_cast<std::uint32_t>(all.values.rows), curve,
                     first.results_of<Area>(task) + k);
      }
    }
    if (lists.empty()) continue;
    const OrderedQueries rows = ordered.order(query, all, labels.values.data);
    for (const Task& task : lists) {
      score_queries(stream, query_metric(task.metric, params_), rows,
                    first.results_of<QueryRatio>(task));
    }
  }
}

template <class Matches>
const SetScores::Task& SetScores::finished(std::size_t set, Matches matches) {
  const auto task = std::ranges::find_if(
      tasks_, [&](const Task& own) { return own.set == set && matches(own.metric); });
  if (task == tasks_.end()) fail("a GPU was asked for a metric that it was not set up for");
  if (queued_) return *task;
  // Before a round, other ranks may still have their results, and so join no collective.
  if (task->metric.kind == Metric::kRootResidual) {
    queue_tasks({task, 1});
  } else {
    queue();
  }
  wait();
  return *task;
}

std::vector<ExactSum> SetScores::total_of(const Task& task, std::size_t sums) const {
  std::vector<ExactSum> totals(sums);
  for (const Shard& shard : shards_) {
    const auto* const limbs = shard.fetched_for<ExactSum::Limbs>(task);
    for (std::size_t k = 0; k < sums; ++k) totals[k] += ExactSum(limbs[k]);
  }
  return totals;
}

std::vector<ExactSum> SetScores::sum_losses(std::size_t set, RowMetric metric) {
  const Task& task = finished(set, [&](const MetricSpec& own) {
    return own.kind == metric.kind &&
           (own.kind == Metric::kRootResidual || own.for_rows().at == metric.at);
  });
  return total_of(task, metric.sums(outputs_));
}

std::array<ExactSum, 2> SetScores::sum_queries(std::size_t set, const MetricSpec& metric) {
  const std::vector<ExactSum> sums =
      total_of(finished(set, [&](const MetricSpec& own) { return own == metric; }), 2);
  return {sums[0], sums[1]};
}

std::optional<double> SetScores::score_all_rows(std::size_t set, const MetricSpec& metric) {
  if (!is_on_all_rows(set, metric)) return std::nullopt;
  const Task& task = finished(set, [&](const MetricSpec& own) { return own == metric; });
  const Shard& first = shards_[0];
  if (!metric.is_area())
    return score_of(query_metric(metric, params_), *first.fetched_for<QueryRatio>(task));
  return mean_area(metric.kind, params_.has_classes(), {first.fetched_for<Area>(task), outputs_});
}

void SetScores::wait() {
  if (links_) return links_->wait();
  for (const Shard& shard : shards_) shard.stream.synchronise();
}

std::vector<float> SetScores::predictions(std::size_t set, LinkFunction link) {
  for (Shard& shard : shards_) {
    const Scores<const float> own = shard.sets.predict(set, link);
    shard.per_row.fetch(own.data, own.rows * outputs_ * sizeof(float));
  }
  wait();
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

void SetScores::rank(std::size_t set, double weight_scale, const VisitCurve& visit) {
  const std::vector<Predictions> by_shard = predict(set, false);
  for (std::uint32_t k = 0; k < outputs_; ++k) {
    for (std::size_t i = 0; i < shards_.size(); ++i) {
      Shard& shard = shards_[i];
      const CurveRows rows{by_shard[i].of(k), shard.sets.labels(set), k, params_.has_classes(),
                           weight_scale};
      fetch_curve(shard.stream, trace_curve(shard.stream.use(), rows, shard.sets.ordered().space()),
                  shard.sets.range(set).size(), shard.per_row);
    }
    wait();
    std::vector<CurveStep> curve;
    curve.reserve(sets_[set].rows());
    for (const Shard& shard : shards_)
      merge_curve(shard.per_row, shard.sets.range(set).size(), curve);
    visit(curve);
  }
}

}  // namespace treering::gpu
