#pragma once

#include <span>
#include <string>
#include <vector>

#include "collective/job.h"
#include "dataset/tables/table.h"
#include "learn/metrics/scoring.h"
#include "learn/params/given_params.h"

namespace treering {

struct SetScore {
  std::size_t set = 0;
  std::string metric;
  double value = 0;

  auto fields() { return std::tie(set, metric, value); }
};

// As CustomMetric's. `given` is from `gather_annotations`, or null in a job of one.
using TableMetric = std::function<std::vector<NamedScore>(
    std::size_t set, Scores<const float> predictions, const Table* given)>;

// Collective, and one entry in the job's log. A model's scores on all workers' rows of some sets.
// On rank 0, `warning` is set to count the categories that the model does not know.
std::vector<SetScore> evaluate(Job& job, const Model& model, Params params,
                               std::span<const NamedTable> sets, const TableMetric& metric,
                               bool on_margins, std::string* warning = nullptr);

// `values` are as a RoundRecord has them. The result goes set by set.
std::vector<SetScore> name_scores(std::span<const double> values, const Params& params, Range sets,
                                  std::span<const std::string> custom_names);

// What workers must have in common.
Setting identify(const Model& model);
void add_settings(std::vector<Setting>& settings, const Params& params,
                  std::span<const std::string> set_names, bool custom_metric);

}  // namespace treering
