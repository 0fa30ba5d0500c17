#pragma once

// The term that one position in a ranked query adds to a ranking metric. Terms are fixed-point
// integers, so a GPU may add them in any order and still get the CPU's bits.

#include <bit>
#include <cstdint>
#include <numbers>

#include "learn/metrics/losses.h"

namespace treering {

struct QueryMetric {
  Metric kind = Metric::kNdcg;
  std::uint32_t length = UINT32_MAX;  // the k of ndcg@k, map@k and pre@k
  bool exponential = true;            // see `gain_of`
  bool minus = false;                 // see MetricSpec
};

// A query's score is `found / best`.
struct QueryRatio {
  std::int64_t found = 0;
  std::int64_t best = 0;
};

// Returns the fixed-point form of 1: a power of two such that `count` values below 2^value_bits sum
// to less than 2^62, and each stays within the range of `to_fixed`. `count` must be above 0.
constexpr float fixed_unit(std::uint64_t count, int value_bits) {
  // A float's exponent stands in for std::bit_width, which nvcc 13.0 compiles to 0.
  const int count_bits = (std::bit_cast<int>(static_cast<float>(count)) >> 23) - 126;
  return std::bit_cast<float>((127 + smaller(50, 62 - count_bits) - value_bits) << 23);
}

// Returns the fixed-point unit of a metric's terms in a query with this many rows.
constexpr float unit_of(const QueryMetric& metric, std::uint32_t rows) {
  return fixed_unit(smaller(metric.length, rows), 1);
}

constexpr double gain_of(float label, bool exponential) {
  return exponential ? static_cast<double>((std::uint64_t{1} << static_cast<unsigned>(label)) - 1)
                     : label;
}

// Returns a label's gain divided by the largest gain in its query, so it is at most 1.
constexpr double relative_gain(float label, float top_label, bool exponential) {
  return label > 0 ? gain_of(label, exponential) / gain_of(top_label, exponential) : 0;
}

constexpr double discount_at(std::uint32_t place) {
  return std::numbers::ln2 / exact_log(static_cast<double>(place) + 2);
}

// One position in a query that is sorted by descending prediction.
struct ListPlace {
  std::uint32_t index = 0;
  float label = 0;
  float ideal_label = 0;  // the label here if the query were sorted by label
  float top_label = 0;    // the largest label in the query
  std::int64_t hits = 0;  // for map, the relevant rows up to and including this one
};

// Returns the term of ndcg, map or pre. The place must be within the metric's `length`.
constexpr QueryRatio place_term(const QueryMetric& metric, double unit, const ListPlace& place) {
  if (metric.kind == Metric::kPrecision) return {place.label > 0 ? 1 : 0, 1};
  if (place.label == 0 && place.ideal_label == 0) return {};
  if (metric.kind == Metric::kMap) {
    const double precision = static_cast<double>(place.hits) / (place.index + 1);
    return {to_fixed(place.label * precision * unit), to_fixed(place.ideal_label * unit)};
  }
  const double discount = discount_at(place.index) * unit;
  return {
      to_fixed(relative_gain(place.label, place.top_label, metric.exponential) * discount),
      to_fixed(relative_gain(place.ideal_label, place.top_label, metric.exponential) * discount)};
}

// Returns twice the number of pairs, for auc. As in XGBoost, a query needs three rows to count.
constexpr std::int64_t twice_all_pairs(std::uint32_t rows) {
  return rows < 3 ? 0 : std::int64_t{rows} * (rows - 1);
}

// Returns true if the query counts in the mean. auc and aucpr skip queries where they are
// undefined.
constexpr bool is_scored(const QueryMetric& metric, QueryRatio ratio) {
  return ratio.best > 0 || (metric.kind != Metric::kAuc && metric.kind != Metric::kAucpr);
}

constexpr double score_of(const QueryMetric& metric, QueryRatio ratio) {
  if (ratio.best > 0) return static_cast<double>(ratio.found) / static_cast<double>(ratio.best);
  return metric.minus ? 0 : 1;
}

}  // namespace treering
