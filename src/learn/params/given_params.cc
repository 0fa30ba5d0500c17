#include "learn/params/given_params.h"

#include <algorithm>

#include "base/float_mode.h"
#include "learn/params/constraint_positions.h"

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
