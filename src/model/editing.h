#pragma once

// What users may change in a finished model.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/model.h"

namespace treering {

// Refuses a model that has never been trained or loaded.
void require_trained(const Model& model);

// Every `step`th round from `begin` up to `end`, without the marks of early stopping.
Model slice(const Model& model, std::size_t begin, std::size_t end, std::size_t step = 1);

// The same predictions, with each output's base score moved into the leaves of its first tree.
// XGBoost before 3.1 knows only one base score for all outputs.
Model with_one_base_score(const Model& model);

// One for each feature, or none.
void set_feature_names(Model& model, std::vector<std::string> names);

// XGBoost's: "c" for categories, and "float", "q", "int" or "i" for numbers.
std::vector<std::string> feature_types_of(const Model& model);

// Refuses a type that a split contradicts. With none, categorical features stay so.
void set_feature_types(Model& model, std::vector<std::string> types);

// Attributes as the file has them, with the names of text labels and how rows are read. No value
// removes one.
std::map<std::string, std::string> attributes_of(const Model& model);
void set_attribute(Model& model, const std::string& name, const std::optional<std::string>& value);

}  // namespace treering
