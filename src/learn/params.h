#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "collective/agree.h"
#include "learn/losses.h"
#include "learn/split_rule.h"
#include "model/objective.h"

namespace treering {

inline constexpr std::int32_t kMaxGpus = 1024;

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

// XGBoost's parameters, with its defaults.
struct Params {
  Objective objective = Objective::kSquaredError;
  std::uint32_t num_class = 0;  // 0: as many as the labels show
  std::optional<float> base_score;
  std::vector<Metric> metrics;  // empty: the objective's own

  float eta = 0.3F;
  float gamma = 0;
  float lambda = 1;
  float alpha = 0;
  float min_child_weight = 1;
  float max_delta_step = 0;
  std::uint32_t max_depth = 6;  // 0: no limit
  std::uint32_t max_bin = 256;
  std::uint32_t max_cat_to_onehot = 4;
  std::uint32_t max_cat_threshold = 64;
  std::uint32_t max_cached_hist_node = 65'536;

  float subsample = 1;
  float colsample_bytree = 1;
  float colsample_bylevel = 1;
  float colsample_bynode = 1;
  std::int64_t seed = 0;

  // These change no result, and may differ between workers.
  std::int32_t nthread = 0;  // 0 or less: this worker's share of the cores
  GpuRequest gpus;
  bool silent = false;

  // Refuses an unknown name, an unsupported one, and a value out of range.
  void set(std::string_view name, std::string_view value);

  // Refuses parameters that do not go together.
  void check() const;

  std::vector<Metric> metrics_or_default() const;

  SplitRule split_rule(const GradientScale& scale = {}) const;

  // All that workers must have in common.
  std::vector<Setting> shared_settings() const;
};

}  // namespace treering
