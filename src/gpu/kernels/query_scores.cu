#include <utility>

#include "gpu/kernels/exact_sums.cuh"
#include "gpu/kernels/ordering.cuh"
#include "gpu/kernels/query_scores.h"

namespace treering::gpu {
namespace {

// Sums `term(place, rows of its query)` into each query's ratio.
template <class Term>
__global__ void add_terms(Queries queries, Term term, QueryRatio* ratios) {
  const std::uint32_t place = thread_index();
  std::uint32_t query = kNoQuery;
  QueryRatio own;
  if (place < queries.rows) {
    query = queries.query_of(place);
    own = term(place, queries.rows_of(query));
    ratios += query;
  }
  add_by_query(&ratios->found, query, own.found);
  add_by_query(&ratios->best, query, own.best);
}

// For ndcg, map and pre.
struct ListTerm {
  QueryMetric metric;
  const std::uint32_t* order;
  const std::uint32_t* by_label;
  const float* labels;
  RunningSums hits;

  __device__ QueryRatio operator()(std::uint32_t place, QueryRows rows) const {
    const std::uint32_t index = place - rows.begin;
    if (index >= metric.length) return {};
    return place_term(
        metric, unit_of(metric, rows.size),
        {index, labels[order[place]], labels[by_label[place]], labels[by_label[rows.begin]],
         metric.kind == Metric::kMap ? hits.between<Hits>(rows.begin, place + 1).count : 0});
  }
};

__global__ void gather_keys(Predictions predictions, const std::uint32_t* order, std::uint32_t rows,
                            std::uint32_t* keys) {
  const std::uint32_t place = thread_index();
  if (place < rows) keys[place] = descending_key(predictions.at(0, order[place]));
}

struct ClassAtPlace {
  QueryMetric metric;
  Queries queries;
  const std::uint32_t* order;
  const float* labels;

  __device__ ClassWeights operator()(std::uint32_t place) const {
    return class_weights(labels[order[place]], 1,
                         unit_of(metric, queries.rows_of(queries.query_of(place)).size));
  }
};

// For aucpr. The last row of each tie adds the tie's part.
struct PrecisionTerm {
  const std::uint32_t* keys;
  RunningSums weights;

  __device__ QueryRatio operator()(std::uint32_t place, QueryRows rows) const {
    const std::uint32_t end = rows.begin + rows.size;
    if (place + 1 < end && keys[place + 1] == keys[place]) return {};
    if (weights.between<ClassWeights>(rows.begin, end).negative == 0) return {};
    const std::uint32_t first = first_of_tie(keys, rows.begin, place);
    const auto step = weights.between<ClassWeights>(first, place + 1);
    return {precision_over(step, weights.between<ClassWeights>(rows.begin, first)), step.positive};
  }
};

// For auc: one pass of a merge sort of the keys, which start in the order of labels. Each key finds
// its place in the neighbouring run. One in the earlier run thereby counts its pairs that are in
// order, and every pair meets in exactly one pass.
struct MergeTerm {
  const std::uint32_t* keys;
  std::uint32_t* merged;
  std::uint32_t run;  // a power of two: the length of the runs that are sorted so far

  __device__ QueryRatio operator()(std::uint32_t place, QueryRows rows) const {
    const std::uint32_t index = place - rows.begin;
    const std::uint32_t other = smaller((index ^ run) & ~(run - 1), rows.size);
    const std::uint32_t* const others = keys + rows.begin + other;
    const std::uint32_t length = smaller(run, rows.size - other);
    const std::uint32_t key = keys[place];
    const std::uint32_t up_to = count_up_to(others, length, key);
    if ((index & run) != 0) {
      merged[place - run + up_to] = key;
      return {};
    }
    const std::uint32_t below = count_up_to(others, up_to, key - 1);
    merged[place + below] = key;
    return {2 * std::int64_t{length} - up_to - below,
            run == 1 && index == 0 ? twice_all_pairs(rows.size) : 0};
  }
};

__global__ void sum_scores(QueryMetric metric, Queries queries, Labels labels,
                           const QueryRatio* ratios, ExactSum::Limbs* sums) {
  __shared__ BlockExactSum sum;
  sum.clear();
  for (std::uint32_t query = thread_index(); query < queries.count; query += thread_count()) {
    if (!is_scored(metric, ratios[query])) continue;
    const double weight = labels.weight(queries.rows_of(query).begin);
    sum.add(blockIdx.y == 0 ? weight * score_of(metric, ratios[query]) : weight);
  }
  sum.add_to(sums[blockIdx.y].data());
}

}  // namespace

void score_queries(cudaStream_t stream, const QueryMetric& metric, const OrderedQueries& rows,
                   QueryRatio* ratios) {
  const Queries& queries = rows.queries;
  if (queries.count == 0) return;
  check(cudaMemsetAsync(ratios, 0, queries.count * sizeof(*ratios), stream), "clear scores");
  const std::uint32_t* const order = rows.space.sort.values;
  const RunningSums sums = rows.space.sums;
  std::uint32_t* keys = rows.space.sort.keys;
  const Launch launch{"score queries", stream, blocks_for(queries.rows)};
  if (metric.kind == Metric::kAuc) {
    launch(gather_keys, rows.predictions, queries.by_label, queries.rows, keys);
    std::uint32_t* merged = rows.space.sort.spare_keys;
    for (std::uint32_t run = 1; run < queries.longest; run *= 2, std::swap(keys, merged))
      launch(add_terms<MergeTerm>, queries, MergeTerm{keys, merged, run}, ratios);
  } else if (metric.kind == Metric::kAucpr) {
    launch(gather_keys, rows.predictions, order, queries.rows, keys);
    sum_along(stream, ClassAtPlace{metric, queries, order, rows.labels}, queries.rows, sums);
    launch(add_terms<PrecisionTerm>, queries, PrecisionTerm{keys, sums}, ratios);
  } else {
    if (metric.kind == Metric::kMap)
      sum_along(stream, HitsAtPlace{queries, order, rows.labels}, queries.rows, sums);
    launch(add_terms<ListTerm>, queries,
           ListTerm{metric, order, queries.by_label, rows.labels, sums}, ratios);
  }
}

void add_query_scores(cudaStream_t stream, const QueryMetric& metric, const Queries& queries,
                      Labels labels, const QueryRatio* ratios, ExactSum::Limbs* sums) {
  Launch{"sum the scores of queries", stream, dim3{blocks_to_reduce(queries.count), 2}}(
      sum_scores, metric, queries, labels, ratios, sums);
}

}  // namespace treering::gpu
