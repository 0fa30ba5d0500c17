#include "learn/objectives/labels.h"

#include <algorithm>
#include <cmath>

#include "base/phrase.h"
#include "base/text.h"
#include "base/value_passes.h"
#include "learn/objectives/queries.h"

namespace treering {
namespace {

constexpr float kLargest = std::numeric_limits<float>::max();

LabelRule zero_or_one(std::string_view user, bool may_be_text = false) {
  return {0, 1, true, may_be_text, fmt::format("0 or 1 for {}", user)};
}

LabelRule relevance(const Params& params, std::string_view user) {
  if (!params.ndcg_exp_gain)
    return {0, kLargest, false, false, fmt::format("0 or more for {}", user)};
  return {0, 31, true, false,
          fmt::format("a whole number from 0 to 31 for {}, unless ndcg_exp_gain=0", user)};
}

LabelRule rule_of_objective(const Params& params) {
  const std::string_view name = name_of(params.objective);
  if (params.has_classes()) {
    const std::uint32_t highest = (params.num_class > 0 ? params.num_class : kMaxClasses) - 1;
    return {0, static_cast<float>(highest), true, true,
            fmt::format("a whole number from 0 to {} for {}", highest, name)};
  }
  const auto from = [&](float lowest, std::string_view words) {
    return LabelRule{lowest, kLargest, false, false, fmt::format("{} for {}", words, name)};
  };
  if (params.objective == Objective::kAft) return from(0, "0 or more");
  if (params.custom_objective) return {};
  if (params.objective == Objective::kRankNdcg) return relevance(params, name);
  if (params.objective == Objective::kRankMap) return zero_or_one(name);
  switch (form_of(params.objective)) {
    case Form::kLogistic:
      return {0, 1, false, params.objective != Objective::kRegLogistic,
              fmt::format("from 0 to 1 for {}", name)};
    case Form::kHinge: return zero_or_one(name, true);
    case Form::kSquaredLog: return from(std::nextafter(-1.0F, 0.0F), "above -1");
    case Form::kGamma: return from(std::numeric_limits<float>::denorm_min(), "above 0");
    case Form::kPoisson:
    case Form::kTweedie: return from(0, "0 or more");
    default:
      return {.description =
                  fmt::format("a finite number for {}\n  next: correct it; for classes, set "
                              "objective=binary:logistic or multi:softprob",
                              name)};
  }
}

LabelRule rule_of_metric(const Params& params, const MetricSpec& metric) {
  if (metric.kind == Metric::kNdcg) return relevance(params, "ndcg");
  if (metric.is_over_queries()) return zero_or_one(metric.name());
  const bool binary = metric.kind == Metric::kAucpr ||
                      (metric.kind == Metric::kAuc && !is_ranking(params.objective));
  if (binary && !params.has_classes())
    return {0, 1, false, false, fmt::format("from 0 to 1 for {}", metric.name())};
  return {};
}

std::size_t count_classes(Group& group, const Params& params, const TrainingData& data) {
  const std::vector<std::string>& classes = data.schema.classes;
  if (params.num_class > 0) {
    if (classes.size() <= params.num_class) return params.num_class;
    refuse("num_class is {}, but the data has {}: {}", params.num_class,
           count_of(classes.size(), "label"), quote_list(classes));
  }
  ThreadPool one_thread(1);
  std::vector<float> highest;
  highest.reserve(data.sets.size());
  for (const Dataset& set : data.sets) {
    const ValueSummary summary = summarise(set.labels, one_thread);
    highest.push_back(summary.has_numbers() ? std::max(1.0F, summary.highest()) : 1);
  }
  group.allreduce(highest, max_of<float>());
  for (std::size_t set = 1; set < highest.size(); ++set) {
    if (highest[set] <= highest[0]) continue;
    refuse("the set {} has the label {}, which is above all training labels; set num_class",
           quote(data.sets[set].name), highest[set]);
  }
  return static_cast<std::size_t>(highest[0]) + 1;
}

void check_query_weights(const Dataset& set) {
  for (std::size_t query = 0; !set.weights.empty() && query < query_count(set); ++query) {
    const Range rows = rows_of_query(set, query);
    const auto weights = std::span(set.weights).subspan(rows.begin, rows.size());
    if (std::ranges::adjacent_find(weights, std::not_equal_to{}) == weights.end()) continue;
    refuse(
        "the rows of a query in the set {} have different weights, but ranking weighs whole "
        "queries; give them one",
        quote(set.name));
  }
}

}  // namespace

LabelRule label_rule(const Params& params) {
  LabelRule rule = rule_of_objective(params);
  bool queries = is_ranking(params.objective);
  for (const MetricSpec& metric : params.metrics_or_default()) {
    queries = queries || metric.is_over_queries();
    const LabelRule more = rule_of_metric(params, metric);
    if (more.lowest <= rule.lowest && more.highest >= rule.highest && (rule.whole || !more.whole))
      continue;
    const bool narrower =
        more.lowest >= rule.lowest && more.highest <= rule.highest && (more.whole || !rule.whole);
    rule = {std::max(rule.lowest, more.lowest), std::min(rule.highest, more.highest),
            rule.whole || more.whole, rule.may_be_text,
            narrower ? more.description
                     : fmt::format("{}, and {}", more.description, rule.description)};
  }
  rule.interval = params.objective == Objective::kAft;
  rule.several = !params.has_classes() && !queries && !rule.interval &&
                 params.objective != Objective::kQuantile;
  rule.optional = params.custom_objective && !rule.interval && params.metrics_or_default().empty();
  rule.queries = queries;
  rule.binary = !params.custom_objective && name_of(params.objective).starts_with("binary:");
  return rule;
}

std::size_t count_outputs(Group& group, const Params& params, const TrainingData& data) {
  if (params.has_classes()) return count_classes(group, params, data);
  if (const auto& classes = data.schema.classes; !classes.empty() && classes.size() != 2) {
    throw OptionError(
        phrase("{} needs two labels, but the data has {}: {}\n  next: check {}, or use "
               "objective=multi:softprob",
               name_of(params.objective), classes.size(), quote_list(classes), Option{"label"}));
  }
  std::size_t outputs = params.objective == Objective::kAft ? 1 : data.sets[0].targets;
  if (params.objective == Objective::kQuantile) outputs = params.quantile_alpha.size();
  if (params.num_target <= 1 || params.num_target == outputs) return outputs;
  if (params.custom_objective && outputs == 1) return params.num_target;
  refuse("num_target is {}, but the labels give {}; leave it out", params.num_target, outputs);
}

void check_shapes(Group& group, const Params& params, const TrainingData& data,
                  std::size_t outputs) {
  const LabelRule rule = label_rule(params);
  for (const MetricSpec& metric : params.metrics_or_default()) {
    if (metric.kind == Metric::kQuantile && params.quantile_alpha.size() != outputs) {
      refuse(
          "the quantile metric needs one quantile_alpha for each output, of which the model has {}",
          outputs);
    }
    if (metric.is_over_queries() && outputs > 1)
      refuse("{} needs a model with one output, but this one has {}", metric.name(), outputs);
  }
  check_together(group, [&] {
    for (const Dataset& set : data.sets) {
      if (rule.several && set.targets != outputs && (set.targets > 1 || !params.custom_objective)) {
        refuse("the set {} has {} in each row, but the model has {}", quote(set.name),
               count_of(set.targets, "label"), count_of(outputs, "output"));
      }
      if (!set.base_margins.empty() && set.base_margins.size() != set.rows() * outputs) {
        refuse("the set {} has {} for {}, but the model needs {} in each row", quote(set.name),
               count_of(set.base_margins.size(), "base margin"), count_of(set.rows(), "row"),
               outputs);
      }
      if (rule.queries) check_query_weights(set);
    }
  });
}

}  // namespace treering
