#pragma once

// Metrics over all workers' rows. None is a mean of the workers' own values.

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

// Every rank calls it with the predictions for all workers' rows of a set, and with their labels,
// weights and queries. Rank 0's answer counts.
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
  std::size_t first_set;  // those before it are not scored
  std::size_t outputs;
  ThreadPool& pool;

  // Collective. Tells a device where its rows lie. It comes before a new group's first round.
  void locate_rows(Group& group, ScoredSets& margins) const;

  // Collective. Set by set, and for each the parameters' metrics.
  std::vector<double> built_in(Group& group, ScoredSets& margins) const;

  // Collective. Stands in for the first collective of `built_in`.
  void abandon(Group& group) const;

  // Collective. Set by set. Refuses names other than `names`, unless it is the first to set them.
  std::vector<double> custom(Group& group, ScoredSets& margins, const CustomMetric& metric,
                             std::vector<std::string>& names) const;
};

}  // namespace treering
