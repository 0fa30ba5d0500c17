#include "learn/params/given_params.h"

#include <algorithm>

#include "base/float_mode.h"
#include "learn/tree/constraints.h"

namespace treering {
namespace {

bool has_scope(const std::string& name, Scope scope) {
  const Parameter* const parameter = find_parameter(name);
  return parameter != nullptr && parameter->scope == scope;
}

bool is_reordering(std::vector<std::string> a, std::vector<std::string> b) {
  if (a == b) return false;
  std::ranges::sort(a);
  std::ranges::sort(b);
  return a == b;
}

std::string constraint_by_name(const std::string& name, const std::string& value,
                               const std::vector<std::string>& columns) {
  Params params;
  params.set(name, value);
  params = with_named_constraints(std::move(params), columns);
  const std::string named = params.monotone_constraints + params.interaction_constraints;
  return named.empty() ? value : named;
}

void set_objective(Model& model, std::string_view value) {
  if (value == name_of(model.objective)) return;  // also one that cannot be trained
  Params params;
  params.set("objective", value);
  check_objective_fits(model, params.objective);
  if (is_multiclass(params.objective) && !model.outputs_are_classes)
    refuse("the model has no classes, which {} needs\n  next: leave the objective out", value);
  model.objective = params.objective;
}

void set_base_score(Model& model, std::string_view value) {
  Params params;
  params.set("base_score", value);
  params.objective = model.objective;
  params.check_base_score();
  model.base_score = params.base_scores(model.outputs());
}

}  // namespace

Params read_params(const ParameterList& list, const Model* start, bool custom_objective,
                   bool scored) {
  const StandardFloatMode mode;
  Params params{.custom_objective = custom_objective};
  for (const auto& [name, value] : list) params.set(name, value);
  if (start != nullptr) params.inherit(*start);
  if (!scored) params.metrics.clear();
  params.no_default_metric = params.no_default_metric || !scored;
  params.check();
  return params;
}

Params read_scopes(const ParameterList& list, std::initializer_list<Scope> scopes) {
  Params params;
  for (const auto& [name, value] : list) {
    for (const Scope scope : scopes) {
      if (has_scope(name, scope)) params.set(name, value);
    }
  }
  return params;
}

bool changes_a_model(const ParameterList& list) {
  return std::ranges::any_of(list,
                             [](const auto& pair) { return has_scope(pair.first, Scope::kModel); });
}

void check_objective_fits(const Model& model, Objective objective) {
  const auto keeps_its_margin = [&](float score) {
    return suits(objective, score) &&
           base_margin(objective, score) == base_margin(model.objective, score);
  };
  if (std::ranges::all_of(model.base_score, keeps_its_margin)) return;
  refuse(
      "a {} model cannot go on with {}, which reads its base score differently\n  next: leave the "
      "objective out, and take the margins with output_margin if you need them",
      name_of(model.objective), name_of(objective));
}

void set_model_params(Model& model, const ParameterList& list) {
  if (model.outputs() == 0) return;
  std::map<std::string, std::string> last;
  for (const auto& [name, value] : list) last[name] = value;
  Model changed{.objective = model.objective,
                .base_score = model.base_score,
                .outputs_are_classes = model.outputs_are_classes};
  if (last.contains("objective")) set_objective(changed, last["objective"]);
  if (last.contains("base_score")) set_base_score(changed, last["base_score"]);
  model.objective = changed.objective;
  model.base_score = std::move(changed.base_score);
}

bool differ_only_in_eta(ParameterList a, ParameterList b) {
  const Parameter* const eta = find_parameter("eta");
  for (ParameterList* list : {&a, &b})
    std::erase_if(*list, [&](const auto& pair) { return find_parameter(pair.first) == eta; });
  return a == b;
}

void GivenParams::add(const ParameterList& more) {
  for (const auto& pair : more) {
    if (pair.first == "eval_metric") {
      std::erase(list, pair);
    } else {
      erase(pair.first);
    }
    list.push_back(pair);
  }
}

void GivenParams::erase(const std::string& name) {
  std::erase_if(list, [&](const auto& pair) { return pair.first == name; });
  constraint_columns.erase(name);
}

ParameterList GivenParams::for_training(const std::vector<std::string>& columns) {
  ParameterList result = list;
  for (auto& [name, value] : result) {
    if (columns.empty() || !has_scope(name, Scope::kConstraint)) continue;
    const auto& counted = constraint_columns.try_emplace(name, columns).first->second;
    if (is_reordering(columns, counted)) value = constraint_by_name(name, value, counted);
  }
  return result;
}

}  // namespace treering
