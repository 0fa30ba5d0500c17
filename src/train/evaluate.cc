#include "train/evaluate.h"

#include "base/float_mode.h"
#include "base/hash.h"
#include "base/text.h"
#include "dataset/categories/table_categories.h"
#include "learn/objectives/labels.h"
#include "model/tree_walk.h"
#include "train/annotations.h"
#include "train/sources/table_source.h"

namespace treering {

Evaluation evaluate(Job& job, const ServedModel& served, const Setting& identity,
                    const ParameterList& parameters, const EvaluationRequest& request) {
  const Model& model = *served.model;
  const TableMetric& metric = request.metric;
  if (model.outputs() == 0) refuse("the model cannot be scored, as it has not been trained");
  // Only a custom objective gives classes to a model whose own objective has none.
  const bool is_custom = model.outputs_are_classes && !is_multiclass(model.objective);
  Params params = read_params(parameters, &model, is_custom, true);
  if (params.has_classes() && params.num_class == 0)
    params.num_class = static_cast<std::uint32_t>(model.outputs());
  Evaluation result;
  result.scores = decode<std::vector<SetScore>>(job.call(Call::kEvaluate, [&](Group& group) {
    std::vector<NamedTable> sets = request.sets;
    take_shards(group, sets);
    const StandardFloatMode mode;
    std::vector<Setting> settings = {identity};
    add_settings(settings, params, names_of(sets), metric != nullptr);
    require_same(group, settings, "score the same model in the same way on every worker");
    ThreadPool pool(job.session().threads_for(params.nthread));
    TrainingData data = assemble(group, sets, model.schema, label_rule(params), pool);
    const std::string unknown = check_categories(group, sets, model.schema, splits_on(model));
    if (group.rank() == 0) result.warning = unknown;
    if (const std::size_t outputs = count_outputs(group, params, data);
        outputs != model.outputs()) {
      refuse("the labels and parameters call for {}, but the model has {}",
             count_of(outputs, "output"), model.outputs());
    }
    check_shapes(group, params, data, model.outputs());
    CustomMetric custom{.on_margins = request.on_margins};
    if (metric) {
      require_same_classes(group, sets, model.schema);
      custom.score = [&](std::size_t set, Scores<const float> predictions,
                         const Dataset& /*rows*/) {
        if (group.size() == 1) return metric(set, predictions, nullptr);
        const Table annotations = gather_annotations(group, sets[set].table);
        return metric(set, predictions, &annotations);
      };
    }
    std::vector<SetTotals> totals;
    for (std::size_t set = 0; set < sets.size(); ++set) {
      const Table& table = sets[set].table;
      Dataset& rows = data.sets[set];
      totals.push_back(sum_up(group, rows, pool));
      // Rows on the host stay there, since uploading them takes longer than walking a round.
      rows.base_margins =
          served.margins->margins({model, model.rounds(), table, model.schema}, rows,
                                  gpus_for(table, {.ruled_out = params.gpus.ruled_out}),
                                  static_cast<std::int32_t>(pool.size()));
    }
    SetsOnHost margins(data.sets, model.outputs(), params, pool);
    const Scoring scoring{params, data.sets, totals, 0, model.outputs()};
    std::vector<double> values = scoring.built_in(group, margins);
    std::vector<std::string> names;
    for (const double value : scoring.custom(group, margins, custom, names))
      values.push_back(value);
    return encode(name_scores(values, params, {0, sets.size()}, names));
  }));
  return result;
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

Setting identify(const Model& model) { return ModelFingerprint().identify(model); }

Setting ModelFingerprint::identify(const Model& model) {
  const std::uint64_t first = checksum(encode(model.base_score));
  if (std::exchange(of_base_score_, first) != first) {
    sum_ = first;
    trees_ = 0;
  }
  for (; trees_ < model.trees.size(); ++trees_) {
    const Tree& tree = model.trees[trees_];
    serial::Writer writer;
    writer.put(tree.output);
    for (const Node& node : tree.nodes) {
      for (const std::uint32_t link : {node.left, node.right, node.feature}) writer.put(link);
      writer.put(node.categorical ? 0 : node.value);
      writer.put(node.default_left);
      for (const std::uint32_t code : tree.categories_of(node)) writer.put(code);
    }
    sum_ = checksum(writer.take(), sum_);
  }
  return {"a model with fingerprint", fmt::format("{:016x}", sum_)};
}

void add_settings(std::vector<Setting>& settings, const Params& params,
                  std::span<const std::string> set_names, bool custom_metric) {
  for (Setting& setting : params.shared_settings()) settings.push_back(std::move(setting));
  settings.push_back({"a custom objective", params.custom_objective ? "yes" : "no"});
  settings.push_back({"a custom metric", custom_metric ? "yes" : "no"});
  for (const std::string& name : set_names) settings.push_back({"a set named", name});
}

}  // namespace treering
