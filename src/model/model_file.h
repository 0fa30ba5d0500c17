#pragma once

// Models as XGBoost's JSON. The text holds nothing about where, when or from which file the model
// was trained, so equal models are equal bytes.

#include <string>
#include <string_view>

#include "model/model.h"

namespace treering {

// The attribute that holds the names of text labels, as a JSON list.
inline constexpr const char* kClassesAttribute = "treering_classes";

std::string to_json(const Model& model);

// Both refuse whatever could not be predicted with safely.
Model model_from_json(std::string_view text);
Model load_model(const std::string& path);

}  // namespace treering
