#pragma once

// Scores a model on tables, outside a training.

#include <span>
#include <string>
#include <vector>

#include "collective/job.h"
#include "dataset/tables/table.h"
#include "learn/metrics/scoring.h"
#include "learn/params/given_params.h"
#include "serve/served_model.h"

namespace treering {

struct SetScore {
  std::size_t set = 0;
  std::string metric;
  double value = 0;

  auto fields() { return std::tie(set, metric, value); }
};

// A user's metric, as in CustomMetric. `annotations` are from `gather_annotations`, or null in a
// job of one.
using TableMetric = std::function<std::vector<NamedScore>(
    std::size_t set, Scores<const float> predictions, const Table* annotations)>;

struct EvaluationRequest {
  std::vector<NamedTable> sets;
  TableMetric metric;       // if any, its scores follow those of the parameters' metrics
  bool on_margins = false;  // whether that metric gets margins, and not predictions
};

struct Evaluation {
  std::vector<SetScore> scores;  // set by set, over all workers' rows
  std::string warning;  // On rank 0, it counts the categories that the model does not know.
};

// Collective, and one entry in the job's log. `identity` is what `identify` gives for the model.
Evaluation evaluate(Job& job, const ServedModel& served, const Setting& identity,
                    const ParameterList& parameters, const EvaluationRequest& request);

// Gives the scores of a RoundRecord their sets and names. The result goes set by set.
std::vector<SetScore> name_scores(std::span<const double> values, const Params& params, Range sets,
                                  std::span<const std::string> custom_names);

// A checksum of a model's base score and trees, by which workers tell that they have the same
// model. Saving and loading do not change it.
Setting identify(const Model& model);

// The same, for a model that only gains trees. Each call reads only the new ones.
class ModelFingerprint {
 public:
  Setting identify(const Model& model);

 private:
  std::uint64_t of_base_score_ = 0;
  std::uint64_t sum_ = 0;
  std::size_t trees_ = 0;
};

// Adds the other settings that workers must have in common.
void add_settings(std::vector<Setting>& settings, const Params& params,
                  std::span<const std::string> set_names, bool custom_metric);

}  // namespace treering
