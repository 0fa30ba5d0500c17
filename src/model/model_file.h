#pragma once

// Reads and writes models in XGBoost's JSON and UBJSON formats. A file records nothing about where,
// when or from which files the model was trained, so equal models have equal bytes.

#include <string>
#include <string_view>

#include "model/model.h"

namespace treering {

inline constexpr std::uint64_t kMaxModelBytes = std::uint64_t{8} << 30;

std::string to_json(const Model& model);
std::string to_ubjson(const Model& model);

// Returns the SHA-256 of the JSON form that has a base score for each output. Checkpoints store it.
std::string model_digest(const Model& model);

// Returns UBJSON if `path` ends in .ubj, and JSON otherwise.
std::string file_bytes(const Model& model, const std::string& path);

// Writes the file atomically.
void save_model(const Model& model, const std::string& path);

// These throw InputError for any model that is unsafe to predict with. Both accept JSON and UBJSON.
Model model_from_bytes(std::string_view bytes);
Model load_model(const std::string& path);

}  // namespace treering
