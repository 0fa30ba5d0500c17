#pragma once

// Ranking metrics and gradients on the CPU, computed query by query. A query is never divided among
// workers. The arithmetic that is shared with GPUs is in query_terms.h and query_pairs.h.

#include <cstdint>
#include <span>
#include <vector>

#include "base/threads.h"
#include "collective/group.h"
#include "dataset/dataset.h"
#include "learn/metrics/metric_spec.h"
#include "learn/objectives/query_pairs.h"
#include "learn/params/params.h"

namespace treering {

inline std::size_t query_count(const Dataset& data) {
  return data.query_starts.empty() ? 0 : data.query_starts.size() - 1;
}

inline Range rows_of_query(const Dataset& data, std::size_t query) {
  return {data.query_starts[query], data.query_starts[query + 1]};
}

// Returns the indices that sort `values` in descending order. The sort is stable.
std::vector<std::uint32_t> descending(std::span<const float> values);

QueryMetric query_metric(const MetricSpec& metric, const Params& params);

// Sums the terms of ndcg, map or pre for a query whose rows are ranked in `order`.
QueryRatio sum_places(const QueryMetric& metric, std::span<const std::uint32_t> order,
                      std::span<const float> labels);

// Scores one non-empty query by any ranking metric.
QueryRatio score_query(const QueryMetric& metric, std::span<const float> predictions,
                       std::span<const float> labels);

PairRule pair_rule(const Params& params);

// Tabulates `place_discount` up to the length of the longest query.
std::vector<float> place_discounts(Objective objective, const Dataset& data);

// Returns a local row's global number. The number of a query's first row seeds its random pairs.
std::uint64_t global_row(const Dataset& data, std::size_t row);

// Collective. For a ranking objective, returns the factor that scales the positive query weights of
// all workers to a mean of 1, or 0 if there are no queries. It is the same in every round.
double scale_of_queries(const Params& params, const Dataset& data, Group& group);

// Computes LambdaMART's gradients. `scale` is from `scale_of_queries`.
void ranking_gradients(const Params& params, const Dataset& data, std::span<const float> margins,
                       double scale, RandomKey key, ThreadPool& pool, std::span<GradientPair> out);

}  // namespace treering
