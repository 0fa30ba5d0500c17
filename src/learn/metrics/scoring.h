#pragma once

// Computes the metrics of a round over all workers' rows. Each is exact: it is never a mean of the
// workers' own scores, so it does not depend on how the rows are sharded.

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "binning/bin_layout.h"
#include "collective/group.h"
#include "learn/metrics/scored_sets.h"
#include "learn/params/params.h"

namespace treering {

struct NamedScore {
  std::string name;
  double value = 0;

  auto fields() { return std::tie(name, value); }
};

// A user's metric. Every rank calls `score` with the predictions, labels, weights and queries of
// the whole set. Rank 0's result is the one that is used.
struct CustomMetric {
  std::function<std::vector<NamedScore>(std::size_t set, Scores<const float> predictions,
                                        const Dataset& rows)>
      score;
  bool on_margins = false;
};

struct Scoring {
  const Params& params;
  std::span<const Dataset> sets;
  std::span<const SetTotals> totals;
  std::size_t first_set;  // earlier sets are not scored
  std::size_t outputs;

  // Collective. Tells the device where its rows lie. Call it before each generation's first round.
  void locate_rows(Group& group, ScoredSets& margins, std::size_t kept_bytes) const;

  // Collective. Returns the scores of the built-in metrics, by set and then by metric.
  std::vector<double> built_in(Group& group, ScoredSets& margins) const;

  // Collective. A rank that has rejected a round calls this instead of `built_in`. It joins that
  // function's first collective, so that the ranks' calls still match.
  void abandon(Group& group) const;

  // Collective. Returns the custom metric's scores, set by set. It fills `names` if that is empty,
  // and otherwise throws InputError if the metric gives other names.
  std::vector<double> custom(Group& group, ScoredSets& margins, const CustomMetric& metric,
                             std::vector<std::string>& names) const;
};

}  // namespace treering
