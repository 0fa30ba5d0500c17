#include <cmath>

#include "io/local_path.h"
#include "learn/params/parameter_kinds.h"
#include "learn/tree/constraints.h"

namespace treering {
namespace parameter {
namespace {

using Limits = std::numeric_limits<float>;

// The groups of XGBoost's `save_config`.
constexpr Text kGeneric = "generic_param";
constexpr Text kLearner = "learner_train_param";
constexpr Text kRanking = "lambdarank_param";
constexpr Text kTree = "tree_train_param";

// The last objective cannot be trained. It is listed so that XGBoost's models with it can be
// loaded.
constexpr auto kTrainable = std::span(kObjectiveNames).first(kObjectiveNames.size() - 1);

void set_objective(Params& params, Text name, Text value) {
  if (value == "reg:linear") value = name_of(Objective::kSquaredError);
  params.objective = static_cast<Objective>(choice(name, value, kTrainable));
}

void add_metrics(Params& params, Text /*name*/, Text value) {
  for (const std::string& part : split(value, ',')) {
    const MetricSpec metric = MetricSpec::parse(trim(part));
    // Early stopping watches the last one named.
    std::erase(params.metrics, metric);
    params.metrics.push_back(metric);
  }
}

std::string show_metrics(const Params& params) {
  std::string names;
  for (const MetricSpec& metric : params.metrics_or_default())
    names += (names.empty() ? "" : ",") + metric.name();
  return names;
}

std::string show_list(const std::vector<float>& values) {
  if (values.empty()) return "unset";
  return values.size() == 1 ? fmt::format("{}", values[0])
                            : fmt::format("[{}]", fmt::join(values, ","));
}

void set_device(Params& params, Text name, Text value) {
  const std::size_t colon = value.find(':');
  params.gpus.wanted = choice(name, value.substr(0, colon), Names{"cpu", "cuda", "gpu"}) > 0;
  params.gpus.ruled_out = !params.gpus.wanted;
  if (colon == Text::npos) return;
  params.gpus.first =
      number_in_range("the device's number", value.substr(colon + 1), 0, kMaxGpus - 1);
}

void set_gpu_count(Params& params, Text name, Text value) {
  params.gpus.count = number_in_range(name, value, GpuRequest::kAll, kMaxGpus);
  params.gpus.imply();
}

// In XGBoost, -1 stands for no choice.
void set_first_gpu(Params& params, Text name, Text value) {
  const std::int32_t first = number_in_range(name, value, -1, kMaxGpus - 1);
  if (first < 0) return;
  params.gpus.first = first;
  params.gpus.imply();
}

void set_memory_limit(Params& params, Text name, Text value) {
  const Text text = trim(value);
  const std::size_t end = std::min(text.find_first_of("KMGTkmgt"), text.size());
  const auto power =
      static_cast<double>(end < text.size() ? Text("KMGTkmgt").find(text[end]) % 4 + 1 : 0);
  // As in Dask and Kubernetes, GB counts in thousands and Gi or GiB in 1,024s.
  const std::string rest = lower_case(std::string(text.substr(std::min(end + 1, text.size()))));
  const bool is_unit = rest.empty() || rest == "b" || rest == "i" || rest == "ib";
  const double number = is_unit ? parse_as<double>(trim(text.substr(0, end))).value_or(-1) : -1;
  const double bytes = number * std::pow(rest == "b" ? 1000 : 1024, power);
  const bool is_size = bytes == 0 || (bytes >= 1 && bytes < 0x1p62);
  if (!is_size) {
    refuse("{} is {}, but must be a number of bytes, with K, M or G, such as 500M or 1.5G", name,
           quote(value));
  }
  params.memory_limit = static_cast<std::uint64_t>(bytes);
}

void set_tree_method(Params& params, Text name, Text value) {
  if (choice(name, value, Names{"hist", "auto", "gpu_hist"}) == 2) params.gpus.imply();
}

Parameter constraint(Text own_name, std::string Params::* member, std::string help) {
  return {{own_name},
          std::move(help),
          [=](Params& params, Text name, Text value) {
            params.*member = canonical_constraints(name, value);
          },
          [=](const Params& params) { return (params.*member).empty() ? "none" : params.*member; },
          Support::kSupported,
          Scope::kConstraint};
}

std::vector<Parameter> make_table() {
  return {
      // The objective and the metrics.
      Parameter{{"objective"},
                fmt::format("`{}`; `reg:linear` is the first's old name. `survival:cox` and "
                            "`reg:expectileerror` are refused",
                            fmt::join(kTrainable, "`, `")),
                set_objective,
                [](const Params& p) { return std::string(name_of(p.objective)); }}
          .with(Scope::kModel),
      {{"eval_metric"},
       fmt::format("The objective's own, or any of {}. `error` takes a threshold, as in "
                   "`error@0.7`, and the last three a length, as in `ndcg@10`. Repeats add up",
                   MetricSpec::all_names()),
       add_metrics,
       show_metrics},
      flag("disable_default_eval_metric", &Params::no_default_metric, "").in_config(kLearner),
      Parameter{{"base_score"},
                "One number, or one for each output. Unset, it is [fitted to the "
                "labels](objectives.md#the-base-score)",
                [](Params& p, Text name, Text value) {
                  p.base_score = numbers(name, value, Limits::lowest(), Limits::max());
                },
                [](const Params& p) { return show_list(p.base_score); }}
          .with(Scope::kModel),
      flag("boost_from_average", &Params::boost_from_average,
           "With 0, an unset `base_score` is 0.5"),
      ranged({"num_class"}, &Params::num_class,
             "0 for as many as the labels show. More than 1 makes `multi:softmax` the default "
             "objective",
             0, kMaxClasses)
          .with(Scope::kModel),
      ranged({"num_target"}, &Params::num_target, "0 for as many as there are labels", 0,
             kMaxClasses)
          .with(Scope::kModel),
      ranged({"scale_pos_weight"}, &Params::scale_pos_weight,
             "Weighs rows whose label is 1, in the squared, logistic and gamma objectives"),
      positive("huber_slope", &Params::huber_slope, "For `reg:pseudohubererror` and `mphe`"),
      ranged({"tweedie_variance_power"}, &Params::tweedie_variance_power, "From 1 to below 2", 1,
             2),
      {{"quantile_alpha"},
       "For `reg:quantileerror` and `quantile`: one level, or a list in ascending order",
       [](Params& p, Text name, Text value) { p.quantile_alpha = numbers(name, value, 0, 1); },
       [](const Params& p) { return show_list(p.quantile_alpha); }},
      one_of("aft_loss_distribution", &Params::aft_loss_distribution,
             {"normal", "logistic", "extreme"}),
      positive("aft_loss_distribution_scale", &Params::aft_loss_distribution_scale, ""),
      one_of("lambdarank_pair_method", &Params::pair_method, {"topk", "mean"}),
      {{"lambdarank_num_pair_per_sample"},
       "Unset, it is 32 for `topk` and 1 for `mean`",
       [](Params& p, Text name, Text value) {
         p.pairs_per_row = number_in_range(name, value, 1U, Params::kUnset);
       },
       [](const Params& p) {
         return p.pairs_per_row == Params::kUnset ? "unset" : std::to_string(p.pairs_per_row);
       }},
      flag("lambdarank_normalization", &Params::lambdarank_normalization, ""),
      flag("lambdarank_score_normalization", &Params::lambdarank_score_normalization, ""),
      flag("ndcg_exp_gain", &Params::ndcg_exp_gain,
           "With 1, labels must be whole numbers up to 31"),

      // The trees.
      ranged({"eta", "learning_rate"}, &Params::eta, "").in_config(kTree),
      ranged({"gamma", "min_split_loss"}, &Params::gamma, "").in_config(kTree),
      ranged({"lambda", "reg_lambda"}, &Params::lambda, "").in_config(kTree),
      ranged({"alpha", "reg_alpha"}, &Params::alpha, "").in_config(kTree),
      ranged({"min_child_weight"}, &Params::min_child_weight, "").in_config(kTree),
      Parameter{
          {"max_delta_step"},
          "0 leaves only [the objective's own limit](objectives.md#the-size-of-a-step); 0.7 by "
          "default for `count:poisson`",
          [](Params& p, Text name, Text value) {
            p.max_delta_step = number_in_range(name, value, 0.0F, Limits::max());
          },
          [](const Params& p) { return fmt::format("{}", p.largest_step()); }}
          .in_config(kTree),
      ranged({"max_depth"}, &Params::max_depth, "0 for the most, which is 65,535", 0, kMaxDepth)
          .in_config(kTree),
      ranged({"max_leaves"}, &Params::max_leaves, "0 for no limit").in_config(kTree),
      one_of("grow_policy", &Params::grow_policy, {"depthwise", "lossguide"},
             ". The second splits the leaf with the greatest gain first")
          .in_config(kTree),
      ranged({"num_parallel_tree"}, &Params::num_parallel_tree, "", 1, 100'000)
          .in_config("gbtree_model_param"),
      constraint("monotone_constraints", &Params::monotone_constraints,
                 R"(`(1,0,-1)`, or `{"age":1}`. Not for categorical features)")
          .in_config(kTree, "()"),
      constraint("interaction_constraints", &Params::interaction_constraints,
                 R"(`[[0,1],["age","town"]]`. With `[]`, no two features interact)")
          .in_config(kTree, ""),
      ranged({"max_bin"}, &Params::max_bin, "Up to 65,535; fastest up to 256", 2, kMaxBins)
          .in_config(kTree),
      ranged({"max_cat_to_onehot"}, &Params::max_cat_to_onehot, "", 1).in_config(kTree),
      ranged({"max_cat_threshold"}, &Params::max_cat_threshold,
             "Only categories that occur in a node count towards it", 1)
          .in_config(kTree),
      ranged({"max_cached_hist_node"}, &Params::max_cached_hist_node,
             "Bounds histogram memory; the model is the same", 1),
      positive("subsample", &Params::subsample,
               "All outputs share a round's rows; parallel trees draw their own", 1)
          .in_config(kTree),
      positive("colsample_bytree", &Params::colsample_bytree,
               "Columns are drawn from those that are not constant", 1)
          .in_config(kTree),
      positive("colsample_bylevel", &Params::colsample_bylevel, "", 1).in_config(kTree),
      positive("colsample_bynode", &Params::colsample_bynode, "", 1).in_config(kTree),
      ranged({"seed", "random_state"}, &Params::seed, "",
             std::numeric_limits<std::int64_t>::lowest())
          .in_config(kGeneric),

      // These parameters do not change the model or its predictions.
      Parameter{{"nthread", "n_jobs"},
                "By default, the worker's share of its host's cores, and at most `OMP_NUM_THREADS`",
                [](Params& p, Text name, Text value) {
                  p.nthread = number_in_range(name, value, -1024, 1024);
                }}
          .with(Scope::kMachine)
          .in_config(kGeneric, "0"),
      {{"memory_limit"},
       "This worker's bytes, as in `500M` or `4G`. By default, its share of the cgroup's or the "
       "host's memory. [Bins that do not fit are paged](memory.md), and the model is the same",
       set_memory_limit},
      {{"scratch_dir"},
       "The folder for spilled rows and paged bins. By default, `TMPDIR`",
       [](Params& p, Text /*name*/, Text value) {
         p.scratch_dir = local_path(std::string(value));
       }},
      Parameter{{"device"},
                "`cpu`, `cuda` or `cuda:N`: see [gpu.md](gpu.md). The model is the same",
                set_device}
          .with(Scope::kMachine)
          .in_config(kGeneric, "cpu"),
      Parameter{{"n_gpus"}, "This worker's GPUs; -1 for all", set_gpu_count}.with(
          Scope::kTrainingDevice),
      Parameter{{"gpu_id"}, "The first of them", set_first_gpu}.with(Scope::kMachine),
      Parameter{{"tree_method"},
                "`hist`, `auto` or `gpu_hist`. `exact` and `approx` are refused",
                set_tree_method}
          .with(Scope::kTrainingDevice)
          .in_config("gbtree_train_param", "auto"),
      {{"verbosity"},
       "With 0, only warnings, faults and errors go to standard error",
       [](Params& p, Text name, Text value) {
         p.silent = number_in_range(name, value, 0, 3) == 0;
       }},
      {{"silent"},
       "1 is `verbosity=0`",
       [](Params& p, Text name, Text value) { p.silent = boolean(name, value); }},

      // These have no effect, or are refused.
      no_effect({"validate_parameters"}, "Parameters are always checked"),
      no_effect({"seed_per_iteration"}, "Random choices always follow from the seed and the round"),
      no_effect({"single_precision_histogram", "deterministic_histogram", "debug_synchronize"},
                "Sums are always exact"),
      no_effect({"predictor", "fail_on_invalid_gpu_id"},
                "`device` chooses. A number that no GPU has is an error; with no GPU at all, the "
                "CPU takes over"),
      no_effect({"use_rmm", "use_cuda_async_pool", "sparse_threshold", "extmem_single_page"},
                "They tune XGBoost's use of memory"),
      no_effect({"refresh_leaf"}, "It is for `process_type=update`"),
      no_effect({"lambdarank_bias_norm"}, "It is for `lambdarank_unbiased=1`")
          .in_config(kRanking, "1"),
      only("booster", {"gbtree"}).in_config(kLearner, "gbtree"),
      only("sampling_method", {"uniform"}).in_config(kTree, "uniform"),
      only("process_type", {"default"}),
      only("updater", {"grow_quantile_histmaker"}),
      only("multi_strategy", {"one_output_per_tree"}),
      only("lambdarank_unbiased", {"0", "false"}).in_config(kRanking, "0"),
      refused({"sample_type", "normalize_type", "rate_drop", "one_drop", "skip_drop"},
              "trees are never dropped"),
      refused({"feature_selector", "top_k", "tolerance", "max_row_perbatch"},
              "there is no linear booster"),
      refused({"expectile_alpha"}, "there is no expectile objective"),
      refused({"default_direction", "opt_dense_col", "sketch_eps"}, "the only tree method is hist"),
  };
}

}  // namespace
}  // namespace parameter

Parameter Parameter::with(Scope its_scope) const {
  Parameter row = *this;
  row.scope = its_scope;
  return row;
}

Parameter Parameter::in_config(std::string_view group,
                               std::optional<std::string> its_default) const {
  Parameter row = *this;
  row.config_group = group;
  row.config_default = its_default ? std::move(*its_default) : show({});
  return row;
}

std::span<const Parameter> parameters() {
  static const std::vector<Parameter> all = parameter::make_table();
  return all;
}

const Parameter* find_parameter(std::string_view name) {
  for (const Parameter& parameter : parameters()) {
    if (std::ranges::count(parameter.names, name) > 0) return &parameter;
  }
  return nullptr;
}

}  // namespace treering
