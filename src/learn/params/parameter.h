#pragma once

// The one table of parameters: their names, aliases, ranges and meanings. Every interface reads
// parameters through it, workers compare them through it, and docs/parameters.md is written from
// it. A parameter's default is the initial value of its member of Params.

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "learn/params/params.h"

namespace treering {

enum class Support : std::uint8_t { kSupported, kNoEffect, kRefused };

// What else reads a parameter, besides training.
enum class Scope : std::uint8_t {
  kTraining,        // nothing
  kModel,           // A trained model holds its own value.
  kConstraint,      // It may refer to columns by their position.
  kMachine,         // It says where training and prediction run.
  kTrainingDevice,  // It may ask for GPUs, but only for training.
};

struct Parameter {
  // Copies of this row with one more property. The default is what `show` gives, unless XGBoost's
  // `save_config` spells it otherwise.
  Parameter with(Scope its_scope) const;
  Parameter in_config(std::string_view group, std::optional<std::string> its_default = {}) const;

  std::vector<std::string_view> names;  // its own name, and then its aliases
  std::string help;                     // in Markdown
  std::function<void(Params&, std::string_view name, std::string_view value)> set;
  std::function<std::string(const Params&)> show;  // empty if workers need not agree on it
  Support support = Support::kSupported;
  Scope scope = Scope::kTraining;
  // The group in which `save_config` always lists it, if any, and its default there.
  std::string_view config_group;
  std::string config_default;
};

std::span<const Parameter> parameters();

// The parameter with this name or alias, or null.
const Parameter* find_parameter(std::string_view name);

// The text of docs/parameters.md.
std::string document_parameters();

}  // namespace treering
