#pragma once

// Metrics query by query. A thread takes one place, whatever the size of its query.

#include "gpu/kernels/ordering.h"
#include "learn/metrics/query_terms.h"

namespace treering::gpu {

struct OrderedQueries {
  Queries queries;
  Predictions predictions;
  const float* labels = nullptr;
  OrderSpace space;  // from `order_queries`
};

// Writes each query's ratio. It keeps the order, so that several metrics can share one.
void score_queries(cudaStream_t stream, const QueryMetric& metric, const OrderedQueries& rows,
                   QueryRatio* ratios);

// Adds the queries' weighted scores to `sums[0]`, and their weights to `sums[1]`.
void add_query_scores(cudaStream_t stream, const QueryMetric& metric, const Queries& queries,
                      Labels labels, const QueryRatio* ratios, ExactSum::Limbs* sums);

}  // namespace treering::gpu
