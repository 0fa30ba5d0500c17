#include "gpu/kernels/gradient_sums.cuh"
#include "gpu/kernels/ordering.cuh"
#include "gpu/kernels/ranking.h"

namespace treering::gpu {
namespace {

__device__ void add_sum(GradientSum* to, GradientSum sum) {
  if (sum.hessian != 0) add_global(*to, sum);  // every pair that counts adds to the hessian
}

// The sort's keys are no longer needed, so their buffer takes each row's place.
__device__ std::uint32_t* places_of_rows(const OrderedQueries& ordered) {
  return ordered.space.sort.keys;
}

// Also clears the sums.
__global__ void place_rows(PairRule rule, OrderedQueries ordered, PairSpace space) {
  const Queries& queries = ordered.queries;
  const std::uint32_t place = thread_index();
  if (place >= queries.rows) return;
  const std::uint32_t query = queries.query_of(place);
  const std::uint32_t begin = queries.rows_of(query).begin;
  const std::uint32_t row = ordered.space.sort.values[place];
  const float label = ordered.labels[row];
  const Hits hits = rule.objective == Objective::kRankMap
                        ? ordered.space.sums.between<Hits>(begin, place + 1)
                        : Hits{};
  space.rows[place] = {
      ordered.predictions.values.data[row], label,
      value_at(rule, place - begin, label, ordered.labels[queries.by_label[begin]], hits),
      space.discounts[place - begin]};
  space.sums[place] = {};
  if (place == begin) space.totals[query] = 0;
  if (rule.at_random) places_of_rows(ordered)[row] = place;
}

// The rows of one query, and their sums.
struct List {
  const PlacedRow* rows;
  GradientSum* sums;
  std::uint32_t size;
};

// Each pair is worked out twice, once for either row, so that a thread adds up in registers and
// needs only four atomics. Both parts take about `rule.pairs` steps in a query of any size. Returns
// the thread's part of the query's total.
__device__ std::int64_t pair_the_top(const PairRule& rule, List list, std::uint32_t index) {
  const QueryPairs pairs(rule, list.rows, list.size);
  const std::uint32_t top = smaller(rule.pairs, list.size);

  // The thread's own row, with the top rows before it.
  const PlacedRow own = list.rows[index];
  GradientSum sum;
  std::int64_t total = 0;
  for (std::uint32_t early = 0; early < smaller(index, top); ++early) {
    const GradientSum term = pairs.pair_gradient(list.rows[early], own);
    sum += term;
    total += magnitude(term.gradient);
  }
  add_sum(&list.sums[index], QueryPairs::opposite(sum));

  // One top row, with those in one stretch of the list that come after it. The threads that are
  // left over get an empty stretch.
  const std::uint32_t stretches = list.size / top;
  const std::uint32_t length = (list.size + stretches - 1) / stretches;
  const std::uint32_t early = index % top;
  const std::uint32_t begin = smaller(index / top * length, list.size);
  const PlacedRow leader = list.rows[early];
  sum = {};
  for (std::uint32_t late = larger(begin, early + 1); late < smaller(begin + length, list.size);
       ++late)
    sum += pairs.pair_gradient(leader, list.rows[late]);
  add_sum(&list.sums[early], sum);
  return total;
}

__global__ void add_top_pairs(PairRule rule, Queries queries, PairSpace space) {
  const std::uint32_t place = thread_index();
  std::uint32_t query = kNoQuery;
  std::int64_t total = 0;
  if (place < queries.rows) {
    query = queries.query_of(place);
    const auto [begin, size] = queries.rows_of(query);
    total = pair_the_top(rule, {space.rows + begin, space.sums + begin, size}, place - begin);
    space.totals += query;
  }
  add_by_query(space.totals, query, total);
}

// The first of `size` indexes at which `holds` fails, given that it holds at all earlier ones.
template <class Holds>
__device__ std::uint32_t partition_point(std::uint32_t size, Holds holds) {
  std::uint32_t low = 0;
  while (low < size) {
    const std::uint32_t middle = low + (size - low) / 2;
    if (holds(middle)) {
      low = middle + 1;
    } else {
      size = middle;
    }
  }
  return low;
}

// Here a thread takes a position in the order of labels. The totals play no part in this method.
__global__ void add_random_pairs(PairRound round, OrderedQueries ordered, PairSpace space) {
  const Queries& queries = ordered.queries;
  const std::uint32_t position = thread_index();
  if (position >= queries.rows) return;
  const std::uint32_t query = queries.query_of(position);
  const QueryRows rows = queries.rows_of(query);
  const std::uint32_t* const by_label = queries.by_label + rows.begin;
  const std::uint32_t index = position - rows.begin;
  const float* const labels = ordered.labels;
  const float label = labels[by_label[index]];
  const std::uint32_t begin =
      partition_point(index, [=](std::uint32_t i) { return labels[by_label[i]] > label; });
  const std::uint32_t end =
      partition_point(rows.size, [=](std::uint32_t i) { return labels[by_label[i]] >= label; });
  if (end - begin == rows.size) return;

  const QueryPairs pairs(round.rule, space.rows + rows.begin, rows.size);
  const RandomKey key = round.key[space.first_rows[query]][index];
  const std::uint32_t own = places_of_rows(ordered)[by_label[index]];
  GradientSum sum;
  for (std::uint32_t draw = 0; draw < round.rule.pairs; ++draw) {
    const std::uint32_t other =
        places_of_rows(ordered)[by_label[draw_partner(key[draw], rows.size, begin, end)]];
    GradientSum term =
        pairs.pair_gradient(space.rows[smaller(own, other)], space.rows[larger(own, other)]);
    if (other < own) term = QueryPairs::opposite(term);
    sum += term;
    add_sum(&space.sums[other], QueryPairs::opposite(term));
  }
  add_sum(&space.sums[own], sum);
}

__global__ void find_factors(PairRound round, Queries queries, Labels labels, PairSpace space) {
  const std::uint32_t query = thread_index();
  if (query >= queries.count) return;
  const auto [begin, size] = queries.rows_of(query);
  const std::int64_t best =
      round.rule.objective == Objective::kRankPairwise ? 0 : space.ideals[query].best;
  space.factors[query] =
      QueryPairs(round.rule, space.rows + begin, size)
          .factor(best, space.totals[query], labels.weight(begin) * round.query_scale);
}

__global__ void write_pairs(Queries queries, const std::uint32_t* order, PairSpace space,
                            GradientPair* out, GradientPair* largest) {
  LargestGradients sizes;
  for (std::uint32_t place = thread_index(); place < queries.rows; place += thread_count()) {
    const GradientPair pair =
        scaled_pair(space.sums[place], space.factors[queries.query_of(place)]);
    out[order[place]] = pair;
    sizes.add(pair);
  }
  sizes.raise(*largest);
}

}  // namespace

void pair_gradients(cudaStream_t stream, const PairRound& round, const OrderedQueries& rows,
                    const float* weights, const PairSpace& space, GradientPair* out,
                    GradientPair* largest) {
  const Queries& queries = rows.queries;
  const std::uint32_t* const order = rows.space.sort.values;
  if (round.rule.objective == Objective::kRankMap)
    sum_along(stream, HitsAtPlace{queries, order, rows.labels}, queries.rows, rows.space.sums);
  Launch{"place ranked rows", stream, blocks_for(queries.rows)}(place_rows, round.rule, rows,
                                                                space);
  const Launch pair{"add pairs of rows", stream, blocks_for(queries.rows)};
  if (round.rule.at_random) {
    pair(add_random_pairs, round, rows, space);
  } else {
    pair(add_top_pairs, round.rule, queries, space);
  }
  Launch{"weigh queries", stream, blocks_for(queries.count)}(find_factors, round, queries,
                                                             Labels{{}, weights}, space);
  check(cudaMemsetAsync(largest, 0, sizeof(*largest), stream), "clear sums");
  Launch{"write ranking gradients", stream, blocks_to_reduce(queries.rows)}(
      write_pairs, queries, order, space, out, largest);
}

}  // namespace treering::gpu
