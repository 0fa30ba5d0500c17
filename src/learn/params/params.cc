#include "learn/params/params.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/phrase.h"
#include "base/text.h"
#include "learn/params/parameter.h"
#include "model/objective_settings.h"

namespace treering {
namespace {

using Text = std::string_view;

const Parameter& parameter_named(Text name) {
  if (const Parameter* const parameter = find_parameter(name)) return *parameter;
  const bool rounds = name == "n_estimators" || name == "num_round" || name == "num_boost_round";
  if (rounds || name == "early_stopping_rounds") {
    throw OptionError(phrase("{} is not a parameter; pass {} to train instead", name,
                             Option{rounds ? "rounds" : "early-stopping"}));
  }
  std::vector<Text> known;
  for (const Parameter& parameter : parameters())
    known.insert(known.end(), parameter.names.begin(), parameter.names.end());
  if (const Text near = nearest_word(name, known); !near.empty())
    refuse("unknown parameter {}; did you mean {}?", quote(name), near);
  refuse("the parameter {} is unknown; docs/parameters.md lists them all", quote(name));
}

// The parameters whose values a model file keeps for an objective.
std::vector<std::string> saved_parameters(Objective objective) {
  std::vector<std::string> names;
  // Its file lists scale_pos_weight, but the objective ignores it, so the file has the default.
  if (objective == Objective::kSquaredLog) return names;
  const SettingGroup group = settings_of(objective);
  for (const auto& setting : group.defaults) names.push_back(setting.first);
  return names;
}

MetricSpec default_metric(const Params& params) {
  std::optional<float> length;
  if (params.pair_method == PairMethod::kTop)
    length = std::min(static_cast<float>(params.pairs()), 1e7F);
  switch (params.objective) {
    case Objective::kLogistic:
    case Objective::kLogitRaw: return {Metric::kLogloss};
    case Objective::kSoftprob:
    case Objective::kSoftmax: return {Metric::kMlogloss};
    case Objective::kSquaredLog: return {Metric::kRmsle};
    case Objective::kAbsolute: return {Metric::kMae};
    case Objective::kQuantile: return {Metric::kQuantile};
    case Objective::kPseudoHuber: return {Metric::kMphe};
    case Objective::kPoisson: return {Metric::kPoisson};
    case Objective::kGamma: return {Metric::kGammaDeviance};
    case Objective::kTweedie:
      // With a power of 1 the two are one loss, and the general formula divides by zero.
      if (params.tweedie_variance_power == 1) return {Metric::kPoisson};
      return {Metric::kTweedie, params.tweedie_variance_power};
    case Objective::kHinge: return {Metric::kError};
    case Objective::kAft: return {Metric::kSurvival};
    case Objective::kRankPairwise:
    case Objective::kRankNdcg: return {Metric::kNdcg, length};
    case Objective::kRankMap: return {Metric::kMap, length};
    default: return {Metric::kRmse};
  }
}

void check_metric(const Params& params, const MetricSpec& metric) {
  const auto unsuited = [&](Text instead) {
    refuse("eval_metric={} is not supported for {}; use {}", metric.name(),
           name_of(params.objective), instead);
  };
  const bool area = metric.is_area();
  if (params.has_classes() && !is_over_classes(metric.kind) && !area)
    unsuited("mlogloss, merror, auc or aucpr");
  if (params.objective == Objective::kAft && !is_over_intervals(metric.kind))
    unsuited("aft-nloglik or interval-regression-accuracy");
  if ((!params.has_classes() && is_over_classes(metric.kind)) ||
      (params.objective != Objective::kAft && is_over_intervals(metric.kind))) {
    unsuited(default_metric(params).name());
  }
  if (metric.kind == Metric::kQuantile && params.quantile_alpha.empty())
    refuse("the quantile metric needs quantile_alpha, as in quantile_alpha=0.9");
}

}  // namespace

void Params::set(std::string_view name, std::string_view value) {
  const Parameter& parameter = parameter_named(name);
  parameter.set(*this, name, value);
  given.emplace(parameter.names[0]);
  if (name == "num_class" && num_class > 1 && !given.contains("objective"))
    objective = Objective::kSoftmax;
}

void Params::inherit(const Model& model) {
  const auto take = [this](Text name, Text value) {
    if (!given.contains(std::string(name))) parameter_named(name).set(*this, name, value);
  };
  if (model.objective == Objective::kCox && !custom_objective)
    refuse("a survival:cox model can predict, but cannot be trained on");
  if (!given.contains("objective")) objective = model.objective;
  if (model.outputs_are_classes) take("num_class", std::to_string(model.outputs()));
  take("num_parallel_tree", std::to_string(model.parallel_trees));
  for (const std::string& name : saved_parameters(objective)) {
    const auto found = model.objective_settings.find(name);
    if (found != model.objective_settings.end()) take(name, found->second);
  }
}

void Params::check() const {
  if (is_multiclass(objective) ? num_class == 1 : num_class > 1 && !custom_objective) {
    refuse("num_class={} does not suit {}; use multi:softprob with 2 classes or more", num_class,
           name_of(objective));
  }
  check_base_score();
  if (objective == Objective::kQuantile && quantile_alpha.empty())
    refuse("reg:quantileerror needs quantile_alpha, as in quantile_alpha=0.9");
  if (!std::ranges::is_sorted(quantile_alpha))
    refuse("quantile_alpha must be in ascending order, as the predictions are");
  if (tweedie_variance_power == 2)
    refuse("tweedie_variance_power must be below 2; for 2, use reg:gamma");
  for (const MetricSpec& metric : metrics) check_metric(*this, metric);
}

void Params::check_base_score() const {
  for (const float score : base_score) {
    if (suits(objective, score)) continue;
    refuse("base_score is {}, but {} needs one {}", score, name_of(objective),
           link_of(objective) == LinkFunction::kExp ? "above 0" : "between 0 and 1");
  }
}

std::vector<float> Params::base_scores(std::size_t outputs) const {
  if (base_score.size() != 1 && base_score.size() != outputs) {
    refuse("base_score has {} values, but the model has {}", base_score.size(),
           count_of(outputs, "output"));
  }
  std::vector<float> scores = base_score;
  scores.resize(outputs, base_score[0]);
  return scores;
}

std::vector<MetricSpec> Params::metrics_or_default() const {
  const bool none_fits = has_classes() && !is_multiclass(objective);
  if (!metrics.empty() || no_default_metric || none_fits) return metrics;
  return {default_metric(*this)};
}

Loss Params::loss() const {
  return {objective,
          scale_pos_weight,
          huber_slope,
          largest_step(),
          tweedie_variance_power,
          aft_loss_distribution,
          aft_loss_distribution_scale,
          quantile_alpha.data()};
}

SplitRule Params::split_rule(const GradientScale& scale) const {
  return {lambda,
          alpha,
          min_child_weight,
          largest_step(),
          max_cat_to_onehot,
          max_cat_threshold,
          1 / scale.gradient,
          1 / scale.hessian,
          !monotone_constraints.empty()};
}

std::map<std::string, std::string> Params::objective_settings() const {
  std::map<std::string, std::string> settings;
  for (const std::string& name : saved_parameters(objective)) {
    std::string value = parameter_named(name).show(*this);
    if (name == "quantile_alpha") value = fmt::format("[{}]", fmt::join(quantile_alpha, ","));
    if (value != "unset") settings.emplace(name, value);
  }
  return settings;
}

std::vector<Setting> Params::shared_settings() const {
  std::vector<Setting> settings;
  for (const Parameter& parameter : parameters()) {
    if (parameter.show)
      settings.push_back({std::string(parameter.names[0]), parameter.show(*this)});
  }
  return settings;
}

}  // namespace treering
