#include "learn/metrics/scoring.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <optional>

#include "base/text.h"
#include "dataset/row_order.h"
#include "learn/metrics/auc.h"
#include "learn/objectives/queries.h"

namespace treering {
namespace {

struct ScoredShard {
  std::vector<Stretch> places;
  std::vector<float> predictions;
  std::vector<float> labels;
  std::vector<float> weights;
  std::vector<std::uint32_t> query_starts;

  auto fields() { return std::tie(places, predictions, labels, weights, query_starts); }
};

template <class T>
std::vector<T> take_each(std::span<ScoredShard> shards, T ScoredShard::* member) {
  std::vector<T> taken;
  taken.reserve(shards.size());
  for (ScoredShard& shard : shards) taken.push_back(std::move(shard.*member));
  return taken;
}

// Collective. Replaces `predictions` with those of all workers, and returns the whole set's labels,
// weights and queries.
Dataset gather(const Scoring& scoring, Group& group, std::size_t set,
               std::vector<float>& predictions) {
  const Dataset& own = scoring.sets[set];
  if (scoring.totals[set].rows > kMaxRowsPerWorker)
    refuse(
        "the set {} has too many rows for a metric that needs them all on one worker; score a part "
        "of it, or use another metric",
        quote(own.name));
  std::vector<ScoredShard> shards =
      group.allgather_values(ScoredShard{stretches_of(own), std::exchange(predictions, {}),
                                         own.labels.get(), own.weights.get(), own.query_starts});
  const Order order = order_rows(take_each(shards, &ScoredShard::places));
  Dataset all;
  for (const Holding& holding : order) all.add({all.rows(), {.count = holding.range.size()}});
  predictions = join_values(order, take_each(shards, &ScoredShard::predictions), 0);
  all.targets = own.targets;
  all.labels = join_values(order, take_each(shards, &ScoredShard::labels), 0);
  all.weights = join_values(order, take_each(shards, &ScoredShard::weights), 1);
  all.query_starts = join_queries(order, take_each(shards, &ScoredShard::query_starts));
  return all;
}

// Collective. Computes a metric that must sort all workers' rows, on the host.
double score_on_host(const Scoring& scoring, Group& group, ScoredSets& margins, std::size_t set,
                     const MetricSpec& metric) {
  const Params& params = scoring.params;
  if (metric.is_area()) {
    std::vector<Area> areas;
    margins.rank(set, scoring.totals[set].weight_scale, [&](std::span<const CurveStep> curve) {
      areas.push_back(global_area(group, metric.kind, curve));
    });
    return mean_area(metric.kind, params.has_classes(), areas);
  }
  // The set has no queries, so all its rows count as one.
  std::vector<float> predictions = margins.predictions(set, link_of(params.objective));
  const Dataset all = gather(scoring, group, set, predictions);
  const QueryMetric own = query_metric(metric, params);
  return score_of(own, score_query(own, predictions, all.labels));
}

// The sums that are allreduced for one metric of one set.
struct MetricSums {
  ExactSum weighted;  // the losses of rows, or the scores of queries
  ExactSum query_weights;
  std::int64_t queries = 0;

  MetricSums& operator+=(const MetricSums& other) {
    weighted += other.weighted;
    query_weights += other.query_weights;
    queries += other.queries;
    return *this;
  }
};

MetricSums own_sums(const Scoring& scoring, ScoredSets& margins, std::size_t set,
                    const MetricSpec& metric) {
  MetricSums own;
  const std::size_t queries = query_count(scoring.sets[set]);
  if (is_sum_over_rows(metric.kind)) {
    for (const ExactSum& part : margins.sum_losses(set, metric.for_rows())) own.weighted += part;
  } else if (queries > 0 && is_by_query(metric, scoring.outputs)) {
    const auto [weighted, weights] = margins.sum_queries(set, metric);
    own = {weighted, weights, static_cast<std::int64_t>(queries)};
  }
  return own;
}

// Returns nothing if the metric is not a mean over rows or queries.
std::optional<double> mean_from(const Scoring& scoring, std::size_t set, const MetricSpec& metric,
                                const MetricSums& all) {
  if (is_sum_over_rows(metric.kind)) {
    const auto parts = static_cast<double>(metric.for_rows().sums(scoring.outputs));
    const double mean = all.weighted.value() / (scoring.totals[set].weight * parts);
    return metric.kind == Metric::kRmse || metric.kind == Metric::kRmsle ? std::sqrt(mean) : mean;
  }
  if (all.queries == 0) return std::nullopt;
  const double weight = all.query_weights.value();
  return weight > 0 ? all.weighted.value() / weight : NAN;
}

SetLocation locate(Group& group, const Dataset& own, std::size_t kept_bytes) {
  std::array most = {query_count(own), own.weights.size()};
  group.allreduce(most, max_of<std::size_t>());
  std::map<std::size_t, Stretch> by_own_row;
  std::uint64_t before = 0;
  for (const auto& [rank, range] : order_rows(group.allgather_values(stretches_of(own)))) {
    if (rank == group.rank()) by_own_row[range.begin] = {before, range.size()};
    before += range.size();
  }
  SetLocation location{group.size() == 1, most[0] > 0, most[1] > 0, {}, kept_bytes};
  for (const auto& [row, stretch] : by_own_row) location.stretches.push_back(stretch);
  return location;
}

}  // namespace

void Scoring::locate_rows(Group& group, ScoredSets& margins, std::size_t kept_bytes) const {
  if (std::ranges::all_of(params.metrics_or_default(), is_sum_over_rows, &MetricSpec::kind)) return;
  for (std::size_t set = first_set; set < sets.size(); ++set)
    margins.locate(set, locate(group, sets[set], kept_bytes));
}

// All exchanges between devices come before the first collective here. So a rank that gave up on
// such an exchange never joins the collective, and no rank keeps a score that may be corrupt.
std::vector<double> Scoring::built_in(Group& group, ScoredSets& margins) const {
  const std::vector<MetricSpec> metrics = params.metrics_or_default();
  std::vector<MetricSums> sums;
  std::vector<std::optional<double>> from_devices;
  for (std::size_t set = first_set; set < sets.size(); ++set) {
    for (const MetricSpec& metric : metrics) {
      sums.push_back(own_sums(*this, margins, set, metric));
      from_devices.push_back(margins.score_all_rows(set, metric));
    }
  }
  group.allreduce(sums, sum_of<MetricSums>());

  std::vector<double> scores;
  for (std::size_t set = first_set; set < sets.size(); ++set) {
    for (const MetricSpec& metric : metrics) {
      std::optional<double> score = from_devices[scores.size()];
      if (!score) score = mean_from(*this, set, metric, sums[scores.size()]);
      scores.push_back(score ? *score : score_on_host(*this, group, margins, set, metric));
    }
  }
  return scores;
}

void Scoring::abandon(Group& group) const {
  std::vector<MetricSums> sums((sets.size() - first_set) * params.metrics_or_default().size());
  group.allreduce(sums, sum_of<MetricSums>());
}

std::vector<double> Scoring::custom(Group& group, ScoredSets& margins, const CustomMetric& metric,
                                    std::vector<std::string>& names) const {
  std::vector<double> scores;
  for (std::size_t set = first_set; metric.score && set < sets.size(); ++set) {
    std::vector<float> predictions = margins.predictions(
        set, metric.on_margins ? LinkFunction::kIdentity : link_of(params.objective));
    const Dataset all = gather(*this, group, set, predictions);
    std::vector<NamedScore> found =
        metric.score(set, {predictions.data(), all.rows(), outputs, all.rows()}, all);
    group.broadcast_value(found, 0);
    std::vector<std::string> found_names;
    for (const auto& [name, value] : found) {
      found_names.push_back(name);
      scores.push_back(value);
    }
    if (names.empty()) names = found_names;
    if (names.empty() || names != found_names) {
      refuse(
          "the custom metric gave {} scores, but must give the same names for every set and round",
          found_names.empty() ? "no" : quote_list(found_names) + " as its");
    }
  }
  return scores;
}

}  // namespace treering
