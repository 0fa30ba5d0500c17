#include "problem.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <limits>
#include <random>

#include "learn/trainer.h"

namespace treering {
namespace {

class Dice {
 public:
  explicit Dice(std::uint32_t seed) : engine_(seed) {}

  std::uint32_t below(std::size_t limit) { return static_cast<std::uint32_t>(engine_() % limit); }
  float normal() { return std::normal_distribution<float>()(engine_); }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

 private:
  std::mt19937 engine_;
};

Params random_params(Dice& dice) {
  return {.objective =
              dice.pick({Objective::kSquaredError, Objective::kLogistic, Objective::kSoftprob}),
          .eta = dice.pick({0.3F, 1.0F}),
          .gamma = dice.pick({0.0F, 0.0F, 0.5F}),
          .lambda = dice.pick({0.0F, 1.0F, 10.0F}),
          .alpha = dice.pick({0.0F, 0.0F, 0.7F}),
          .min_child_weight = dice.pick({0.0F, 1.0F, 5.0F}),
          .max_delta_step = dice.pick({0.0F, 0.0F, 0.4F}),
          .max_depth = dice.pick({1U, 4U, 6U, 0U}),
          .max_bin = dice.pick({2U, 16U, 256U, 256U, 400U}),
          .max_cat_to_onehot = dice.pick({1U, 4U, 20U}),
          .max_cat_threshold = dice.pick({2U, 5U, 64U}),
          .max_cached_hist_node = dice.pick({1U, 3U, 65'536U}),
          .subsample = dice.pick({1.0F, 0.6F}),
          .colsample_bytree = dice.pick({1.0F, 0.8F}),
          .colsample_bylevel = dice.pick({1.0F, 0.8F}),
          .colsample_bynode = dice.pick({1.0F, 0.7F}),
          .seed = dice.below(100)};
}

// Fills one feature, and adds its effect to each row's signal.
void add_feature(Problem& problem, std::size_t feature, std::vector<float>& signal, Dice& dice) {
  const std::uint32_t levels =
      dice.pick({0U, 0U, 0U, 1U, 2U, 3U, 12U, 256U, 300U});  // 0: continuous
  const std::uint32_t percent_missing = dice.pick({0U, 0U, 10U, 90U, 100U});
  const bool extreme = dice.below(8) == 0;
  FeatureInfo& info = problem.schema.info.emplace_back();
  info.categorical = levels > 0 && dice.below(2) == 0;
  for (std::uint32_t i = 0; info.categorical && i < levels; ++i)
    info.categories.names.push_back(fmt::format("c{:03}", i));
  for (std::size_t row = 0; row < signal.size(); ++row) {
    float value = levels > 0 ? static_cast<float>(dice.below(levels)) : dice.normal();
    if (feature > 0 && dice.below(100) < percent_missing) value = kMissing;
    signal[row] += std::isnan(value) ? 1 : std::sin(2 * value);
    if (extreme && !info.categorical && std::abs(value) > 1) {
      value = std::copysign(std::numeric_limits<float>::max(), value);
    }
    problem.values[row * problem.schema.features + feature] = value;
  }
}

void vary_trees(Problem& problem, Dice& dice) {
  Params& params = problem.params;
  params.grow_policy = dice.pick({GrowPolicy::kDepthwise, GrowPolicy::kLossguide});
  params.max_leaves = dice.pick({0U, 1U, 2U, 7U, 12U, 20U});
  params.num_parallel_tree = dice.pick({1U, 1U, 2U});
  if (dice.below(2) == 0) {
    for (const FeatureInfo& info : problem.schema.info)
      problem.directions.push_back(info.categorical ? 0 : dice.pick({-1, 0, 1}));
    params.set("monotone_constraints", fmt::format("({})", fmt::join(problem.directions, ",")));
  }
  if (dice.below(3) > 0) return;
  std::vector<std::string> lists;
  problem.groups.resize(3);
  for (std::set<std::uint32_t>& group : problem.groups) {
    for (std::uint32_t i = 0; i < problem.schema.features; i += 2)
      group.insert(dice.below(problem.schema.features));
    lists.push_back(fmt::format("[{}]", fmt::join(group, ",")));
  }
  params.set("interaction_constraints", fmt::format("[{}]", fmt::join(lists, ",")));
}

void vary_objective(Problem& problem, Objective objective, Dice& dice) {
  Params& params = problem.params;
  params.objective = objective;
  params.eta = 0.3F;
  params.lambda += 1;
  params.scale_pos_weight = dice.pick({1.0F, 3.0F});
  params.aft_loss_distribution = dice.pick({Noise::kNormal, Noise::kLogistic, Noise::kExtreme});
  const Form form = form_of(objective);
  if (form == Form::kQuantile) params.quantile_alpha = {0.2F, 0.7F};
  const std::vector<float> signal = std::exchange(problem.labels, {});
  const bool one = form == Form::kQuantile || form == Form::kSoftmax;
  problem.targets = form == Form::kSurvival || (!one && dice.below(3) == 0) ? 2 : 1;
  for (std::size_t target = 0; target < problem.targets; ++target) {
    for (const float strength : signal) {
      float label =
          smaller(std::abs(strength), 5.0F) + static_cast<float>(target * dice.below(3)) + 0.1F;
      if (form == Form::kLogistic || form == Form::kHinge || form == Form::kSoftmax)
        label = label > 1 ? 1 : 0;
      if (form == Form::kSurvival && dice.below(5) == 0) label = target == 0 ? 0 : INFINITY;
      problem.labels.push_back(label);
    }
  }
}

struct KeptRows {
  std::vector<float> values;
  std::vector<std::uint64_t> offsets = {0};
  std::vector<std::uint32_t> features;
};

}  // namespace

std::vector<MetricSpec> all_metrics(const Params& params) {
  const Form form = form_of(params.objective);
  std::string names =
      "rmse,mae,rmsle,mape,mphe,poisson-nloglik,gamma-nloglik,gamma-deviance,tweedie-nloglik@1.4";
  if (form == Form::kSquared) names = "rmse,mae";
  if (form == Form::kQuantile) names = "quantile";
  if (form == Form::kLogistic || form == Form::kHinge) names = "logloss,error@0.4,auc,aucpr";
  if (form == Form::kSoftmax) names = "mlogloss,merror,auc,aucpr";
  if (form == Form::kSurvival) names = "aft-nloglik,interval-regression-accuracy";
  Params all;
  all.set("eval_metric", names);
  return all.metrics;
}

Problem::Problem(std::uint32_t seed, std::size_t rows) {
  Dice dice(seed);
  params = random_params(dice);
  schema.features = dice.pick({1U, 4U, 9U, 20U, 60U});
  values.resize(rows * schema.features);
  std::vector<float> signal(rows);
  for (std::size_t feature = 0; feature < schema.features; ++feature)
    add_feature(*this, feature, signal, dice);
  const bool weighted = dice.below(2) == 0;
  for (const float strength : signal) {
    const float noisy = strength + dice.normal();
    const auto bucket =
        static_cast<std::uint32_t>(std::abs(noisy) / 2) % (is_multiclass(params.objective) ? 3 : 2);
    labels.push_back(params.objective == Objective::kSquaredError ? noisy
                                                                  : static_cast<float>(bucket));
    if (weighted) weights.push_back(weights.empty() ? 1 : dice.pick({0.0F, 0.1F, 1.0F, 7.5F}));
  }
}

Problem Problem::varied(std::uint32_t seed, std::size_t rows) {
  Problem problem(seed, rows);
  Dice dice(~seed);
  vary_trees(problem, dice);
  vary_objective(
      problem, static_cast<Objective>(seed % static_cast<std::uint32_t>(Objective::kRankPairwise)),
      dice);
  return problem;
}

TrainingData Problem::share(Range range, bool all_dense) const {
  constexpr std::size_t kPieceRows = 301;
  Dataset data;
  data.targets = targets;
  for (std::size_t target = 0; target < targets; ++target) {
    for (std::size_t row = range.begin; row < range.end; ++row)
      data.labels.edit().push_back(labels[target * rows() + row]);
  }
  for (std::size_t row = range.begin; !weights.empty() && row < range.end; ++row)
    data.weights.edit().push_back(weights[row]);
  bool sparse = false;
  for (std::size_t first = range.begin; first < range.end; first += kPieceRows, sparse = !sparse) {
    const Rows dense{std::min(kPieceRows, range.end - first), &values[first * schema.features],
                     schema.features};
    if (all_dense || !sparse) {
      data.add({first, dense});
      continue;
    }
    const auto kept = std::make_shared<KeptRows>();
    for (std::size_t row = 0; row < dense.count; ++row) {
      dense.for_each(row, 0, dense.width, [&](std::size_t feature, float present) {
        kept->features.push_back(static_cast<std::uint32_t>(feature));
        kept->values.push_back(present);
      });
      kept->offsets.push_back(kept->values.size());
    }
    data.add({first,
              {dense.count, kept->values.data(), 0, kept->offsets.data(), kept->features.data()},
              kept});
  }
  return {schema, {data, data}};
}

Model model_of(const Trainer& trainer) {
  Model model;
  describe_training(model, trainer.params(), trainer.schema(), trainer.plan().base_score);
  for (const RoundRecord& record : trainer.records()) model.add_round(record.trees);
  return model;
}

}  // namespace treering
