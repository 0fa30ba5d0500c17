#include "gpu/cuda/ordered_rows.h"

#include <algorithm>
#include <utility>

#include "learn/objectives/queries.h"

namespace treering::gpu {
namespace {

template <class Holds>
bool any_metric(const Params& params, Holds holds) {
  return std::ranges::any_of(params.metrics_or_default(), holds);
}

bool needs_running_sums(const Params& params) {
  return params.objective == Objective::kRankMap ||
         any_metric(params, [](const MetricSpec& metric) {
           return metric.is_area() || metric.kind == Metric::kMap;
         });
}

}  // namespace

template <class Take>
void OrderedRows::size_space(std::uint32_t rows, Take take) {
  room_ = rows;
  SortBuffers& sort = space_.sort;
  stream_.use();
  sort.scratch_bytes = scratch_to_sort(rows, true);
  take(sort.scratch, sort.scratch_bytes);
  for (std::uint32_t** buffer : {&sort.keys, &sort.values, &sort.spare_keys, &sort.spare_values})
    take(*buffer, rows);
  if (!needs_sums_) return;
  take(space_.sums.before, std::size_t{rows} + 1);
  take(space_.sums.block_totals, RunningSums::kMaxBlocks);
}

OrderedRows::OrderedRows(const DeviceSetup& setup, std::span<const Range> ranges,
                         DeviceMemory& memory)
    : stream_(memory.stream()),
      memory_(memory),
      params_(setup.params),
      sets_(ranges.size()),
      needs_sums_(needs_running_sums(params_)) {
  const bool areas = any_metric(params_, &MetricSpec::is_area);
  const bool lists = any_metric(params_, &MetricSpec::is_over_queries);
  const bool by_query = any_metric(
      params_, [&](const MetricSpec& metric) { return is_by_query(metric, setup.outputs); });
  std::size_t most_rows = 0;
  std::size_t most_queries = 0;
  for (std::size_t i = 0; i < sets_.size(); ++i) {
    const Dataset& data = setup.data.sets[i];
    const auto rows = static_cast<std::uint32_t>(ranges[i].size());
    const bool scored = i >= setup.first_scored_set;
    const bool paired = i == 0 && is_ranking(params_.objective);
    Queries& queries = sets_[i].queries;
    if (query_count(data) > 0 && (paired || (scored && by_query))) {
      plan_queries(sets_[i], data, ranges[i]);
      if (paired) plan_pairs(data, ranges[i]);
    } else if (scored && lists && rows == setup.totals[i].rows) {
      queries = Queries::single(rows);
    }
    memory.plan(queries.by_label, queries.rows);
    most_rows = std::max<std::size_t>(most_rows, scored && areas ? rows : queries.rows);
    most_queries = std::max<std::size_t>(most_queries, queries.count);
  }
  memory.plan(ratios_, most_queries);
  if (most_rows == 0) return;
  size_space(static_cast<std::uint32_t>(most_rows),
             [&](auto*& pointer, std::size_t count) { memory.plan(pointer, count); });
}

void OrderedRows::plan_queries(Set& set, const Dataset& data, Range range) {
  Queries& queries = set.queries;
  set.starts = {0};
  for (const std::uint32_t start : data.query_starts) {
    if (start <= range.begin + set.starts.back() || start > range.end) continue;
    const auto own = static_cast<std::uint32_t>(start - range.begin);
    queries.longest = std::max(queries.longest, own - set.starts.back());
    set.starts.push_back(own);
  }
  queries.rows = set.starts.back();
  queries.count = static_cast<std::uint32_t>(set.starts.size() - 1);
  if (queries.count <= 1) return;
  memory_.plan_copy(queries.starts, set.starts);
  memory_.plan(queries.of_row, queries.rows);
}

void OrderedRows::plan_pairs(const Dataset& data, Range range) {
  const Queries& queries = sets_[0].queries;
  discounts_ = place_discounts(params_.objective, data);
  for (const std::uint32_t start : std::span(sets_[0].starts).first(queries.count))
    first_rows_.push_back(global_row(data, range.begin + start));
  memory_.plan_copy(pairs_.discounts, discounts_);
  memory_.plan_copy(pairs_.first_rows, first_rows_);
  memory_.plan(pairs_.ideals, queries.count);
  memory_.plan(pairs_.totals, queries.count);
  memory_.plan(pairs_.factors, queries.count);
  memory_.plan(pairs_.rows, queries.rows);
  memory_.plan(pairs_.sums, queries.rows);
}

void OrderedRows::load(std::size_t set, const float* labels) {
  index_queries(stream_.use(), sets_[set].queries, labels, space_);
}

void OrderedRows::make_room(std::uint32_t rows) {
  if (rows <= room_) return;
  size_space(rows, [&](auto*& pointer, std::size_t count) {
    memory_.resize(pointer, 0);
    memory_.resize(pointer, count);
  });
}

OrderedQueries OrderedRows::order(const Queries& queries, Predictions predictions,
                                  const float* labels) const {
  return {queries, predictions, labels, order_queries(stream_.use(), queries, predictions, space_)};
}

void OrderedRows::queue_gradients(const GradientInputs& inputs, Scores<const float> margins,
                                  Labels labels, GradientPair* out, GradientPair* largest) {
  const PairRule rule = pair_rule(params_);
  const OrderedQueries rows = order(queries(0), {margins}, labels.values.data);
  if (const QueryMetric metric = rule.metric();
      rule.objective != Objective::kRankPairwise &&
      std::exchange(ideal_length_, metric.length) != metric.length)
    score_queries(stream_.use(), metric, rows, pairs_.ideals);
  pair_gradients(stream_.use(), {rule, inputs.pairs, inputs.query_scale}, rows, labels.weights,
                 pairs_, out, largest);
}

}  // namespace treering::gpu
