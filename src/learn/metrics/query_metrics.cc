#include <algorithm>

#include "learn/metrics/auc.h"
#include "learn/objectives/queries.h"

namespace treering {
namespace {

using Values = std::span<const float>;

// Computes XGBoost's auc of a query: the fraction of all pairs whose predictions are in the right
// order. The row with the higher label should come first, or the earlier row if labels are equal.
QueryRatio pairs_in_order(Values predictions, Values labels) {
  const std::vector<std::uint32_t> order = descending(labels);
  std::vector<std::uint32_t> sorted(predictions.size());
  std::ranges::transform(predictions, sorted.begin(), rank_key);
  std::ranges::sort(sorted);
  // A Fenwick tree counts the later rows by the sorted position of their prediction.
  std::vector<std::uint32_t> tree(sorted.size() + 1);
  const auto count_before = [&](auto end) {
    std::int64_t count = 0;
    for (auto at = static_cast<std::size_t>(end - sorted.begin()); at > 0; at &= at - 1)
      count += tree[at];
    return count;
  };
  std::int64_t twice_in_order = 0;
  for (std::size_t i = order.size(); i-- > 0;) {
    const auto [low, high] = std::ranges::equal_range(sorted, rank_key(predictions[order[i]]));
    twice_in_order += count_before(low) + count_before(high);
    for (auto at = static_cast<std::size_t>(low - sorted.begin()) + 1; at < tree.size();
         at += at & (0 - at))
      ++tree[at];
  }
  return {twice_in_order, twice_all_pairs(static_cast<std::uint32_t>(labels.size()))};
}

QueryRatio precision_area(const QueryMetric& metric, Values predictions, Values labels) {
  Group alone;
  const float unit = unit_of(metric, static_cast<std::uint32_t>(labels.size()));
  const Area area = global_area(alone, Metric::kAucpr, rank_rows(predictions, labels, {}, unit));
  if (area.total.negative == 0) return {};
  return {static_cast<std::int64_t>(area.sum), area.total.positive};
}

}  // namespace

std::vector<std::uint32_t> descending(Values values) {
  std::vector<std::uint64_t> keyed(values.size());
  for (std::size_t i = 0; i < keyed.size(); ++i)
    keyed[i] = std::uint64_t{~rank_key(values[i])} << 32 | i;
  std::ranges::sort(keyed);
  std::vector<std::uint32_t> order(keyed.size());
  for (std::size_t i = 0; i < keyed.size(); ++i) order[i] = static_cast<std::uint32_t>(keyed[i]);
  return order;
}

QueryMetric query_metric(const MetricSpec& metric, const Params& params) {
  // These are XGBoost's defaults for a metric without "@k".
  const std::uint32_t usual = metric.kind == Metric::kPrecision ? 32 : UINT32_MAX;
  return {metric.kind, metric.at ? static_cast<std::uint32_t>(*metric.at) : usual,
          params.ndcg_exp_gain, metric.minus};
}

QueryRatio sum_places(const QueryMetric& metric, std::span<const std::uint32_t> order,
                      Values labels) {
  const auto rows = static_cast<std::uint32_t>(labels.size());
  std::vector<float> ideal(std::min(metric.length, rows));
  std::ranges::partial_sort_copy(labels, ideal, std::greater{});
  const double unit = unit_of(metric, rows);
  QueryRatio sum;
  std::int64_t hits = 0;
  for (std::uint32_t place = 0; place < ideal.size(); ++place) {
    const float label = labels[order[place]];
    hits += label > 0 ? 1 : 0;
    const QueryRatio term = place_term(metric, unit, {place, label, ideal[place], ideal[0], hits});
    sum = {sum.found + term.found, sum.best + term.best};
  }
  return sum;
}

QueryRatio score_query(const QueryMetric& metric, Values predictions, Values labels) {
  if (metric.kind == Metric::kAuc) return pairs_in_order(predictions, labels);
  if (metric.kind == Metric::kAucpr) return precision_area(metric, predictions, labels);
  return sum_places(metric, descending(predictions), labels);
}

}  // namespace treering
