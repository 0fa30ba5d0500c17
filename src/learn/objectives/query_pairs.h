#pragma once

// LambdaMART's arithmetic: what a pair of rows in a query adds to their gradients. A row's place is
// its position, from 0, when the query is sorted by descending margin.
//
// Each pair is computed in single precision, since most GPUs have slow doubles, and then rounded to
// fixed point. So a GPU may add the pairs in any order and still get the CPU's bits.

#include <cstdint>
#include <limits>

#include "learn/metrics/query_terms.h"

namespace treering {

// The parameters of a ranking objective.
struct PairRule {
  Objective objective = Objective::kRankNdcg;
  // If true, each row is paired with `pairs` random rows that have another label ("mean"). If
  // false, each of the first `pairs` rows is paired with every later row ("topk").
  bool at_random = false;
  std::uint32_t pairs = 1;
  bool normalises = true;
  bool normalises_scores = true;
  bool exponential = true;

  // Swapping two rows changes this metric by `swap_change` divided by the query's ideal sum.
  constexpr QueryMetric metric() const {
    if (objective == Objective::kRankMap) return {Metric::kMap};
    return {Metric::kNdcg, at_random ? UINT32_MAX : pairs, exponential};
  }
};

// For rank:map: prefix sums over the relevant rows, up to and including one place.
struct Hits {
  static constexpr double kUnit = 0x1p50;

  std::int64_t count = 0;
  std::int64_t reciprocal_ranks = 0;  // in fixed point

  static constexpr Hits at(std::uint32_t place, float label) {
    return label > 0 ? Hits{1, to_fixed(kUnit / (place + 1))} : Hits{};
  }
  constexpr Hits operator+(const Hits& other) const {
    return {count + other.count, reciprocal_ranks + other.reciprocal_ranks};
  }
};

// A row of a query that is sorted by margin.
struct alignas(16) PlacedRow {
  float margin = 0;
  float label = 0;
  // For ndcg, the row's relative gain. For map, the precision at its place minus the sum of
  // reciprocal ranks up to there.
  float value = 0;
  float discount = 0;
};

// The discount depends only on the place, so devices keep a table of it.
constexpr float place_discount(Objective objective, std::uint32_t place) {
  return static_cast<float>(objective == Objective::kRankMap ? 1.0 / (place + 1)
                                                             : discount_at(place));
}

constexpr float value_at(const PairRule& rule, std::uint32_t place, float label, float top_label,
                         Hits hits) {
  if (rule.objective == Objective::kRankPairwise) return 0;
  if (rule.objective == Objective::kRankNdcg)
    return static_cast<float>(relative_gain(label, top_label, rule.exponential));
  return static_cast<float>(static_cast<double>(hits.count) / (place + 1) -
                            static_cast<double>(hits.reciprocal_ranks) / Hits::kUnit);
}

// Returns how much the metric's sum over places would change if the two rows were swapped.
constexpr float swap_change(Objective objective, const PlacedRow& early, const PlacedRow& late) {
  if (objective == Objective::kRankPairwise) return 1;
  const float drop = early.discount - late.discount;
  if (objective == Objective::kRankNdcg) return magnitude(early.value - late.value) * drop;
  return magnitude(early.value - late.value + late.label * drop);
}

// Computes the gradients of the pairs in one non-empty query.
class QueryPairs {
 public:
  // `rows` must be sorted by descending margin.
  constexpr QueryPairs(const PairRule& rule, const PlacedRow* rows, std::uint32_t count)
      : rule_(rule),
        count_(count),
        // A swap changes map's sum by under 2^5 and the others by at most 1. Dividing that by the
        // difference of margins multiplies it by at most 100.
        unit_(fixed_unit(
            std::uint64_t{count} * (rule.at_random ? rule.pairs : smaller(rule.pairs, count)),
            rule.objective == Objective::kRankMap ? 12 : 7)),
        finite_(is_finite(rows[0].margin) && is_finite(rows[count - 1].margin)),
        divides_by_gap_(rule.normalises_scores && rows[0].margin != rows[count - 1].margin) {}

  // Returns what a pair adds to its earlier row. The later row gets the `opposite`.
  constexpr GradientSum pair_gradient(const PlacedRow& early, const PlacedRow& late) const {
    if (early.label == late.label || !finite_) return {};
    const bool in_order = early.label > late.label;
    const float gap = early.margin - late.margin;
    float delta = swap_change(rule_.objective, early, late) * unit_;
    if (divides_by_gap_) delta /= gap + 0.01F;
    const float probability = sigmoid(in_order ? gap : -gap);
    const auto gradient = static_cast<std::int64_t>((1 - probability) * delta);
    const auto hessian =
        static_cast<std::int64_t>(larger(2 * probability * (1 - probability) * delta, 1.0F));
    return {in_order ? -gradient : gradient, hessian};
  }

  static constexpr GradientSum opposite(GradientSum sum) { return {-sum.gradient, sum.hessian}; }

  // Returns the factor that converts a row's fixed-point sums to its gradient pair, or NaN if a
  // margin is not finite. `best` is the ideal sum of the rule's metric, and `total` is the sum of
  // |gradient| over all pairs.
  constexpr double factor(std::int64_t best, std::int64_t total, double weight) const {
    if (!finite_) return std::numeric_limits<double>::quiet_NaN();
    if (best == 0 && rule_.objective != Objective::kRankPairwise) return 0;
    double per_unit = 1.0 / unit_;
    if (rule_.objective != Objective::kRankPairwise)
      per_unit *= unit_of(rule_.metric(), count_) / static_cast<double>(best);
    if (rule_.normalises && rule_.at_random) {
      weight /= rule_.pairs;
    } else if (rule_.normalises && total > 0) {
      const double both_ways = 2 * static_cast<double>(total) * per_unit;
      weight *= exact_log(1 + both_ways) / std::numbers::ln2 / both_ways;
    }
    return weight * per_unit;
  }

 private:
  PairRule rule_;
  std::uint32_t count_;
  float unit_;
  bool finite_;
  bool divides_by_gap_;
};

constexpr GradientPair scaled_pair(GradientSum sum, double factor) {
  return gradient_of::pair(static_cast<double>(sum.gradient) * factor,
                           static_cast<double>(sum.hessian) * factor);
}

// Draws a random index into `count` rows that are sorted by label, avoiding [begin, end), which
// holds the rows with the same label as the one being paired.
constexpr std::uint32_t draw_partner(RandomKey key, std::uint32_t count, std::uint32_t begin,
                                     std::uint32_t end) {
  const auto other = static_cast<std::uint32_t>(key.bits() % (count - (end - begin)));
  return other < begin ? other : other + (end - begin);
}

}  // namespace treering
