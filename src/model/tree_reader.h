#pragma once

#include <string_view>
#include <vector>

#include "model/json.h"
#include "model/model.h"

namespace treering {

// XGBoost before 3.1 silently reads a list of base scores as 0.5. So a file with such a list has
// this note appended to its first tree's num_deleted. Old releases then reject the count and print
// the note, while later ones stop parsing at the space.
inline constexpr std::string_view kNeedsNewXgboost =
    " (needs XGBoost 3.1 or later; for older ones, save treering's with_one_base_score())";

// Reads one tree of a model file, and multiplies its leaves by `scale`. A tree with vector leaves
// becomes one tree for each of the model's outputs.
std::vector<Tree> read_tree(const Json& json, const Model& model, std::uint32_t output,
                            float scale);

}  // namespace treering
