#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "collective/agree.h"
#include "learn/metrics/metric_spec.h"
#include "learn/tree/split_rule.h"
#include "model/model.h"

namespace treering {

inline constexpr std::int32_t kMaxGpus = 1024;
inline constexpr std::uint32_t kMaxDepth = 65'535;

// The GPUs that one worker asks for.
struct GpuRequest {
  static constexpr std::int32_t kAll = -1;

  bool wanted = false;
  bool ruled_out = false;  // by device=cpu
  std::int32_t count = 1;
  std::optional<std::int32_t> first;  // otherwise, those that other workers use least

  // For the settings that ask for GPUs unless `device` says otherwise, before or after them.
  void imply() { wanted = !ruled_out; }

  auto fields() { return std::tie(wanted, ruled_out, count, first); }
};

enum class GrowPolicy : std::uint8_t { kDepthwise, kLossguide };
enum class PairMethod : std::uint8_t { kTop, kMean };

// XGBoost's parameters, with its defaults.
struct Params {
  static constexpr std::uint32_t kUnset = UINT32_MAX;

  Objective objective = Objective::kSquaredError;
  std::uint32_t num_class = 0;    // 0: as many as the labels show
  std::uint32_t num_target = 0;   // 0: as many as there are labels
  std::vector<float> base_score;  // empty: fitted
  bool boost_from_average = true;
  std::vector<MetricSpec> metrics;  // empty: the objective's own
  bool no_default_metric = false;
  bool custom_objective = false;  // the caller gives the gradients, and `objective` only the link

  float scale_pos_weight = 1;
  float huber_slope = 1;
  float tweedie_variance_power = 1.5F;
  std::vector<float> quantile_alpha;
  Noise aft_loss_distribution = Noise::kNormal;
  float aft_loss_distribution_scale = 1;
  PairMethod pair_method = PairMethod::kTop;
  std::uint32_t pairs_per_row = kUnset;
  bool lambdarank_normalization = true;
  bool lambdarank_score_normalization = true;
  bool ndcg_exp_gain = true;

  float eta = 0.3F;
  float gamma = 0;
  float lambda = 1;
  float alpha = 0;
  float min_child_weight = 1;
  std::optional<float> max_delta_step;
  std::uint32_t max_depth = 6;  // 0: kMaxDepth
  std::uint32_t max_bin = 256;
  std::uint32_t max_cat_to_onehot = 4;
  std::uint32_t max_cat_threshold = 64;
  std::uint32_t max_cached_hist_node = 65'536;
  std::uint32_t max_leaves = 0;  // 0: no limit
  GrowPolicy grow_policy = GrowPolicy::kDepthwise;
  std::uint32_t num_parallel_tree = 1;
  std::string monotone_constraints;  // both as `canonical_constraints` gives them
  std::string interaction_constraints;

  float subsample = 1;
  float colsample_bytree = 1;
  float colsample_bylevel = 1;
  float colsample_bynode = 1;
  std::int64_t seed = 0;

  // These change no result, and may differ between workers.
  std::int32_t nthread = 0;  // 0 or less: this worker's share of the cores
  GpuRequest gpus;
  std::uint64_t memory_limit = 0;  // in bytes; 0: this worker's share of what its host can spare
  std::string scratch_dir;         // empty: TMPDIR
  bool silent = false;

  std::set<std::string> given;  // the names that `set` has had

  // Refuses an unknown name, an unsupported one, and a value out of range.
  void set(std::string_view name, std::string_view value);

  // For training on from a model: takes its objective and that one's settings, unless they are
  // given.
  void inherit(const Model& model);

  // Refuses parameters that do not go together.
  void check() const;
  void check_base_score() const;

  // `base_score`, which must be set, with a value for each output.
  std::vector<float> base_scores(std::size_t outputs) const;

  bool has_classes() const { return is_multiclass(objective) || num_class > 1; }
  float largest_step() const {
    return max_delta_step.value_or(objective == Objective::kPoisson ? 0.7F : 0);
  }
  std::uint32_t pairs() const {
    if (pairs_per_row != kUnset) return pairs_per_row;
    return pair_method == PairMethod::kTop ? 32 : 1;
  }
  std::vector<MetricSpec> metrics_or_default() const;

  // It points into these parameters.
  Loss loss() const;
  std::map<std::string, std::string> objective_settings() const;

  SplitRule split_rule(const GradientScale& scale = {}) const;

  // All that workers must have in common.
  std::vector<Setting> shared_settings() const;
};

}  // namespace treering
