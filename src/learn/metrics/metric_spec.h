#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "learn/metrics/losses.h"

namespace treering {

// A metric as the user names it: "error@0.7", "ndcg@10-".
struct MetricSpec {
  Metric kind = Metric::kRmse;
  std::optional<float> at;
  bool minus = false;  // a query with nothing relevant scores 0, and not 1

  static MetricSpec parse(std::string_view text);
  static std::string all_names();

  std::string name() const;
  RowMetric for_rows() const { return {kind, at.value_or(0.5F)}; }
  bool higher_is_better() const { return !is_sum_over_rows(kind) || kind == Metric::kInInterval; }
  bool is_area() const { return kind == Metric::kAuc || kind == Metric::kAucpr; }
  bool is_over_queries() const { return kind >= Metric::kNdcg; }

  bool operator==(const MetricSpec&) const = default;
};

}  // namespace treering
