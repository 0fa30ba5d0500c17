#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "learn/metrics/losses.h"

namespace treering {

// A metric, parsed from a name such as "error@0.7" or "ndcg@10-".
struct MetricSpec {
  Metric kind = Metric::kRmse;
  std::optional<float> at;
  bool minus = false;  // if true, a query with no relevant row scores 0 instead of 1

  static MetricSpec parse(std::string_view text);
  static std::string all_names();

  std::string name() const;
  RowMetric for_rows() const { return {kind, at.value_or(0.5F)}; }
  bool is_area() const { return kind == Metric::kAuc || kind == Metric::kAucpr; }
  bool is_over_queries() const { return kind >= Metric::kNdcg; }

  bool operator==(const MetricSpec&) const = default;
};

}  // namespace treering
