#pragma once

// Ranking on the host: metrics and gradients query by query. Each query is on one worker. The
// arithmetic that GPUs share is in query_terms.h and query_pairs.h.

#include <cstdint>
#include <span>
#include <vector>

#include "base/threads.h"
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

// Positions in `values` from the highest down. Ties keep their order.
std::vector<std::uint32_t> descending(std::span<const float> values);

QueryMetric query_metric(const MetricSpec& metric, const Params& params);

// For ndcg, map and pre, with the rows in that order.
QueryRatio sum_places(const QueryMetric& metric, std::span<const std::uint32_t> order,
                      std::span<const float> labels);

// For any metric, and a query that has rows.
QueryRatio score_query(const QueryMetric& metric, std::span<const float> predictions,
                       std::span<const float> labels);

PairRule pair_rule(const Params& params);

// `place_discount` for each place in the longest query.
std::vector<float> place_discounts(Objective objective, const Dataset& data);

// A row's number among all workers' rows. That of a query's first row seeds its random pairs.
std::uint64_t global_row(const Dataset& data, std::size_t row);

// LambdaMART's gradients. `scale` makes the weights of all workers' queries 1 on average.
void ranking_gradients(const Params& params, const Dataset& data, std::span<const float> margins,
                       double scale, RandomKey key, ThreadPool& pool, std::span<GradientPair> out);

}  // namespace treering
