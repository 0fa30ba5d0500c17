#include "learn/scoring.h"

#include <array>
#include <cmath>
#include <numeric>

#include "base/text.h"
#include "data/row_order.h"
#include "learn/auc.h"
#include "learn/queries.h"

namespace treering {
namespace {

struct Share {
  std::vector<Stretch> places;
  std::vector<float> predictions;
  std::vector<float> labels;
  std::vector<float> weights;
  std::vector<std::uint32_t> query_starts;

  auto fields() { return std::tie(places, predictions, labels, weights, query_starts); }
};

template <class T>
std::vector<T> take_each(std::span<Share> shares, T Share::* member) {
  std::vector<T> taken;
  taken.reserve(shares.size());
  for (Share& share : shares) taken.push_back(std::move(share.*member));
  return taken;
}

// Collective. Turns `predictions` into those of all workers, and returns their rows, less features.
Dataset gather(const Scoring& scoring, Group& group, std::size_t set,
               std::vector<float>& predictions) {
  const Dataset& own = scoring.sets[set];
  if (scoring.totals[set].rows > kMaxRowsPerWorker)
    refuse(
        "the set {} has too many rows for a metric that needs them all on one worker; score a part "
        "of it, or use another metric",
        quote(own.name));
  std::vector<Share> shares =
      group.allgather_values(Share{stretches_of(own), std::exchange(predictions, {}),
                                   own.labels.get(), own.weights.get(), own.query_starts});
  const Order order = order_rows(take_each(shares, &Share::places));
  Dataset all;
  for (const Holding& holding : order) all.add({all.rows(), {.count = holding.range.size()}});
  predictions = join_values(order, take_each(shares, &Share::predictions), 0);
  all.targets = own.targets;
  all.labels = join_values(order, take_each(shares, &Share::labels), 0);
  all.weights = join_values(order, take_each(shares, &Share::weights), 1);
  all.query_starts = join_queries(order, take_each(shares, &Share::query_starts));
  return all;
}

double mean_over_queries(const Scoring& scoring, Group& group, const MetricSpec& metric,
                         const Dataset& data, std::span<const float> predictions) {
  std::vector<std::optional<double>> scores(query_count(data));
  scoring.pool.run_ranges(scores.size(), 64, [&](Range queries, std::size_t /*thread*/) {
    for (std::size_t query = queries.begin; query < queries.end; ++query) {
      const Range rows = rows_of_query(data, query);
      if (rows.size() == 0) continue;
      scores[query] = score_query(metric, scoring.params.ndcg_exp_gain,
                                  predictions.subspan(rows.begin, rows.size()),
                                  std::span(data.labels).subspan(rows.begin, rows.size()));
    }
  });
  std::array<ExactSum, 2> sums;
  for (std::size_t query = 0; query < scores.size(); ++query) {
    if (!scores[query]) continue;
    const double weight = data.weight(data.query_starts[query]);
    sums[0].add(weight * scores[query].value());
    sums[1].add(weight);
  }
  for (ExactSum& sum : sums) sum.carry();
  group.allreduce(sums, sum_of<ExactSum>());
  return sums[1].value() > 0 ? sums[0].value() / sums[1].value() : NAN;
}

// The mean over targets or, each against the rest and weighed by its rows, over classes.
double area_under_curve(const Scoring& scoring, Group& group, ScoredSets& margins, std::size_t set,
                        Metric metric) {
  const auto area = metric == Metric::kAuc ? global_auc : global_aucpr;
  const double scale = scoring.totals[set].weight_scale;
  if (scoring.outputs == 1) return area(group, margins.rank(set, scale));
  const Dataset& data = scoring.sets[set];
  const std::vector<float> predictions =
      margins.predictions(set, link_of(scoring.params.objective));
  const bool classes = scoring.params.has_classes();
  double sum = 0;
  double total_weight = 0;
  for (std::size_t k = 0; k < scoring.outputs; ++k) {
    std::vector<float> labels(labels_of(data).of(k), labels_of(data).of(k) + data.rows());
    if (classes)
      std::ranges::transform(labels, labels.begin(), [k](float label) {
        return label == static_cast<float>(k) ? 1.0F : 0.0F;
      });
    const std::vector<Rank> ranks = rank_rows(
        std::span(predictions).subspan(k * data.rows(), data.rows()), labels, data, scale);
    std::int64_t weight = 1;
    if (classes && metric == Metric::kAuc) {
      weight = 0;
      for (const Rank& rank : ranks) weight += rank.weights.positive;
      weight = group.allreduce_value(weight, sum_of<std::int64_t>());
    }
    sum += static_cast<double>(weight) * area(group, ranks);
    total_weight += static_cast<double>(weight);
  }
  return sum / total_weight;
}

double score_by_order(const Scoring& scoring, Group& group, ScoredSets& margins, std::size_t set,
                      const MetricSpec& metric, bool has_queries) {
  if (!metric.is_over_queries() && (!has_queries || scoring.outputs > 1))
    return area_under_curve(scoring, group, margins, set, metric.kind);
  const Dataset& data = scoring.sets[set];
  std::vector<float> predictions = margins.predictions(set, link_of(scoring.params.objective));
  if (has_queries) return mean_over_queries(scoring, group, metric, data, predictions);
  // All rows are one query.
  const Dataset all = gather(scoring, group, set, predictions);
  return score_query(metric, scoring.params.ndcg_exp_gain, predictions, all.labels).value();
}

}  // namespace

std::vector<double> Scoring::built_in(Group& group, ScoredSets& margins) const {
  const std::vector<MetricSpec> metrics = params.metrics_or_default();
  // For a metric that is no sum over rows, the number of queries travels in the sum's place.
  std::vector<ExactSum> sums;
  for (std::size_t set = first_set; set < sets.size(); ++set) {
    for (const MetricSpec& metric : metrics) {
      ExactSum& sum = sums.emplace_back();
      if (is_sum_over_rows(metric.kind)) {
        for (const ExactSum& part : margins.sum_losses(set, metric.for_rows())) sum += part;
      } else {
        sum.add(static_cast<double>(query_count(sets[set])));
      }
    }
  }
  group.allreduce(sums, sum_of<ExactSum>());

  std::vector<double> scores;
  for (std::size_t set = first_set; set < sets.size(); ++set) {
    for (const MetricSpec& metric : metrics) {
      const double sum = sums[scores.size()].value();
      double value =
          sum / (totals[set].weight * static_cast<double>(metric.for_rows().sums(outputs)));
      if (metric.kind == Metric::kRmse || metric.kind == Metric::kRmsle) value = std::sqrt(value);
      if (!is_sum_over_rows(metric.kind))
        value = score_by_order(*this, group, margins, set, metric, sum > 0);
      scores.push_back(value);
    }
  }
  return scores;
}

void Scoring::abandon(Group& group) const {
  std::vector<ExactSum> sums((sets.size() - first_set) * params.metrics_or_default().size());
  group.allreduce(sums, sum_of<ExactSum>());
}

std::vector<double> Scoring::custom(Group& group, ScoredSets& margins, const CustomMetric& metric,
                                    std::vector<std::string>& names) const {
  std::vector<double> scores;
  for (std::size_t set = first_set; metric.score && set < sets.size(); ++set) {
    std::vector<float> predictions =
        margins.predictions(set, metric.on_margins ? Link::kIdentity : link_of(params.objective));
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
