#include <algorithm>
#include <array>

#include "learn/objectives/queries.h"

namespace treering {
namespace {

std::vector<PlacedRow> place_rows(const PairRule& rule, std::span<const std::uint32_t> order,
                                  std::span<const float> margins, std::span<const float> labels,
                                  std::span<const float> discounts) {
  const float top_label = std::ranges::max(labels);
  std::vector<PlacedRow> rows(order.size());
  Hits hits;
  for (std::uint32_t place = 0; place < rows.size(); ++place) {
    const float label = labels[order[place]];
    if (rule.objective == Objective::kRankMap) hits = hits + Hits::at(place, label);
    rows[place] = {margins[order[place]], label, value_at(rule, place, label, top_label, hits),
                   discounts[place]};
  }
  return rows;
}

// One query, with its rows sorted by descending margin.
class Query {
 public:
  Query(const PairRule& rule, std::span<const float> margins, std::span<const float> labels,
        std::span<const float> discounts)
      : rule_(rule),
        labels_(labels),
        count_(static_cast<std::uint32_t>(labels.size())),
        order_(descending(margins)),
        rows_(place_rows(rule, order_, margins, labels, discounts)),
        pairs_(rule, rows_.data(), count_),
        sums_(count_) {}

  void pair_the_top() {
    for (std::uint32_t early = 0; early < std::min(rule_.pairs, count_); ++early) {
      for (std::uint32_t late = early + 1; late < count_; ++late) add_pair(early, late);
    }
  }

  void pair_at_random(RandomKey key) {
    const std::vector<std::uint32_t> by_label = descending(labels_);
    std::vector<std::uint32_t> place_of_row(count_);
    for (std::uint32_t place = 0; place < count_; ++place) place_of_row[order_[place]] = place;
    for (std::uint32_t begin = 0, end = 0; begin < count_; begin = end) {
      while (end < count_ && labels_[by_label[end]] == labels_[by_label[begin]]) ++end;
      for (std::uint32_t own = begin; end - begin < count_ && own < end; ++own) {
        for (std::uint32_t draw = 0; draw < rule_.pairs; ++draw) {
          const std::uint32_t other = draw_partner(key[own][draw], count_, begin, end);
          const auto [early, late] =
              std::minmax(place_of_row[by_label[own]], place_of_row[by_label[other]]);
          add_pair(early, late);
        }
      }
    }
  }

  void write(double weight, std::span<GradientPair> out) const {
    const std::int64_t best = rule_.objective == Objective::kRankPairwise
                                  ? 0
                                  : sum_places(rule_.metric(), order_, labels_).best;
    const double factor = pairs_.factor(best, total_, weight);
    for (std::size_t place = 0; place < count_; ++place)
      out[order_[place]] = scaled_pair(sums_[place], factor);
  }

 private:
  void add_pair(std::uint32_t early, std::uint32_t late) {
    const GradientSum term = pairs_.pair_gradient(rows_[early], rows_[late]);
    sums_[early] += term;
    sums_[late] += QueryPairs::opposite(term);
    total_ += magnitude(term.gradient);
  }

  PairRule rule_;
  std::span<const float> labels_;
  std::uint32_t count_;
  std::vector<std::uint32_t> order_;
  std::vector<PlacedRow> rows_;
  QueryPairs pairs_;
  std::vector<GradientSum> sums_;
  std::int64_t total_ = 0;
};

}  // namespace

PairRule pair_rule(const Params& params) {
  return {params.objective,
          params.pair_method == PairMethod::kMean,
          params.pairs(),
          params.lambdarank_normalization,
          params.lambdarank_score_normalization,
          params.ndcg_exp_gain};
}

std::vector<float> place_discounts(Objective objective, const Dataset& data) {
  std::vector<float> discounts;
  for (std::size_t query = 0; query < query_count(data); ++query) {
    while (discounts.size() < rows_of_query(data, query).size())
      discounts.push_back(place_discount(objective, static_cast<std::uint32_t>(discounts.size())));
  }
  return discounts;
}

std::uint64_t global_row(const Dataset& data, std::size_t row) {
  std::uint64_t found = 0;
  data.for_each_piece({row, row + 1}, [&](const Piece& piece, Range own, std::size_t /*first*/) {
    if (own.size() > 0) found = piece.first_row + own.begin;
  });
  return found;
}

double scale_of_queries(const Params& params, const Dataset& data, Group& group) {
  if (!is_ranking(params.objective)) return 1;
  std::array<ExactSum, 2> sums;
  for (std::size_t query = 0; query < query_count(data); ++query) {
    if (rows_of_query(data, query).size() == 0) continue;
    const float weight = data.weight(data.query_starts[query]);
    sums[0].add(weight > 0 ? 1 : 0);
    sums[1].add(weight);
  }
  for (ExactSum& sum : sums) sum.carry();
  group.allreduce(sums, sum_of<ExactSum>());
  return sums[0].value() == 0 ? 0 : sums[0].value() / sums[1].value();
}

void ranking_gradients(const Params& params, const Dataset& data, std::span<const float> margins,
                       double scale, RandomKey key, ThreadPool& pool, std::span<GradientPair> out) {
  constexpr std::size_t kQueriesPerTask = 16;
  const PairRule rule = pair_rule(params);
  const std::vector<float> discounts = place_discounts(rule.objective, data);
  pool.run_ranges(query_count(data), kQueriesPerTask, [&](Range queries, std::size_t /*thread*/) {
    for (std::size_t index = queries.begin; index < queries.end; ++index) {
      const Range rows = rows_of_query(data, index);
      if (rows.size() == 0) continue;
      Query query(rule, margins.subspan(rows.begin, rows.size()),
                  std::span(data.labels).subspan(rows.begin, rows.size()), discounts);
      if (rule.at_random) {
        query.pair_at_random(key[global_row(data, rows.begin)]);
      } else {
        query.pair_the_top();
      }
      query.write(data.weight(rows.begin) * scale, out.subspan(rows.begin, rows.size()));
    }
  });
}

}  // namespace treering
