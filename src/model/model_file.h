#pragma once

// Models as XGBoost's JSON or UBJSON. A file holds nothing about where, when or from which file the
// model was trained, so equal models are equal bytes.

#include <string>
#include <string_view>

#include "model/model.h"

namespace treering {

// The attribute that holds the names of text labels, as a JSON list.
inline constexpr const char* kClassesAttribute = "treering_classes";

std::string to_json(const Model& model);
std::string to_ubjson(const Model& model);

// The SHA-256 of the JSON with a base score for each output. Checkpoints hold it.
std::string model_digest(const Model& model);

// UBJSON if the name ends in .ubj, and else JSON.
std::string file_bytes(const Model& model, const std::string& path);

// The file appears whole or not at all.
void save_model(const Model& model, const std::string& path);

// These refuse whatever could not be predicted with safely. The last two take either format.
Model model_from_json(std::string_view text);
Model model_from_bytes(std::string_view bytes);
Model load_model(const std::string& path);

}  // namespace treering
