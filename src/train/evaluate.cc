#include "train/evaluate.h"

#include "base/float_mode.h"
#include "base/hash.h"
#include "base/text.h"
#include "dataset/categories/table_categories.h"
#include "learn/objectives/labels.h"
#include "serve/matched_rows.h"
#include "train/annotations.h"
#include "train/sources/table_source.h"

namespace treering {

std::vector<SetScore> evaluate(Job& job, const Model& model, Params params,
                               std::span<const NamedTable> sets, const TableMetric& metric,
                               bool on_margins, std::string* warning) {
  if (model.outputs() == 0) refuse("the model cannot be scored, as it has not been trained");
  if (params.has_classes() && params.num_class == 0)
    params.num_class = static_cast<std::uint32_t>(model.outputs());
  return decode<std::vector<SetScore>>(job.call(Call::kEvaluate, [&](Group& group) {
    const StandardFloatMode mode;
    std::vector<Setting> settings = {identify(model)};
    add_settings(settings, params, names_of(sets), metric != nullptr);
    require_same(group, settings, "score the same model in the same way on every worker");
    ThreadPool pool(job.session().threads_for(params.nthread));
    TrainingData data = assemble(group, sets, model.schema, label_rule(params), pool);
    const std::string unknown = check_categories(group, sets, model.schema, splits_on(model));
    if (warning != nullptr && group.rank() == 0) *warning = unknown;
    if (const std::size_t outputs = count_outputs(group, params, data);
        outputs != model.outputs()) {
      refuse("the labels and parameters call for {}, but the model has {}",
             count_of(outputs, "output"), model.outputs());
    }
    check_shapes(group, params, data, model.outputs());
    CustomMetric custom{.on_margins = on_margins};
    if (metric) {
      require_same_classes(group, sets, model.schema);
      custom.score = [&](std::size_t set, Scores<const float> predictions,
                         const Dataset& /*rows*/) {
        if (group.size() == 1) return metric(set, predictions, nullptr);
        const Table given = gather_annotations(group, sets[set].table);
        return metric(set, predictions, &given);
      };
    }
    std::vector<SetTotals> totals;
    for (Dataset& set : data.sets) {
      totals.push_back(sum_up(group, set, pool));
      add_model(model, model.schema.features, set, pool);
    }
    SetsOnHost margins(data.sets, model.outputs(), params, pool);
    const Scoring scoring{params, data.sets, totals, 0, model.outputs(), pool};
    std::vector<double> values = scoring.built_in(group, margins);
    std::vector<std::string> names;
    for (const double value : scoring.custom(group, margins, custom, names))
      values.push_back(value);
    return encode(name_scores(values, params, {0, sets.size()}, names));
  }));
}

std::vector<SetScore> name_scores(std::span<const double> values, const Params& params, Range sets,
                                  std::span<const std::string> custom_names) {
  const std::vector<MetricSpec> metrics = params.metrics_or_default();
  if (values.size() != sets.size() * (metrics.size() + custom_names.size())) {
    refuse(
        "a restarted worker has other sets or metrics than the job had; make the same calls in "
        "every start of the program");
  }
  std::size_t next = 0;
  std::size_t next_custom = sets.size() * metrics.size();
  std::vector<SetScore> scores;
  for (std::size_t set = sets.begin; set < sets.end; ++set) {
    for (const MetricSpec& metric : metrics) scores.push_back({set, metric.name(), values[next++]});
    for (const std::string& name : custom_names)
      scores.push_back({set, name, values[next_custom++]});
  }
  return scores;
}

// Of what predicts, and not of how it lies in memory, which saving and loading may change.
Setting identify(const Model& model) {
  std::uint64_t sum = checksum(encode(model.base_score));
  for (const Tree& tree : model.trees) {
    serial::Writer writer;
    writer.put(tree.output);
    for (const Node& node : tree.nodes) {
      for (const std::uint32_t link : {node.left, node.right, node.feature}) writer.put(link);
      writer.put(node.categorical ? 0 : node.value);
      writer.put(node.default_left);
      for (const std::uint32_t code : tree.categories_of(node)) writer.put(code);
    }
    sum = checksum(writer.take(), sum);
  }
  return {"a model with fingerprint", fmt::format("{:016x}", sum)};
}

void add_settings(std::vector<Setting>& settings, const Params& params,
                  std::span<const std::string> set_names, bool custom_metric) {
  for (Setting& setting : params.shared_settings()) settings.push_back(std::move(setting));
  settings.push_back({"a custom objective", params.custom_objective ? "yes" : "no"});
  settings.push_back({"a custom metric", custom_metric ? "yes" : "no"});
  for (const std::string& name : set_names) settings.push_back({"a set named", name});
}

}  // namespace treering
