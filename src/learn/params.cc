#include "learn/params.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <limits>
#include <numeric>

#include "base/schema.h"
#include "base/text.h"

namespace treering {
namespace {

using Text = std::string_view;

struct Parameter {
  std::vector<Text> names;  // its own, then its aliases
  std::function<void(Params&, Text name, Text value)> set;
  std::function<std::string(const Params&)> show;  // empty if workers need not agree on it
};

template <class T>
T number(Text name, Text value, T lowest, T highest) {
  const auto parsed = parse_as<T>(value);
  if (parsed && *parsed >= lowest && *parsed <= highest) return *parsed;
  const char* const kind = std::is_integral_v<T> ? "a whole number" : "a number";
  if (lowest == std::numeric_limits<T>::lowest())
    refuse("{} is {}, but must be {}", name, quote(value), kind);
  refuse("{} is {}, but must be {} from {} {}", name, quote(value), kind, lowest,
         highest == std::numeric_limits<T>::max() ? "up" : fmt::format("to {}", highest));
}

template <class Names>
std::size_t choice(Text name, Text value, const Names& supported) {
  const auto found = std::ranges::find(supported, value);
  if (found != supported.end()) return static_cast<std::size_t>(found - supported.begin());
  refuse("{}={} is not supported; use {}", name, printable(value), fmt::join(supported, " or "));
}

template <class T>
Parameter ranged(std::vector<Text> names, T Params::* member, std::type_identity_t<T> lowest,
                 std::type_identity_t<T> highest = std::numeric_limits<T>::max()) {
  return {std::move(names),
          [=](Params& params, Text name, Text value) {
            params.*member = number(name, value, lowest, highest);
          },
          [=](const Params& params) { return fmt::format("{}", params.*member); }};
}

Parameter fraction(Text own_name, float Params::* member) {
  Parameter parameter = ranged({own_name}, member, 0, 1);
  parameter.set = [member](Params& params, Text name, Text value) {
    params.*member = parse_as<float>(value).value_or(0);
    if (params.*member > 0 && params.*member <= 1) return;
    refuse("{} is {}, but must be a number above 0 and at most 1", name, quote(value));
  };
  return parameter;
}

// A parameter that is accepted only with the values that describe what we do anyway.
Parameter only(Text own_name, const std::vector<Text>& values) {
  return {{own_name}, [values](Params& /*params*/, Text name, Text value) {
            const auto parsed = parse_as<double>(value);
            if (!parsed || parsed != parse_as<double>(values[0])) choice(name, value, values);
          }};
}

void set_objective(Params& params, Text name, Text value) {
  if (value == "reg:linear") value = name_of(Objective::kSquaredError);
  params.objective = static_cast<Objective>(choice(name, value, kObjectiveNames));
}

void add_metrics(Params& params, Text name, Text value) {
  for (const std::string& part : split(value, ',')) {
    const auto metric = static_cast<Metric>(choice(name, trim(part), kMetricNames));
    // Early stopping watches the last one named.
    std::erase(params.metrics, metric);
    params.metrics.push_back(metric);
  }
}

std::string show_metrics(const Params& params) {
  std::vector<Text> names;
  for (const Metric metric : params.metrics_or_default()) names.push_back(name_of(metric));
  return fmt::format("{}", fmt::join(names, ","));
}

void set_device(Params& params, Text name, Text value) {
  const std::size_t colon = value.find(':');
  params.gpus.wanted =
      choice(name, value.substr(0, colon), std::array<Text, 3>{"cpu", "cuda", "gpu"}) > 0;
  params.gpus.ruled_out = !params.gpus.wanted;
  if (colon == Text::npos) return;
  params.gpus.first = number("the device's number", value.substr(colon + 1), 0, kMaxGpus - 1);
}

void set_gpu_count(Params& params, Text name, Text value) {
  params.gpus.count = number(name, value, GpuRequest::kAll, kMaxGpus);
  params.gpus.imply();
}

// In XGBoost, -1 stands for no choice.
void set_first_gpu(Params& params, Text name, Text value) {
  const std::int32_t first = number(name, value, -1, kMaxGpus - 1);
  if (first < 0) return;
  params.gpus.first = first;
  params.gpus.imply();
}

void set_tree_method(Params& params, Text name, Text value) {
  if (choice(name, value, std::array<Text, 3>{"hist", "auto", "gpu_hist"}) == 2)
    params.gpus.imply();
}

std::vector<Parameter> make_table() {
  using Limits = std::numeric_limits<float>;
  return {
      {{"objective"},
       set_objective,
       [](const Params& p) { return std::string(name_of(p.objective)); }},
      {{"eval_metric"}, add_metrics, show_metrics},
      {{"base_score"},
       [](Params& p, Text name, Text value) {
         p.base_score = number(name, value, Limits::lowest(), Limits::max());
       },
       [](const Params& p) { return p.base_score ? fmt::format("{}", *p.base_score) : "unset"; }},
      ranged({"num_class"}, &Params::num_class, 0, kMaxClasses),
      ranged({"eta", "learning_rate"}, &Params::eta, 0),
      ranged({"gamma", "min_split_loss"}, &Params::gamma, 0),
      ranged({"lambda", "reg_lambda"}, &Params::lambda, 0),
      ranged({"alpha", "reg_alpha"}, &Params::alpha, 0),
      ranged({"min_child_weight"}, &Params::min_child_weight, 0),
      ranged({"max_delta_step"}, &Params::max_delta_step, 0),
      ranged({"max_depth"}, &Params::max_depth, 0),
      ranged({"max_bin"}, &Params::max_bin, 2, kMaxBins),
      ranged({"max_cat_to_onehot"}, &Params::max_cat_to_onehot, 1),
      ranged({"max_cat_threshold"}, &Params::max_cat_threshold, 1),
      ranged({"max_cached_hist_node"}, &Params::max_cached_hist_node, 1),
      fraction("subsample", &Params::subsample),
      fraction("colsample_bytree", &Params::colsample_bytree),
      fraction("colsample_bylevel", &Params::colsample_bylevel),
      fraction("colsample_bynode", &Params::colsample_bynode),
      ranged({"seed", "random_state"}, &Params::seed, std::numeric_limits<std::int64_t>::lowest()),
      {{"nthread", "n_jobs"},
       [](Params& p, Text name, Text value) { p.nthread = number(name, value, -1, 1024); }},
      {{"device"}, set_device},
      {{"n_gpus"}, set_gpu_count},
      {{"gpu_id"}, set_first_gpu},
      {{"tree_method"}, set_tree_method},
      {{"verbosity"},
       [](Params& p, Text name, Text value) { p.silent = number(name, value, 0, 3) == 0; }},
      {{"silent"},
       [](Params& p, Text name, Text value) { p.silent = number(name, value, 0, 1) == 1; }},
      only("booster", {"gbtree"}),
      only("grow_policy", {"depthwise"}),
      only("sampling_method", {"uniform"}),
      only("process_type", {"default"}),
      only("multi_strategy", {"one_output_per_tree"}),
      only("max_leaves", {"0"}),
      only("num_parallel_tree", {"1"}),
      only("scale_pos_weight", {"1"}),
  };
}

const std::vector<Parameter>& table() {
  static const std::vector<Parameter> parameters = make_table();
  return parameters;
}

std::size_t edit_distance(Text a, Text b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

[[noreturn]] void refuse_name(Text name) {
  if (name == "n_estimators" || name == "num_round" || name == "num_boost_round") {
    refuse("{} is not a parameter; use --rounds", name);
  }
  if (name == "early_stopping_rounds") refuse("{} is not a parameter; use --early-stopping", name);
  std::pair<std::size_t, Text> nearest(3, "");
  for (const Parameter& parameter : table()) {
    for (const Text known : parameter.names) {
      nearest = std::min(nearest, std::pair(edit_distance(name.substr(0, 100), known), known));
    }
  }
  if (!nearest.second.empty())
    refuse("unknown parameter {}; did you mean {}?", quote(name), nearest.second);
  refuse("the parameter {} is unknown or not supported; docs/usage.md lists those that are",
         quote(name));
}

}  // namespace

void Params::set(std::string_view name, std::string_view value) {
  for (const Parameter& parameter : table()) {
    if (std::ranges::count(parameter.names, name) > 0) return parameter.set(*this, name, value);
  }
  refuse_name(name);
}

void Params::check() const {
  const bool multiclass = is_multiclass(objective);
  if (multiclass ? num_class == 1 : num_class > 1) {
    refuse("num_class={} does not suit {}; use multi:softprob with 2 classes or more", num_class,
           name_of(objective));
  }
  if (objective == Objective::kLogistic && base_score && (*base_score <= 0 || *base_score >= 1)) {
    refuse("base_score is {}, but binary:logistic needs one between 0 and 1", *base_score);
  }
  for (const Metric metric : metrics) {
    if (multiclass == (metric == Metric::kMlogloss || metric == Metric::kMerror)) continue;
    refuse("eval_metric={} is not supported for {}; use {}", name_of(metric), name_of(objective),
           multiclass ? "mlogloss or merror" : "rmse, mae, logloss, error or auc");
  }
}

std::vector<Metric> Params::metrics_or_default() const {
  if (!metrics.empty()) return metrics;
  if (is_multiclass(objective)) return {Metric::kMlogloss};
  return {objective == Objective::kLogistic ? Metric::kLogloss : Metric::kRmse};
}

SplitRule Params::split_rule(const GradientScale& scale) const {
  return {lambda,
          alpha,
          min_child_weight,
          max_delta_step,
          max_cat_to_onehot,
          max_cat_threshold,
          1 / scale.gradient,
          1 / scale.hessian};
}

std::vector<Setting> Params::shared_settings() const {
  std::vector<Setting> settings;
  for (const Parameter& parameter : table()) {
    if (parameter.show)
      settings.push_back({std::string(parameter.names[0]), parameter.show(*this)});
  }
  return settings;
}

}  // namespace treering
