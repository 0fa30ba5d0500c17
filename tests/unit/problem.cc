#include "problem.h"

#include <algorithm>
#include <limits>
#include <random>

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

struct SparseRows {
  std::vector<float> values;
  std::vector<std::uint64_t> offsets = {0};
  std::vector<std::uint32_t> features;
};

}  // namespace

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

TrainingData Problem::share(Range range) const {
  constexpr std::size_t kPieceRows = 301;
  Dataset data;
  for (std::size_t row = range.begin; row < range.end; ++row) {
    data.labels.push_back(labels[row]);
    if (!weights.empty()) data.weights.push_back(weights[row]);
  }
  bool sparse = false;
  for (std::size_t first = range.begin; first < range.end; first += kPieceRows, sparse = !sparse) {
    const Rows dense{std::min(kPieceRows, range.end - first), &values[first * schema.features],
                     schema.features};
    if (!sparse) {
      data.add({first, dense});
      continue;
    }
    const auto kept = std::make_shared<SparseRows>();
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

}  // namespace treering
