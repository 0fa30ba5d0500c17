#pragma once

// What the targets for models and checkpoints do with a model that was not refused.

#include <fmt/core.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "base/error.h"
#include "model/dump.h"
#include "model/editing.h"
#include "model/importance.h"
#include "model/json.h"
#include "model/model_file.h"
#include "serve/host/predictor.h"
#include "serve/host/shap.h"

namespace treering {

inline void expect(bool holds, const char* what) {
  if (holds) return;
  fmt::print(stderr, "it is not true that {}\n", what);
  std::abort();
}

inline void predict_and_explain(const Model& model) {
  constexpr std::size_t kMaxValues = 1U << 14;  // beyond it, a run would only be slow
  const std::size_t features = model.schema.features;
  const std::array<float, 2> values = {1, 3};
  const std::array<std::uint32_t, 2> indices = {0, model.schema.features - 1};
  const std::array<std::uint64_t, 2> offsets = {0, std::min<std::size_t>(features, 2)};
  const Rows sparse{1, values.data(), 0, offsets.data(), indices.data()};
  std::vector<float> margins(model.outputs());
  const Scores<float> scores{margins.data(), 1, margins.size(), 1};
  Predictor predictor(features);
  predictor.add_trees(model.trees, sparse, scores);

  const std::size_t width = model.outputs() * (features + 1);
  if (width > kMaxValues) return;
  std::vector<float> row(features, kMissing);
  for (std::size_t i = 0; i < offsets[1]; ++i) row[indices[i]] = values[i];
  const Rows dense{1, row.data(), features};
  std::vector<std::uint32_t> leaves(model.trees.size());
  std::vector<std::uint32_t> sparse_leaves = leaves;
  predictor.find_leaves(model.trees, dense, leaves);
  predictor.find_leaves(model.trees, sparse, sparse_leaves);
  expect(leaves == sparse_leaves, "dense and sparse rows reach the same leaves");
  transform(link_of(model.objective), scores.view(), scores);

  const bool pairs = width * (features + 1) <= kMaxValues;
  std::vector<float> out(pairs ? width * (features + 1) : width);
  try {
    const auto explain = [&](shap::Method method) {
      Explainer({model.trees, model.schema.features, model.outputs(), method})
          .explain(dense, scores.view(), out);
    };
    explain({.approximate = true});
    if (pairs) explain({.pairs = true});
  } catch (const InputError&) {
    return;  // it has no covers
  }
}

inline void dump_in_every_format(const Model& model) {
  TreeDumpOptions options{
      .with_stats = true, .names = model.schema.names, .types = model.feature_types};
  for (const DumpFormat format : {DumpFormat::kText, DumpFormat::kJson, DumpFormat::kDot}) {
    options.format = format;
    const std::string whole = dump(model, format, true);
    const std::string last = model.trees.empty() ? "{}" : dump_tree(model.trees.back(), options);
    if (format == DumpFormat::kJson)
      expect(Json::accept(whole) && Json::accept(last), "a dump as JSON is JSON");
  }
  for (const auto& [feature, score] : feature_importance(model.trees, Importance::kTotalGain))
    expect(std::isfinite(score), "importance is finite");
}

// A refusal of what was written escapes, and so counts as a failure.
inline void use_model(const Model& model) {
  predict_and_explain(model);
  dump_in_every_format(model);
  if (model.schema.info.size() + model.outputs() > 4096) return;  // slow, and nothing new
  const std::string saved = to_ubjson(slice(model, 0, model.rounds()));
  expect(to_ubjson(model_from_bytes(saved)) == saved, "a saved model loads as it was");
}

}  // namespace treering
