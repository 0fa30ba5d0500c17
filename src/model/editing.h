#pragma once

// The changes that users may make to a finished model. Invalid ones throw InputError.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/model.h"

namespace treering {

// Throws InputError if the model has never been trained or loaded.
void require_trained(const Model& model);

// Returns every `step`th round in [begin, end), without the attributes of early stopping.
Model slice(const Model& model, std::size_t begin, std::size_t end, std::size_t step = 1);

// Returns a model with the same predictions, in which each output's base score is folded into the
// leaves of its first tree. XGBoost before 3.1 supports only one base score for all outputs.
Model with_one_base_score(const Model& model);

// `names` must be empty or have one name for each feature.
void set_feature_names(Model& model, std::vector<std::string> names);

// Returns XGBoost's types: "c" for categories, and "float", "q", "int" or "i" for numbers.
std::vector<std::string> feature_types_of(const Model& model);

// Rejects a type that contradicts a split. If `types` is empty, categorical features stay so.
void set_feature_types(Model& model, std::vector<std::string> types);

// These use the attributes as the file stores them, including those for class names and for how
// rows are read. Setting an attribute to nullopt removes it.
std::map<std::string, std::string> attributes_of(const Model& model);
void set_attribute(Model& model, const std::string& name, const std::optional<std::string>& value);

// Fills `Reading::possible_times` from the trees.
void find_possible_times(Model& model);

}  // namespace treering
