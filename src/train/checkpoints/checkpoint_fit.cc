#include "train/checkpoints/checkpoint_fit.h"

#include <algorithm>
#include <unordered_map>

#include "base/text.h"
#include "model/tree_walk.h"

namespace treering {
namespace {

void require(bool fits, std::string_view parts) {
  if (fits) return;
  refuse(
      "the checkpoint is damaged: its {} do not match this run\n  next: remove it, or give "
      "another checkpoint folder",
      parts);
}

// As `count_outputs`, as far as one worker can tell.
bool outputs_fit(std::size_t outputs, const Params& params, const TrainingData& data) {
  if (params.has_classes()) {
    if (params.num_class > 0) return outputs == params.num_class;
    const auto is_class = [&](float label) { return label < static_cast<float>(outputs); };
    return outputs > 1 && outputs <= kMaxClasses &&
           std::ranges::all_of(data.sets, [&](const Dataset& set) {
             return std::ranges::all_of(set.labels, is_class);
           });
  }
  if (params.objective == Objective::kQuantile) return outputs == params.quantile_alpha.size();
  return outputs == (params.objective == Objective::kAft ? 1 : data.sets[0].targets);
}

void check_columns(const BinLayout& layout, const Schema& schema) {
  for (const Column& column : layout.columns) {
    require(column.feature < schema.features &&
                column.categorical == schema.categorical(column.feature),
            "features");
    if (!column.categorical) continue;
    const std::size_t names = schema.info[column.feature].categories.names.size();
    require(names == 0 || names == column.bins, "categories");
  }
}

// A gap or a code that has no bin would be summed outside its column.
void check_values(const BinLayout& layout, const TrainingData& data, ThreadPool& pool) {
  constexpr std::size_t kRowsPerTask = 4096;
  std::unordered_map<std::size_t, Column> at_risk;
  std::size_t complete = 0;
  for (const Column& column : layout.columns) {
    if (column.categorical || !column.has_missing) at_risk.emplace(column.feature, column);
    complete += column.has_missing ? 0 : 1;
  }
  if (at_risk.empty()) return;
  pool.run_ranges(data.sets[0].rows(), kRowsPerTask, [&](Range rows, std::size_t /*thread*/) {
    std::size_t present = 0;
    const auto check = [&](std::size_t /*row*/, std::size_t feature, float value) {
      const auto found = at_risk.find(feature);
      if (found == at_risk.end()) return;
      const Column& column = found->second;
      present += column.has_missing ? 0 : 1;
      require(!column.categorical || value < static_cast<float>(column.bins), "categories");
    };
    data.sets[0].for_each_value(rows, {0, data.schema.features}, check);
    require(present == complete * rows.size(), "missing values");
  });
}

void check_plan_fits(const TrainingPlan& plan, const Params& params, const Model* start,
                     const TrainingData& data, ThreadPool& pool) {
  const std::size_t outputs = plan.base_score.size();
  require(
      start != nullptr ? plan.base_score == start->base_score : outputs_fit(outputs, params, data),
      "outputs");
  for (const float score : plan.base_score) require(suits(params.objective, score), "base scores");
  require(plan.totals.size() == data.sets.size(), "sets");
  for (std::size_t i = 0; i < data.sets.size(); ++i) {
    const Dataset& set = data.sets[i];
    require(set.rows() <= plan.totals[i].rows, "rows");
    require(set.base_margins.empty() || set.base_margins.size() == set.rows() * outputs, "outputs");
  }
  check_columns(plan.layout, data.schema);
  check_values(plan.layout, data, pool);
}

// The value of a parameter in the record's round, which a callback may have changed.
std::size_t value_in(const RoundRecord& record, std::string_view name, std::size_t first) {
  const auto changed = std::ranges::find(record.changed_params, name, &Setting::name);
  if (changed == record.changed_params.end()) return first;
  return parse_as<std::size_t>(changed->value).value_or(first);
}

void check_record_fits(const RoundRecord& record, const Params& params, std::size_t outputs) {
  const std::size_t parallel = value_in(record, "num_parallel_tree", params.num_parallel_tree);
  const std::size_t max_leaves = value_in(record, "max_leaves", params.max_leaves);
  const std::size_t max_depth = value_in(record, "max_depth", params.max_depth);
  require(record.trees.size() == outputs * parallel, "trees");
  for (const Tree& tree : record.trees) {
    require(max_leaves == 0 || tree.nodes.size() / 2 < max_leaves, "trees");
    walk_tree(tree, [&](std::uint32_t /*id*/, const Node& /*node*/, std::size_t depth) {
      require(max_depth == 0 || depth <= max_depth, "trees");
    });
  }
}

}  // namespace

// Settings are compared by name, since a later release may know more parameters.
void require_identity(const std::vector<Setting>& saved, const std::vector<Setting>& ours,
                      const std::string& place) {
  if (ours.empty()) return;
  const auto shown = [](const Setting& setting) { return setting.name + "=" + setting.value; };
  const auto refuse_because = [&](const std::string& theirs, const std::string& own) {
    refuse(
        "the checkpoint in {} is from another run: it has {}, but this one has {}\n  next: give "
        "the same data and parameters, or another checkpoint folder",
        place, theirs, own);
  };
  for (const Setting& theirs : saved) {
    const auto own = std::ranges::find(ours, theirs.name, &Setting::name);
    if (own == ours.end()) refuse_because(shown(theirs), "none");
    if (*own != theirs) refuse_because(shown(theirs), shown(*own));
  }
  // A release that did not know a parameter trained as its default does.
  const std::vector<Setting> defaults = Params{}.shared_settings();
  for (const Setting& own : ours) {
    if (std::ranges::count(saved, own) + std::ranges::count(defaults, own) == 0)
      refuse_because("none", shown(own));
  }
}

void check_fit(const SavedRun& saved, const Params& params, const Trainer& trainer) {
  if (!trainer.has_plan())
    check_plan_fits(saved.header.plan, params, trainer.start(), trainer.data(), trainer.pool());
  const TrainingPlan& plan = trainer.has_plan() ? trainer.plan() : saved.header.plan;
  const std::size_t scores =
      (params.metrics_or_default().size() + saved.header.custom_names.size()) *
      trainer.scored_sets();
  for (const RoundRecord& record : saved.records) {
    check_record_fits(record, params, plan.base_score.size());
    require(record.scores.size() == scores, "scores");
  }
}

}  // namespace treering
