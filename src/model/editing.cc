#include "model/editing.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "model/tree_walk.h"

namespace treering {
namespace {

bool is_trained(const Model& model) { return model.outputs() > 0; }

void check_count(const Model& model, std::size_t count, std::string_view noun) {
  if (is_trained(model) && count != 0 && count != model.schema.features) {
    refuse("the model has {}, so it cannot take {}", count_of(model.schema.features, "feature"),
           count_of(count, noun));
  }
}

void check_splits(const Model& model, const std::vector<std::string>& types) {
  for_each_split(model.trees, [&](const Node& node) {
    if (node.categorical == (types[node.feature] == "c")) return;
    refuse("feature {} cannot have the type {}, since the trees split it by {}", node.feature,
           quote(types[node.feature]), node.categorical ? "category" : "value");
  });
}

}  // namespace

void require_trained(const Model& model) {
  if (!is_trained(model)) refuse("the model is empty; train it or load one first");
}

Model slice(const Model& model, std::size_t begin, std::size_t end, std::size_t step) {
  require_trained(model);
  if (begin > end || end > model.rounds() || step == 0) {
    refuse("cannot take rounds {} to {} in steps of {} from a model of {}", begin, end, step,
           count_of(model.rounds(), "round"));
  }
  Model part{.schema = model.schema,
             .objective = model.objective,
             .base_score = model.base_score,
             .attributes = model.attributes,
             .parallel_trees = model.parallel_trees,
             .outputs_are_classes = model.outputs_are_classes,
             .objective_settings = model.objective_settings,
             .feature_types = model.feature_types};
  for (std::size_t round = begin; round < end; round += std::min(step, end))
    part.add_round(model.trees_of_rounds(round, round + 1));
  for (const char* const name : {"best_iteration", "best_score", "best_ntree_limit"})
    part.attributes.erase(name);
  return part;
}

Model with_one_base_score(const Model& model) {
  require_trained(model);
  // A row's base margin replaces the base score, but could not replace one that is in the leaves.
  if (model.schema.reading.base_margins) return model;
  if (model.rounds() == 0) refuse("the model has no trees to take its base scores; train it first");
  Model moved = model;
  // The new base score has margin 0. Trees are added in order, so predictions keep their bits.
  const LinkFunction link = link_of(model.objective);
  float neutral = link == LinkFunction::kExp ? 1 : 0;
  if (link == LinkFunction::kSigmoid) neutral = 0.5F;
  std::ranges::fill(moved.base_score, neutral);
  std::vector<bool> done(model.outputs());
  for (Tree& tree : std::span(moved.trees).first(model.round_starts[1])) {
    if (done[tree.output]) continue;
    done[tree.output] = true;
    const float margin = base_margin(model.objective, model.base_score[tree.output]);
    for (Node& node : tree.nodes) {
      if (node.is_leaf()) node.weight = node.value += margin;
    }
  }
  return moved;
}

void set_feature_names(Model& model, std::vector<std::string> names) {
  check_count(model, names.size(), "name");
  std::set<std::string_view> seen;
  for (const std::string& name : names) {
    if (!seen.insert(name).second) refuse("two features are named {}", quote(name));
  }
  model.schema.names = std::move(names);
}

std::vector<std::string> feature_types_of(const Model& model) {
  const Schema& schema = model.schema;
  if (!is_trained(model)) return model.feature_types;
  const bool given = model.feature_types.size() == schema.features;
  if (!given && schema.names.empty() && !schema.has_categories()) return {};
  std::vector<std::string> types(schema.features, "float");
  for (std::size_t i = 0; i < types.size(); ++i) {
    if (schema.categorical(i)) {
      types[i] = "c";
    } else if (given && model.feature_types[i] != "c") {
      types[i] = model.feature_types[i];
    }
  }
  return types;
}

void set_feature_types(Model& model, std::vector<std::string> types) {
  constexpr std::array<std::string_view, 5> kTypes = {"c", "float", "q", "int", "i"};
  check_count(model, types.size(), "type");
  for (const std::string& type : types) {
    if (std::ranges::find(kTypes, type) == kTypes.end())
      refuse("the feature type {} is unknown; use c, float, q, int or i", quote(type));
  }
  if (is_trained(model) && !types.empty()) {
    check_splits(model, types);
    std::erase_if(model.schema.reading.times,
                  [&](const TimeFeature& time) { return types[time.feature] == "c"; });
    model.schema.info.resize(types.size());
    for (std::size_t i = 0; i < types.size(); ++i) {
      FeatureInfo& feature = model.schema.info[i];
      if (feature.categorical != (types[i] == "c")) feature = {.categorical = types[i] == "c"};
    }
  }
  model.feature_types = std::move(types);
}

}  // namespace treering
